"""What a reader must know before trusting the tables."""

import math
from collections import defaultdict
from statistics import median, stdev

from ..judging import answers
from ..judging.differences import Side
from ..judging.signtest import GROSS_FACTOR, GROSS_ROUNDS, Rule, can_fail
from ..record import Cause, Outcome, Record, unique
from . import differences, numbers, reasons
from .reasons import NOT_ENGAGED

_NOISY = {"sliced": 0.06, "whole": 0.2}  # standard deviations of the log ratio


def too_few_rounds(rounds: int) -> str:
    gross = f" unless it misses by more than {GROSS_FACTOR:g}x" * (rounds >= GROSS_ROUNDS)
    return (
        f"with {numbers.counted(rounds, 'round')} no timed gate can fail{gross}; allow more rounds"
    )


def toothless(record: Record) -> list[str]:
    timed = [gate for gate in record.gates if gate.rounds and gate.threshold and not gate.agreement]
    rules = {Rule(gate.fail_budget, gate.max_rounds) for gate in timed}
    if not rules or any(map(can_fail, rules)):
        return []
    return [f"Warning: {too_few_rounds(max(rule.max_rounds for rule in rules))}."]


def crowding(record: Record, workers: int) -> str:
    cpus = min((machine.cpus for machine in record.machines), default=math.inf)
    if not workers or workers + 2 <= cpus:
        return ""
    shared = numbers.counted(int(cpus), "CPU")
    return f"{numbers.arm(workers)}, the leader and the walsender share {shared}"


def _noise(record: Record) -> list[str]:
    for method, limit in _NOISY.items():
        series = (
            g.sliced if method == "sliced" else g.whole for g in record.gates if g.feels_waiting
        )
        deviations = [stdev(math.log(r.ratio) for r in rs) for rs in series if len(rs) >= 5]
        if deviations and (typical := median(deviations)) > limit:
            return [
                f"the run was noisy: a cell's ratio varied by {typical:.0%} from round to round"
            ]
    return []


def _undecided(record: Record) -> list[str]:
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    several = len(record.builds) > 2
    failed = {(g.family, g.build, g.metric) for g in record.gates if g.verdict == "fail"}
    for gate in record.gates:
        facts = record.facts(gate.family)
        if facts.screening and gate.rounds and (gate.family, gate.build, gate.metric) in failed:
            continue  # it is told with the one that failed
        where = f"{gate.title} on {gate.build}" if several else gate.title
        if gate.kind == "cost" or facts.title != "apply":
            where = f"{gate.metric if gate.kind == 'cost' else facts.title} in {where}"
        answer = answers.of_gate(gate, strict=False)
        if gate.verdict == "skipped" and answer.excused:
            grouped["skipped", reasons.in_brief(gate)].append(where)
        elif gate.verdict in ("skipped", "inconclusive"):
            blocks = ", so the run cannot pass" * (not answer.excused)
            text = f"{reasons.in_brief(gate)}{blocks}; {reasons.next_step(gate)}"
            grouped[gate.verdict, text].append(where)
        elif gate.cause == Cause.TOO_SMALL:
            grouped["passed", reasons.of_gate(gate)].append(where)
    for run in record.oracles:
        if run.verdict in ("skipped", "inconclusive"):
            text = f"on {run.build}, {reasons.of_oracle(run)}"
            grouped[run.verdict, text].append(f"oracle {run.scenario}")
    lines = []
    for (verdict, reason), cells in grouped.items():
        cells = unique(cells)
        many = verdict == "skipped" and len(cells) > 3
        what = numbers.counted(len(cells), "cell") if many else numbers.listed(cells)
        lines.append(f"{what} {verdict}: {reason}")
    return lines


def _thresholds(record: Record) -> list[str]:
    lost = record.lost_thresholds
    notes = [f"the threshold {text} lost to the number that a test gave itself" for text in lost]
    notes += [
        f"the threshold {t} reached no gate" for t in record.unused_thresholds if t not in lost
    ]
    if idle := record.idle_thresholds:
        notes.append(
            f"of the ini file, {numbers.listed(idle, len(idle))} reached no gate in this run"
        )
    return notes


def _missing(record: Record) -> list[str]:
    subjects = (a.subject for a in answers.answers(record) if a.cause == Cause.EVIDENCE_MISSING)
    tests = [each.test if isinstance(each, Outcome) else str(each) for each in subjects]
    return [f"results of {numbers.listed(tests)} are missing from this file"] if tests else []


def caveats(record: Record) -> list[str]:
    notes = []
    if record.state != "finished":
        notes.append("the run did not finish; these are the results up to then")
    notes += build_warnings(record) + _noise(record)
    notes += _thresholds(record) + _missing(record)
    notes += [text.rstrip(".") for text in differences.sentences(record, Side.SHARED)]
    if spared := sum(test.cause == Cause.CLEARED for test in record.tests):
        notes.append(
            f"{numbers.counted(spared, 'cell')} not timed, since the counts cleared them; counts "
            "do not see cache misses or contention, and --pa-survey=off times every cell"
        )
    parallel = [
        s.workers
        for s in record.samples
        if s.workers and s.worker_share and "ms" not in s.parameters
    ]
    if crowded := crowding(record, max(parallel, default=0)):
        like_for_like = record.gates and not any(g.by_floor and g.ratio for g in record.gates)
        notes.append(crowded + "; speedups would be higher with more" * (not like_for_like))
    if record.delay is not None:
        given = [sample.delay for sample in record.samples if sample.delay]
        measured = f"; it gave {median(given):.3g} ms" if given else ""
        notes.append(f"a relay put a round trip of {record.delay:g} ms between the nodes{measured}")
    if any(s.worker_share and "ms" in s.parameters for s in record.samples):
        notes.append(
            "in the waiting workloads, a trigger that sleeps stands for a read from a disk"
        )
    if record.force_streaming:
        notes.append("streaming was forced in the parallel runs, and not in the serial ones")
    if any(sample.cut for sample in record.samples):
        notes.append("* cut short as too slow; the figure comes from the part that was done")
    if len(record.machines) > 1:
        notes.append("rates may mix machines; each ratio comes from one")
    grouped: dict[str, list[str]] = defaultdict(list)
    remarks: dict[str, list[str]] = defaultdict(list)
    for sample in record.samples:
        if sample.remark:
            remarks[sample.remark].append(sample.build)
        if sample.discounted:
            grouped[f"a round did not count: {sample.discounted}"].append(sample.title)
        if sample.shortfall:
            grouped[f"on {sample.build}, {sample.shortfall}"].append(sample.title)
    for sample in record.samples:
        if sample.remark:
            builds = numbers.listed(unique(remarks[sample.remark][:1000]))
            grouped[f'{builds} logged "{sample.remark}"'].append(sample.title)
    for sample in answers.unengaged(record):
        grouped[f"{NOT_ENGAGED} on {sample.build}"].append(sample.title)
    for test in record.tests:
        if test.outcome == "not run":
            grouped[f"not run: {test.message}"].append(test.test.rpartition("::")[2])
    notes += [f"{what} ({numbers.listed(unique(cells), 12)})" for what, cells in grouped.items()]
    notes += _undecided(record)
    return unique(notes + [n for found in record.attributions for n in found.notes] + record.notes)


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
