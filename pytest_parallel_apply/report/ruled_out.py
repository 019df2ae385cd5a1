"""What a run has ruled out, and down to what size."""

import math
from collections import defaultdict
from typing import NamedTuple

from ..judging import differences, findings
from ..judging.crossover import crossover
from ..judging.figures import Figures
from ..judging.pairing import engaged, mostly_engaged
from ..judging.ratios import Ratio
from ..record import Arm, Calibration, FindingKind, Record, Side, unique
from ..record.findings import part_of_the_survey
from . import events, numbers, timed, wording

_MOST_NAMED = 3


class Unchanged(NamedTuple):
    """The timed comparisons that are no finding, by what they can tell."""

    quiet: list[Ratio]  # these rule out a change of some size
    glanced: list[Ratio]  # after a survey, a cell without a gate has only a short look
    unsure: list[Ratio]
    idle: list[Ratio]  # the workers did not do the work


def unchanged(figures: Figures) -> Unchanged:
    changes = [c for c in figures.changes if not (c.gate and c.gate.kind == "gain")]
    changes += [c for c in figures.costs if c.gate]
    found = Unchanged([], [], [], [])
    for change in changes:
        if change.is_idle or _is_a_look_without_workers(change, figures):
            found.idle.append(change)
        elif change.is_real or (change.gate and change.gate.verdict in ("skipped", "fail")):
            continue
        elif not change.gate and figures.was_surveyed and len(change.rounds) < 3:
            found.glanced.append(change)
        else:
            (found.quiet if change.is_quiet else found.unsure).append(change)
    return found


def _is_a_look_without_workers(change: Ratio, figures: Figures) -> bool:
    """It has no gate to say that the build suspended its workers."""
    samples = figures.samples(change.row, change.arm)
    is_a_look = not (change.gate or change.is_real) and change.arm.workers > 0
    return is_a_look and any(each.remark for each in samples) and not mostly_engaged(samples)


def sentences(figures: Figures) -> list[str]:
    record, timings = figures.record, unchanged(figures)
    told = [*_Survey(record).sentences(), *events.ruled_out(record)]
    told += [f"No {text}." for text in _timed(timings.quiet, figures)]
    if timings.glanced:
        count = numbers.counted(len(timings.glanced), "more test")
        told.append(
            f"A quick look at {count}, of one or two runs, showed no gross change of speed."
        )
    return told + _oracle(record) + _crossovers(figures) + [*map(_calibration, record.calibrations)]


def checked_for_leaks(record: Record, part: str = "") -> set[str]:
    """The workloads that every build has been through in that part of the survey."""
    return _Survey(record).measured("decode_leak", part)


def _where(changes: list[Ratio], figures: Figures) -> str:
    titles = (figures.facts[c.row.family].title for c in changes)
    places = unique(
        timed.place(c) if title == "apply" else f"the {title} test {timed.place(c)}"
        for c, title in zip(changes, titles, strict=True)
    )
    few = len(places) <= _MOST_NAMED and not figures.was_surveyed
    noun = "other timed test" if any(each.is_real for each in figures.changes) else "timed test"
    return numbers.listed(places) if few else numbers.counted(len(places), noun)


def _timed(quiet: list[Ratio], figures: Figures) -> list[str]:
    groups: dict[tuple[str, str, bool], list[Ratio]] = defaultdict(list)
    for c in quiet:
        is_speed = c.metric == figures.metric(c.row) and c.metric.better == "higher"
        plain = c.against.workers == c.arm.workers and len(figures.labels) == 2
        whose = "" if plain else f" for {c.arm.build} against {timed.reference(c, figures)}"
        groups["" if is_speed else c.metric.title, whose, c.is_tied].append(c)
    found = []
    for (cost, whose, tied), changes in groups.items():
        low, metric = min(c.low or c.ratio for c in changes), changes[0].metric
        size = f"{max(1, math.ceil(100 * (1 / low - 1 if cost else 1 - low) - 1e-9))}%"
        size = f"{metric.noise:g} {metric.unit}" if tied else size
        side = "rise" if metric.better == "lower" else "fall"
        what = f"{side} of over {size} in {cost}" if cost else f"slowdown of over {size}"
        found.append(f"{what}{whose} in {_where(changes, figures)}")
    return found


