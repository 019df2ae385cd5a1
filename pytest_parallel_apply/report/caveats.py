"""What a reader must know before trusting the tables."""

import math
from collections import Counter, defaultdict
from statistics import median, stdev

from ..judging import answers, status
from ..judging.signtest import GROSS_FACTOR, GROSS_ROUNDS, Rule, can_fail
from ..record import Cause, Outcome, Record, unique
from . import conditions, differences, numbers, reasons, wording
from .reasons import NOT_ENGAGED

_BUSY = 0.25  # CPUs
_NOISY = {"sliced": 0.06, "whole": 0.2}  # standard deviations of the log ratio


def too_few_rounds(rounds: int, for_outsiders: bool = False) -> str:
    gross = f" unless it misses by more than {GROSS_FACTOR:g}x" if rounds >= GROSS_ROUNDS else ""
    if for_outsiders:
        return f"each test was timed only {numbers.counted(rounds, 'time')}, too few to be sure"
    return (
        f"with {numbers.counted(rounds, 'round')} no timed gate can fail{gross}; allow more rounds"
    )


def toothless(record: Record, for_outsiders: bool) -> list[str]:
    timed = [gate for gate in record.gates if gate.rounds and gate.threshold and not gate.agreement]
    rules = {Rule(gate.fail_budget, gate.max_rounds) for gate in timed}
    if not rules or any(map(can_fail, rules)):
        return []
    return [f"Warning: {too_few_rounds(max(rule.max_rounds for rule in rules), for_outsiders)}."]


def crowding(record: Record, workers: int) -> str:
    cpus = min((machine.cpus for machine in record.machines), default=math.inf)
    if not workers or workers + 2 <= cpus:
        return ""
    shared = numbers.counted(int(cpus), "CPU")
    return f"the leader, the walsender and {numbers.arm(workers)} share only {shared}"


def _noise(record: Record) -> list[str]:
    for method, limit in _NOISY.items():
        series = (
            g.sliced if method == "sliced" else g.whole for g in record.gates if g.feels_waiting
        )
        deviations = [stdev(math.log(r.ratio) for r in rs) for rs in series if len(rs) >= 5]
        if deviations and (typical := median(deviations)) > limit:
            return [f"the run was noisy: a test's ratio varied by {typical:.0%} between repeats"]
    return []


def _undecided(record: Record, brief: bool) -> list[str]:
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    several = len(record.builds) > 2
    surveyed = any(facts.screening for facts in record.measurements.values())
    failed = {(g.family, g.build, g.metric) for g in record.gates if g.verdict == "fail"}
    for gate in record.gates:
        facts = record.facts(gate.family)
        if facts.screening and gate.rounds and (gate.family, gate.build, gate.metric) in failed:
            continue  # it is told with the one that failed
        if gate.obstacle in (Cause.BUILD_BROKE, Cause.BOTH_BROKE) and brief:
            continue  # the failure is a finding
        where = wording.short(gate.title) + (f" on {gate.build}" if several else "")
        if gate.kind == "cost" or facts.title != "apply":
            where = f"{gate.metric if gate.kind == 'cost' else facts.title} in {where}"
        answer = answers.of_gate(gate, strict=False)
        if gate.verdict == "skipped" and answer.excused:
            if not (brief and surveyed):
                grouped["skipped", reasons.in_brief(gate)].append(where)
        elif gate.verdict in ("skipped", "inconclusive"):
            blocks = ", so the run cannot pass" if not answer.excused else ""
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
        what = numbers.counted(len(cells), "cell") if many else numbers.listed(cells, 3)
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
    notes = [f"results of {numbers.listed(tests)} are missing from this file"] if tests else []
    if absent := answers.missing_shards(record):
        count = record.shards[0].count
        if record.is_a_part:
            return [
                *notes,
                f"this is shard {record.shards[0].number} of {count}; `merge` gives the verdict",
            ]
        notes.append(f"of {count} shards, these are missing: {numbers.listed([*map(str, absent)])}")
    return notes


