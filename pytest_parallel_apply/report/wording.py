"""Figures and findings in words, the same in every report."""

import math
from collections import Counter, defaultdict

from ..record import ASLEEP, RUNNING, Attribution, Calibration, Cell, Gate, Record, Role, unique
from ..verdicts import NOT_ENGAGED, exit_status, fails, suspects, unengaged
from .figures import Figures, Row


def ratio(value: float) -> str:
    digits = 2 if value >= 0.1 or value <= 0 else 1 - math.floor(math.log10(value))
    return f"{value:.{digits}f}x"


def interval(gate: Gate | None) -> str:
    return (
        f"{ratio(gate.low)[:-1]}-{ratio(gate.high)[:-1]}" if gate and gate.low and gate.high else ""
    )


def rate(value: float) -> str:
    """Three significant digits."""
    digits = 2 - math.floor(math.log10(value))
    return f"{round(value, digits):,.{max(0, digits)}f}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def arm(workers: int) -> str:
    return counted(workers, "worker") if workers else "serial"


def verdict(gate: Gate) -> str:
    """The verdict, with a mark for a build that is clearly faster than the baseline."""
    if gate.verdict == "fail":
        return "FAIL"
    compared = gate.kind == "regression" and gate.verdict == "pass" and gate.threshold
    faster = compared and (gate.low or 0) > (1 if gate.by_floor else 1 / gate.threshold)
    return "pass, faster" if faster else gate.verdict


def statement(gate: Gate) -> str:
    """One gate in one sentence."""
    where = f"{gate.title} on {gate.build}"
    if not gate.ratio:
        return f"{where}: {gate.reason or gate.verdict}"
    subject = "parallel apply" if gate.workers else "serial apply"
    reference = arm(gate.against_workers)
    if gate.kind == "regression":
        baseline = gate.against_build or "the baseline"
        reference = f"serial apply on {baseline}" if gate.by_floor else baseline
    bar = f"the floor is {ratio(gate.threshold)}"
    if not gate.by_floor:
        bar = f"a tolerance of {100 * (1 - gate.threshold):.3g}% allows {ratio(gate.threshold)}"
    return (
        f"{where}: {subject if gate.family == 'drain' else 'table sync'} runs at "
        f"{ratio(gate.ratio)} of {reference}; {bar}{f' ({gate.reason})' if gate.reason else ''}"
    )


def states(role: Role) -> str:
    """The states that matter. A sleep outside any wait event is named even when it is short."""
    shown = [s for n, s in enumerate(role.states) if n < 3 or s == ASLEEP]
    return ", ".join(f"{role.states[s]:.0%} {s}" for s in shown if role.states[s] >= 0.02)


def failure(gate: Gate, record: Record) -> str:
    """A failed gate: its figures, where the time went, and what else a reader should know."""
    figures, row = Figures(record), Row.of(gate)
    compared = gate.kind == "regression"
    arms = [(gate.against_build or gate.build, gate.against_workers), (gate.build, gate.workers)]
    rates, causes = [], []
    for build, workers in unique(arms):
        name = f"{build} {arm(workers)}" if compared else arm(workers)
        per_second = figures.rate(build, row, workers)
        if per_second and gate.family == "drain":
            rates.append(f"{name} {rate(per_second)} txn/s")
        elif per_second:
            rates.append(f"{name} {figures.seconds(build, row, workers):.2f} s")
        for found in record.attributions:
            if (found.test, found.build, Row.of(found), found.workers) == (
                gate.test,
                build,
                row,
                workers,
            ):
                causes += _main_findings(found, f" on {build}" if compared else "")
    samples = figures.samples(gate.build, row, gate.workers)
    notes = [f'note: the subscriber logged "{s.remark}"' for s in samples if s.remark][:1]
    if crowded := _crowding(record, [gate]):
        notes.append(f"note: {crowded}")
    return "\n  ".join(filter(None, [statement(gate), ", ".join(rates), *causes, *notes]))


def _main_findings(found: Attribution, suffix: str) -> list[str]:
    """The walsender is named when it is the one that cannot keep up."""
    roles = [r for r in found.roles if r.name != "walsender" or r.states.get(RUNNING, 0) > 0.8]
    return [f"{role.name}{suffix}: {states(role)}" for role in roles]


def _crowding(record: Record, cells: list[Cell]) -> str:
    cpus = min((machine.cpus for machine in record.machines), default=math.inf)
    most = max((cell.workers for cell in cells), default=0)
    if not most or most + 2 <= cpus:
        return ""
    return f"{arm(most)}, the leader and the walsender share {counted(int(cpus), 'CPU')}"


def problems(record: Record) -> list[str]:
    """Everything that makes the run fail."""
    found = [failure(gate, record) for gate in record.gates if fails(gate, record.strict)]
    found += [
        f"oracle {run.scenario} on {run.build}: {run.reason}"
        for run in record.oracles
        if run.verdict == "fail"
    ]
    return found + [f"{t.test}: {t.message}" for t in record.tests if t.outcome == "error"]