class _Survey:
    """A workload is clear only if an instrument that could see a fault looked at every build."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._samples = [
            s for s in record.samples if record.facts(s.family).screening and not s.derived
        ]
        places = (place for each in findings.of(record) for place in each.places)
        self._worse = [
            each
            for each in places
            if each.side == Side.WORSE and (each.confirmed or each.kind != FindingKind.CPU)
        ]

    def sentences(self) -> list[str]:
        told = self._of_leaks()
        if self._record.baseline:
            told += self._of_instructions() + self._of_cpu_time("large", differences.CPU_OF_LARGE)
            if self._record.uncounted:
                told += self._of_cpu_time("", differences.CPU_AT_FIRST)
        return told

    def measured(self, metric: str, part: str = "") -> set[str]:
        builds: dict[str, set[str]] = defaultdict(set)
        for sample in self._samples:
            if metric in sample.values and part_of_the_survey(sample.instrument) == part:
                builds[sample.workload].add(sample.build)
        return {name for name, own in builds.items() if own >= {*self._record.labels}}

    def _clear(self, measured: set[str], *kinds: FindingKind) -> set[str]:
        return measured - {each.workload for each in self._worse if each.kind in kinds}

    def _of_leaks(self) -> list[str]:
        every = self.measured("decode_leak")
        if not (clear := self._clear(every, FindingKind.LEAK, FindingKind.MESSAGE)):
            return []
        what = "new leak or warning" if self._record.baseline else "leak or warning"
        if clear == every:
            text = f"No {what} showed in {numbers.counted(len(every), 'workload')}"
        else:
            text = f"{self._not_clear(every, clear)} No {what} showed in the other {len(clear):,}"
        if lengths := self._lengths(clear):
            least, most = min(lengths), max(lengths)
            if least == most:
                text += f", with serial apply and {most:,} transactions each"
            else:
                text += f", with serial apply and up to {most:,} transactions each"
                text += f" ({least:,} in the shortest)"
        judged = (s for s in self._samples if s.build != self._record.baseline)
        met_workers = {s.workload for s in judged if engaged(s)}
        if parallel := clear & met_workers & self.measured("decode_leak", "workers"):
            text += (
                f". In {len(parallel):,} of those, the parallel workers were checked too, and "
                f"left the right rows and no {what}"
            )
        return [f"{text}."]

    def _not_clear(self, every: set[str], clear: set[str]) -> str:
        nouns = {FindingKind.LEAK: "leak", FindingKind.MESSAGE: "warning"}
        faults = [each for each in self._worse if each.workload in every and each.kind in nouns]
        kinds = {each.kind for each in faults}
        seen = " or ".join(noun for kind, noun in nouns.items() if kind in kinds)
        where = f"in {len(every - clear):,} of {numbers.counted(len(every), 'workload')}"
        who = numbers.listed(unique(each.build for each in faults))
        did = f"had a {seen}"
        if self._record.baseline:
            verbs = {FindingKind.LEAK: "leaked more", FindingKind.MESSAGE: "logged more warnings"}
            more = " or ".join(verb for kind, verb in verbs.items() if kind in kinds)
            did = f"{more} than {wording.before(self._record)}"
        accepted = " That includes the accepted findings." if self._record.known else ""
        return f"Altogether, {who} {did} {where}.{accepted}"

    def _lengths(self, workloads: set[str]) -> list[int]:
        """The transactions of each workload's longest serial run."""
        lengths = defaultdict[str, int](int)
        for s in self._samples:
            if s.workload in workloads and "apply_leak" in s.values and not s.workers:
                lengths[s.workload] = max(lengths[s.workload], s.transactions)
        return list(lengths.values())

    def _of_instructions(self) -> list[str]:
        every = self.measured("apply_instructions")
        clear = self._clear(every, FindingKind.INSTRUCTIONS)
        counts = (g for g in self._record.gates if g.metric.endswith("_instructions"))
        if not (ratios := [gate.ratio for gate in counts if gate.ratio and gate.workload in clear]):
            return []
        # A rise that is small in all is no finding, but is not ruled out either.
        rise = max(1, math.ceil(100 * (1 / min(ratios) - 1) - 1e-9))
        whole = numbers.counted(len(every), "workload")
        if clear == every:
            who, other = numbers.listed(self._record.labels[1:]), wording.before(self._record)
            return [
                f"In {whole} with serial apply, {who} ran at most {rise}% more CPU instructions "
                f"than {other}."
            ]
        rises = (each for each in self._worse if each.kind == FindingKind.INSTRUCTIONS)
        most = max(each.size for each in rises if each.workload in every)
        return [
            f"CPU instructions were counted in {whole}, with serial apply. Altogether they "
            f"clearly rose in {len(every - clear):,}, to as much as {numbers.ratio(most)} (the "
            f"HTML report has every count). In the other {len(clear):,}, no count was more than "
            f"{rise}% higher."
        ]

    def _of_cpu_time(self, part: str, limits: tuple[float, int]) -> list[str]:
        every = self.measured("apply_cpu", part)
        if not (clear := self._clear(every, FindingKind.CPU)):
            return []
        whole = numbers.counted(len(every), "workload")
        whole += " with large transactions" if part else ""
        limit = f"below {limits[0]:g}x of {wording.before(self._record)}'s"
        if clear == every:
            return [f"CPU time stayed {limit} in {whole}."]
        rises = (each for each in self._worse if each.kind == FindingKind.CPU)
        most = max(each.size for each in rises if each.workload in every)
        rest = "the other one" if len(every - clear) == 1 else "the worst of the others"
        return [
            f"CPU time stayed {limit} in {len(clear):,} of {whole}. In {rest}, it reached "
            f"{numbers.ratio(most)}."
        ]