def _conditions(record: Record) -> list[str]:
    """Those that change what the figures mean."""
    notes = []
    if record.state != "finished":
        notes.append("the run did not finish; these are the results up to then")
    notes += build_warnings(record) + _noise(record)
    if (load := conditions.other_work(record) or 0) >= _BUSY:
        notes.append(f"other work kept {load:.1f} CPUs busy during the timing")
    parallel = [
        s.workers
        for s in record.samples
        if s.workers and s.worker_share and "ms" not in s.parameters
        if not record.facts(s.family).screening
    ]
    if crowded := crowding(record, max(parallel, default=0)):
        notes.append(f"{crowded}; that may limit the speedups")
    if record.delay is not None:
        given = [sample.delay for sample in record.samples if sample.delay]
        measured = f"; it gave {median(given):.3g} ms" if given else ""
        notes.append(f"a relay put a round trip of {record.delay:g} ms between the nodes{measured}")
    if record.standby:
        notes.append("the changes were read from a physical standby of the publisher")
    notes += [
        f"{build.label} divides the tables among {build.subscriptions} subscriptions, so a "
        "transaction is split, and only each part is atomic and in order"
        for build in record.builds
        if build.subscriptions > 1
    ]
    if record.force_streaming:
        notes.append("streaming was forced in the parallel runs, and not in the serial ones")
    if len(record.machines) > 1:
        notes.append("rates may mix machines; each ratio comes from one")
    return notes


def for_outsiders(record: Record) -> list[str]:
    """As sentences that need no word of ours."""
    notes = _conditions(record) + _missing(record)
    for reason, count in Counter(t.message for t in record.tests if t.outcome == "not run").items():
        tests = numbers.counted(count, "test")
        notes.append(f"this result is partial: {tests} did not run, because {reason}")
    lost: dict[str, list[str]] = defaultdict(list)
    for gate in record.gates:
        unmeasured = not gate.ratio and gate.obstacle in (Cause.UNMEASURABLE, Cause.UNSUPPORTED)
        if unmeasured and not answers.of_gate(gate, strict=False).excused:
            lost[reasons.in_brief(gate)].append(wording.place(gate.workload, gate.workers))
    notes += [f"not compared in {numbers.listed(unique(v), 2)}: {k}" for k, v in lost.items()]
    broken = {each.test for each in record.failures}
    idle: dict[str, list[str]] = defaultdict(list)
    for run in record.oracles:
        if run.verdict == "skipped" and run.worker_share is not None and run.test not in broken:
            idle[run.scenario].append(run.build)
    notes += [
        f'the correctness check "{scenario}" does not count as passed, because the workers of '
        f"{numbers.listed(unique(builds))} did next to none of its work"
        for scenario, builds in idle.items()
    ]
    if record.samples and status.exit_status(record) == status.UNDECIDED:
        notes.append("as a whole, the run is inconclusive")
    return [wording.as_a_sentence(note, record) for note in notes]


def essential(record: Record) -> list[str]:
    return _conditions(record) + _thresholds(record) + _missing(record)


def caveats(record: Record, brief: bool = False) -> list[str]:
    """`brief` leaves out what holds of every survey, and what the findings have said."""
    notes = essential(record) + differences.shared(record, brief) + differences.once(record)
    spared = Counter(test.cause for test in record.tests if test.cause in reasons.SPARED)
    notes += [
        f"{numbers.counted(count, 'test')} {reasons.SPARED[cause]}"
        for cause, count in spared.items()
        if cause
    ]
    if spared.keys() - {Cause.FEW_TABLES}:
        blind = "" if brief else "counts do not see cache misses or contention; "
        notes.append(f"{blind}--pa-survey=off times every test")
    if any(s.worker_share and "ms" in s.parameters and s.started for s in record.samples):
        notes.append(
            "in the waiting workloads, a trigger that sleeps stands for a read from a disk"
        )
    grouped: dict[str, list[str]] = defaultdict(list)
    remarks: dict[str, list[str]] = defaultdict(list)
    timed = [each for each in record.samples if not record.facts(each.family).screening]
    if any(sample.cut for sample in timed) and not brief:
        notes.append("* cut short as too slow; the figure comes from the part that was done")
    for sample in timed:
        if sample.remark:
            remarks[sample.remark].append(sample.build)
        if sample.discounted:
            grouped[f"a round did not count: {sample.discounted}"].append(sample.title)
        if sample.shortfall:
            grouped[f"on {sample.build}, {sample.shortfall}"].append(sample.title)
    for sample in timed:
        if sample.remark:
            builds = numbers.listed(unique(remarks[sample.remark][:1000]))
            grouped[f'{builds} logged "{sample.remark}"'].append(sample.title)
    glanced = {test.test for test in record.tests if test.cause == Cause.CLEARED}
    for sample in (each for each in answers.unengaged(record) if each.test not in glanced):
        grouped[f"{NOT_ENGAGED} on {sample.build}"].append(sample.title)
    for test in record.tests:
        if test.outcome == "not run":
            grouped[f"not run: {test.message}"].append(test.test.rpartition("::")[2])
    notes += [
        f"{what} ({numbers.listed(unique(cells), 3 if brief else 12)})"
        for what, cells in grouped.items()
    ]
    notes += _undecided(record, brief)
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
