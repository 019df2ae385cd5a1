"""`pytest-parallel-apply`: work on saved results, and list the workloads."""

import argparse
import io
import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from .errors import Error, UsageError
from .judging import answers, status
from .judging.figures import Figures
from .judging.floors import floors
from .judging.judge import judge
from .judging.policy import Policy
from .record import Record, load, unique
from .record.merging import merged
from .report import failures, files, known, terminal
from .report.commands import without_known_files
from .settings import known_file, parsing
from .workloads import export, listing
from .workloads.patterns import check_pattern

_USAGE_ERROR = 4  # as pytest's


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().strip()}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pytest-parallel-apply", description="Work on saved results; list workloads."
    )
    parser.add_argument("--version", action="version", version=version("pytest-parallel-apply"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    results = "a results.json, or the folder that holds it"

    report = commands.add_parser("report", help="draw the reports again")
    report.add_argument("results", type=Path, help=results)
    report.add_argument("--out", type=Path, help="where to write them (default: beside it)")
    report.set_defaults(run=_report)

    again = commands.add_parser("judge", help="judge again; exits as pytest would")
    again.add_argument("results", type=Path, help=results)
    for name in parsing.THRESHOLDS:
        flags = (f"--{prefix}{name.replace('_', '-')}" for prefix in ("", "pa-"))
        form = "[PATTERN:]METRIC=X" if name == "max_cost" else "[PATTERN=]X"
        again.add_argument(*flags, action="append", default=[], metavar=form)
    again.add_argument(
        "--allow-log", "--pa-allow-log", action="append", default=[], metavar="REGEX"
    )
    again.add_argument(
        "--known", "--pa-known", type=Path, action="append", default=[], metavar="FILE"
    )
    again.add_argument("--min-reach", "--pa-min-reach", metavar="X%")
    for name in ("strict", "require-parallel"):
        again.add_argument(f"--{name}", f"--pa-{name}", action="store_true")
    statuses = "exit for git bisect: 0 good, 1 the candidate is at fault, 125 cannot tell"
    again.add_argument("--bisect", action="store_true", help=statuses)
    again.add_argument("--out", type=Path, help="write the new record and its reports here")
    again.set_defaults(run=_judge)

    accept = commands.add_parser("accept", help="print a run's failing findings, for --pa-known")
    accept.add_argument("results", type=Path, help=results)
    accept.set_defaults(run=_accept)

    derive = commands.add_parser("floors", help="print floors from a known-good run")
    derive.add_argument("results", type=Path, help=results)
    derive.add_argument("--margin", default="20%", help="how far below it (default: 20%%)")
    derive.add_argument("--toml", action="store_true", help="for pyproject.toml, not pytest.ini")
    derive.set_defaults(run=_floors)

    merge = commands.add_parser("merge", help="merge several jobs; exits as pytest would")
    merge.add_argument("results", type=Path, nargs="+", help=results)
    merge.add_argument("--out", type=Path, required=True, help="the folder for the merged run")
    merge.set_defaults(run=_merge)

    workloads = commands.add_parser("workloads", help="list the built-in workloads")
    workloads.add_argument("name", nargs="?", help="print this one's SQL")
    workloads.add_argument("--out", type=Path, help="write it as files into this folder")
    workloads.set_defaults(run=_workloads)
    return parser


def _width() -> int:
    return max(60, shutil.get_terminal_size().columns)


def _say(text: str) -> None:
    """A reader that has had enough, as `head` has, changes no verdict."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _warn(text: str) -> None:
    print(f"pytest-parallel-apply: warning: {text}", file=sys.stderr)


def _show(record: Record) -> None:
    summary = terminal.render(record, _width()).removesuffix("\n")
    _say("\n\n".join([*failures.problems(Figures(record)), summary]))


def _conclude(record: Record, out: Path | None) -> int:
    if out:
        files.write_record(record, out)
        files.write_reports(record, out)
    _show(record)
    if out:
        _say(f"reports: {out.absolute()}/")
    return status.exit_status(record)


def _report(args: argparse.Namespace) -> int:
    record = judge(load(args.results))
    files.write_reports(
        record, args.out or (args.results if args.results.is_dir() else args.results.parent)
    )
    _show(record)
    return 0


def _judge(args: argparse.Namespace) -> int:
    record = load(args.results)
    given = {
        name: tuple(t for text in getattr(args, name) for t in parsing.thresholds(parse, text))
        for name, parse in parsing.THRESHOLDS.items()
    }
    speedups, tolerances, gains, costs = given.values()
    policy = Policy(speedups, tolerances, gains, costs, "first", args.strict, args.require_parallel)
    _check_reach(record, policy)
    words = [f"--pa-{name.replace('_', '-')}={t}" for name in given for t in getattr(args, name)]
    flags = {"--pa-strict": args.strict, "--pa-require-parallel": args.require_parallel}
    words += [flag for flag, is_given in flags.items() if is_given]
    words += [f"--pa-allow-log={pattern}" for pattern in args.allow_log]
    if args.min_reach is not None:
        record.min_reach = parsing.share(args.min_reach)
        words.append(f"--pa-min-reach={args.min_reach}")
    words += [f"--pa-known={path}" for path in args.known]
    if args.known:
        record.known = [each for path in args.known for each in known_file.read(path)]
        record.commands = [without_known_files(command) for command in record.commands]
    record.is_a_part = False
    record.allowed_log += map(parsing.regex, args.allow_log)
    if words:  # the last threshold that matches wins, so at its end they repeat this verdict
        record.commands = [f"{command} {shlex.join(words)}" for command in record.commands]
        record.notes.append(f"the saved rounds were judged again, with {shlex.join(words)}")
    record = judge(record, policy)
    exit_status = _conclude(record, args.out)
    return status.bisect_status(record) if args.bisect else exit_status


def _check_reach(record: Record, policy: Policy) -> None:
    """A threshold for cells that the run left out is only noted."""
    cells = unique(cell.id for cell in (*record.gates, *record.samples))
    lost = policy.lost(record.gates)
    record.lost_thresholds = unique(record.lost_thresholds + [t.as_option(n) for n, t in lost])
    for name, threshold in policy.unused(record.gates):
        if (name, threshold) not in lost and any(map(threshold.matches, cells)):
            raise UsageError(
                f"the threshold {threshold.as_option(name)} reached no gate: the run has none of "
                "that kind in those cells, and a saved run cannot draw new rounds"
            )
        check_pattern(threshold, (gate.workload for gate in record.gates), others_exist=False)
        record.unused_thresholds = unique([*record.unused_thresholds, threshold.as_option(name)])


def _accept(args: argparse.Namespace) -> int:
    record = judge(load(args.results))
    if record.state != "finished" or answers.missing_shards(record):
        _warn("this run is not complete, so a whole one may have more findings")
    _say(known_file.text_of(known.to_accept(record)).rstrip())
    return 0


def _floors(args: argparse.Namespace) -> int:
    record = load(args.results)
    found, failed = floors(record, parsing.fraction(args.margin))
    if status.exit_status(record) == status.FAILED:
        left_out = f", so no floor is given for {', '.join(failed)}" if failed else ""
        _warn(f"this run failed{left_out}")
    lines = [f"{cell}={value:g}" for cell, value in found.items()]
    if args.toml:
        _say(f"pa_min_speedup = {json.dumps(lines, indent=4, ensure_ascii=False)}")
    else:
        _say("\n    ".join(["pa_min_speedup =", *lines]))
    return 0


def _merge(args: argparse.Namespace) -> int:
    record = merged([judge(load(path)) for path in args.results])
    record.unused_thresholds = [t for t in record.unused_thresholds if not _reaches(t, record)]
    record.idle_thresholds = [t for t in record.idle_thresholds if not _reaches(t, record)]
    return _conclude(judge(record), args.out)


def _reaches(option: str, record: Record) -> bool:
    """A threshold that one job had no cell for may have had its gate in another."""
    own, threshold = parsing.of_option(option)
    given = [((threshold,) if name == own else ()) for name in parsing.THRESHOLDS]
    return not Policy(given[0], given[1], given[2], given[3]).unused(record.gates)


def _workloads(args: argparse.Namespace) -> int:
    if not args.out:
        _say(listing.sql(args.name) if args.name else listing.overview(_width()))
    elif not args.name:
        raise UsageError("--out writes one workload: give its name")
    else:
        _say(f"{args.out}: {', '.join(export.write(listing.named(args.name)[0], args.out))}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    words = list(map(str, sys.argv[1:] if argv is None else argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parser().parse_args(words)
        return int(args.run(args))
    except (Error, OSError) as error:
        print(f"pytest-parallel-apply: {error}", file=sys.stderr)
        # git bisect would take any lower status for a bad commit.
        flags = (word.partition("=")[0] for word in words if word.startswith("--b"))
        return status.CANNOT_TELL if any(map("--bisect".startswith, flags)) else _USAGE_ERROR
