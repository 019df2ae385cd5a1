"""`pytest-parallel-apply`: work on saved results."""

import argparse
import json
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from . import parsing, saved, verdicts
from .errors import Error, UsageError
from .record import Record, load
from .report import files, terminal, wording
from .workloads.names import check_pattern

_USAGE_ERROR = 4  # as pytest's


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().strip()}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="pytest-parallel-apply", description="Work on saved results.")
    parser.add_argument("--version", action="version", version=version("pytest-parallel-apply"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    results = "a results.json, or the folder that holds it"

    report = commands.add_parser("report", help="draw the reports again")
    report.add_argument("results", type=Path, help=results)
    report.add_argument("--out", type=Path, help="where to write them (default: beside it)")
    report.set_defaults(run=_report)

    judge = commands.add_parser("judge", help="judge again; exits as pytest would")
    judge.add_argument("results", type=Path, help=results)
    for name in ("min-speedup", "tolerance"):
        flags = (f"--{name}", f"--pa-{name}")
        judge.add_argument(*flags, action="append", default=[], metavar="[PATTERN=]X")
    for name in ("strict", "require-parallel"):
        judge.add_argument(f"--{name}", f"--pa-{name}", action="store_true")
    judge.add_argument("--out", type=Path, help="write the new record and its reports here")
    judge.set_defaults(run=_judge)

    floors = commands.add_parser("floors", help="print floors from a known-good run")
    floors.add_argument("results", type=Path, help=results)
    floors.add_argument("--margin", default="20%", help="how far below it (default: 20%%)")
    floors.add_argument("--toml", action="store_true", help="for pyproject.toml, not pytest.ini")
    floors.set_defaults(run=_floors)

    merge = commands.add_parser("merge", help="merge several jobs; exits as pytest would")
    merge.add_argument("results", type=Path, nargs="+", help=results)
    merge.add_argument("--out", type=Path, required=True, help="the folder for the merged run")
    merge.set_defaults(run=_merge)
    return parser


def _show(record: Record) -> None:
    for problem in wording.problems(record):
        print(problem, end="\n\n")
    print(terminal.render(record, max(60, shutil.get_terminal_size().columns)), end="")


def _conclude(record: Record, out: Path | None) -> int:
    if out:
        files.write_record(record, out)
        files.write_reports(record, out)
    _show(record)
    return verdicts.exit_status(record)


def _report(args: argparse.Namespace) -> int:
    record = load(args.results)
    files.write_reports(
        record, args.out or (args.results if args.results.is_dir() else args.results.parent)
    )
    _show(record)
    return 0


def _judge(args: argparse.Namespace) -> int:
    record = load(args.results)
    floors = [parsing.floor(text) for text in args.min_speedup]
    tolerances = [parsing.tolerance(text) for text in args.tolerance]
    for threshold in floors + tolerances:
        if not any(threshold.matches(gate.id) for gate in record.gates):
            check_pattern(threshold, (gate.workload for gate in record.gates), others_exist=False)
    for given, by_floor, name in ((floors, True, "floor"), (tolerances, False, "tolerance")):
        if given and not any(gate.by_floor == by_floor for gate in record.gates):
            raise UsageError(f"{args.results} has no gate that a {name} applies to")
    words = [f"--pa-min-speedup={text}" for text in args.min_speedup]
    words += [f"--pa-tolerance={text}" for text in args.tolerance]
    words += ["--pa-strict"] * args.strict + ["--pa-require-parallel"] * args.require_parallel
    if words:  # the last threshold that matches wins, so at its end they repeat this verdict
        record.commands = [f"{command} {shlex.join(words)}" for command in record.commands]
        record.notes.append(f"the saved rounds were judged again, with {shlex.join(words)}")
    record.strict |= args.strict
    record.require_parallel |= args.require_parallel
    return _conclude(saved.rejudged(record, floors, tolerances), args.out)


def _floors(args: argparse.Namespace) -> int:
    found = saved.floors(load(args.results), parsing.fraction(args.margin))
    lines = [f"{cell}={value:g}" for cell, value in found.items()]
    if args.toml:
        print("pa_min_speedup =", json.dumps(lines, indent=4, ensure_ascii=False))
    else:
        print("pa_min_speedup =", *lines, sep="\n    ")
    return 0


def _merge(args: argparse.Namespace) -> int:
    return _conclude(saved.merged([load(path) for path in args.results]), args.out)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = _parser().parse_args(argv)
        return int(args.run(args))
    except (Error, OSError) as error:
        print(f"pytest-parallel-apply: {error}", file=sys.stderr)
        return _USAGE_ERROR