def _crossovers(figures: Figures) -> list[str]:
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for build in figures.labels if len(figures.labels) < 3 and not figures.was_surveyed else []:
        for workers in figures.workers(*figures.rows("drain")):
            if found := crossover(figures, Arm(build, workers)):
                loses, wins = found
                where = f"overtakes serial between K={loses} and K={wins} rows a transaction"
                if not wins:
                    where = f"does not overtake serial up to K={loses} rows a transaction"
                elif not loses:
                    where = f"is ahead of serial from K={wins} rows a transaction, the least tried"
                groups[build, where].append(workers)
    return [
        f"{build} at {numbers.listed([*map(str, counts[:-1]), numbers.arm(counts[-1])])}: parallel "
        f"apply {where}."
        for (build, where), counts in groups.items()
    ]


def _oracle(record: Record) -> list[str]:
    runs = record.oracles
    doubted = {each.test for each in record.failures}
    doubted |= {each.test for each in record.tests if each.outcome == "error"}
    doubted |= {run.test for run in runs if run.verdict != "pass"}
    if not (passed := {run.scenario for run in runs if run.test not in doubted}):
        return []
    checks = numbers.counted(len(passed), "correctness check")
    return [f"{checks} passed: parallel apply left the right rows, in commit order."]


def _calibration(found: Calibration) -> str:
    resolves = "no regression can be resolved; give it more time"
    if found.resolution:
        beyond = f"{found.resolution:.1%} beyond the tolerance"
        resolves = f"a regression {beyond} fails a lone gate 9 times in 10"
    return (
        f"{wording.place(found.workload, found.workers)}, {found.build} against itself: in "
        f"{numbers.duration(found.seconds)} ({found.rounds} {found.method} rounds, standard "
        f"deviation of the log ratio {found.deviation:.3f}), {resolves}."
    )