def headline(record: Record) -> str:
    word = {0: "Passed", 1: "Failed", 2: "Incomplete", 5: "Nothing was decided"}
    if suspects(record):
        word[5] = "Undecided"
    outcomes = Counter(test.outcome for test in record.tests)
    if outcomes["not run"] or any(
        g.verdict == "inconclusive" and not g.ratio for g in record.gates
    ):
        word[0] = "Passed in part: not everything was measured"
    parts = []
    for name, verdicts in (
        ("gates", Counter(gate.verdict for gate in record.gates)),
        ("oracle", Counter(run.verdict for run in record.oracles)),
    ):
        if verdicts:
            parts.append(f"{name}: {', '.join(f'{n} {v}' for v, n in sorted(verdicts.items()))}")
    if outcomes["error"]:
        parts.append(f"{counted(outcomes['error'], 'test')} with an error")
    if outcomes["not run"]:
        parts.append(f"{counted(outcomes['not run'], 'test')} not run")
    return word[exit_status(record)] + (f" ({'; '.join(parts)})" if parts else "")


def findings(record: Record) -> list[str]:
    """The results that fit no table."""
    return _crossovers(Figures(record)) + list(map(_calibration, record.calibrations))


def _crossovers(figures: Figures) -> list[str]:
    lines = []
    for build in figures.labels:
        for workers in figures.workers(*figures.rows("drain")):
            if found := figures.crossover(build, workers):
                loses, wins = found
                where = f"overtakes serial between K={loses} and K={wins}"
                if not wins:
                    where = f"does not overtake serial up to K={loses}"
                elif not loses:
                    where = f"is ahead of serial from K={wins}, the smallest tried"
                lines.append(f"{build} at {arm(workers)}: parallel apply {where}")
    return lines


def _calibration(found: Calibration) -> str:
    resolves = "no regression can be resolved; give it more time"
    if found.resolution:
        beyond = f"{found.resolution:.1%} beyond the tolerance"
        resolves = f"a regression {beyond} fails a lone gate 9 times in 10"
    return (
        f"{found.title}, {found.build} against itself: in {duration(found.seconds)} "
        f"({found.rounds} {found.method} rounds, standard deviation of the log ratio "
        f"{found.deviation:.3f}), {resolves}"
    )


def caveats(record: Record) -> list[str]:
    """What a reader must know before trusting the tables."""
    notes = []
    if record.state != "finished":
        notes.append("the run did not finish; these are the results up to then")
    notes += build_warnings(record)
    notes += [
        f"{gate.title} on {gate.build} missed its threshold in every round, but cannot fail on "
        f"{counted(len(gate.rounds), 'round')}; the run cannot pass"
        for gate in suspects(record)
    ]
    if crowded := _crowding(record, list(record.samples)):
        notes.append(f"{crowded}; speedups would be higher with more")
    if record.force_streaming:
        notes.append("streaming was forced in the parallel arms, and not in the serial ones")
    if any(sample.cut for sample in record.samples):
        notes.append(
            "* marks an arm that was cut short; its figure comes from the part it had done"
        )
    if len(record.machines) > 1:
        notes.append("rates may mix machines; each ratio comes from one")
    grouped: dict[str, list[str]] = defaultdict(list)
    for sample in record.samples:
        if sample.remark:
            grouped[f'{sample.build} logged "{sample.remark}"'].append(sample.title)
    for sample in unengaged(record):
        grouped[f"{NOT_ENGAGED} on {sample.build}"].append(sample.title)
    for gate in record.gates:
        if gate.verdict in ("skipped", "inconclusive"):
            where = f"{gate.title} on {gate.build}" if len(record.builds) > 2 else gate.title
            reason = gate.reason.replace("below it", "below the threshold") or "no reason recorded"
            grouped[f"{gate.verdict}: {reason}"].append(where)
    for run in record.oracles:
        if run.verdict in ("skipped", "inconclusive"):
            grouped[f"{run.verdict} on {run.build}: {run.reason}"].append(f"oracle {run.scenario}")
    for test in record.tests:
        if test.outcome == "not run":
            grouped[f"not run: {test.message}"].append(test.test.rpartition("::")[2])
    notes += [f"{what} ({', '.join(unique(cells))})" for what, cells in grouped.items()]
    return unique(
        notes + [note for found in record.attributions for note in found.notes] + record.notes
    )


def build_warnings(record: Record) -> list[str]:
    warnings = []
    for build in record.builds:
        if build.assertions:
            warnings.append(
                f"warning: {build.label} has assertions enabled, which distorts timings"
            )
        if build.optimised is False:
            warnings.append(f"warning: {build.label} was built without optimisation")
    kinds = {(build.assertions, build.optimised is False) for build in record.builds}
    if len(kinds) > 1:
        warnings.append(
            "warning: the builds differ in assertions or optimisation, and the ratios include that"
        )
    return warnings
