"""The summary that every report draws from: the judge's findings, ranked and put in words."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ..judging import status
from ..judging.figures import Figures
from ..judging.signtest import GROSS_FACTOR
from ..record import Record, Side, unique
from . import (
    breaks,
    caveats,
    differences,
    known,
    left_open,
    limits,
    numbers,
    reach,
    ruled_out,
    timed,
    wording,
)
from .account import Account, Gravity, Line

_MOST_OF_THE_BASELINE, _MOST_OF_NO_CANDIDATE = 2, 3
_FEW = 12  # comparisons between builds; of more, those with nothing to say get no row
_MOST_GOOD_NEWS = 3  # findings, in a form that is shortened
_IN_PLAIN_WORDS = {
    "apply CPU": "CPU time",
    "apply instructions": "the number of CPU instructions",
    "apply memory": "memory use",
    "system calls in apply": "system calls",
    "leak in apply": "a leak in apply",
    "leak in the walsender": "a leak in the walsender",
    "leak in a sync worker": "a leak in a sync worker",
    "leak in the launcher": "a leak in the launcher",
}


def ranked(figures: Figures) -> list[Account]:
    """What got worse and then what got better. Each subject is heard once before any twice."""
    record = figures.record
    counted = differences.accounts(figures)
    measured = [
        each
        for each in timed.accounts(figures)
        if not any(_says_the_same(each, other, record) for other in counted)
    ]
    found = [*breaks.accounts(record), *counted, *measured]
    found.sort(key=lambda f: (not f.worse, not f.fails, _gravity(f), -f.size))
    heard: Counter[object] = Counter()
    places: list[tuple[bool, bool, bool, int]] = []
    for each in found:
        heard[
            topic := (
                each.subject,
                each.worse,
                len(record.labels) > 2 and each.cell and each.cell.build,
            )
        ] += 1
        again = heard[topic] > 1 and each.gravity not in (Gravity.BREAK, Gravity.SPEED)
        places.append((not each.worse, again, not each.fails, len(places)))
    return [found[place[-1]] for place in sorted(places)]


def _gravity(finding: Account) -> float:
    """A gross change of speed matters more than any leak."""
    gross = finding.gravity == Gravity.SPEED and finding.size > math.log(GROSS_FACTOR)
    return Gravity.BREAK + 0.5 if gross else finding.gravity


def _says_the_same(finding: Account, counted: Account, record: Record) -> bool:
    """A timed cost that has failed its limit is news in any case."""
    cell, other = finding.cell, counted.cell
    alike = (finding.subject, finding.worse) == (counted.subject, counted.worse)
    if not (alike and cell and other and cell.build == other.build):
        return False
    return not finding.fails or (counted.fails and record.facts(cell.family).screening)


@dataclass(frozen=True)
class Summary:
    """The answers, in the order in which a reader asks."""

    figures: Figures
    headline: str
    first: list[str]  # what the reader must know before any finding
    worse: list[Account]
    better: list[Account]
    ruled_out: list[str]
    left_open: list[str]  # what was not compared, or gave no clear result
    not_run: list[str]
    of_neither: list[str]  # failures that both builds have, or that did not happen again
    accepted: list[str]
    left_out: tuple[Account, ...] = ()
    most_lines: int | None = None

    @property
    def findings(self) -> list[Account]:
        return self.worse + self.better

    @property
    def of_neither_in_brief(self) -> list[str]:
        return _at_most(_MOST_OF_NO_CANDIDATE, self.of_neither, "The HTML report describes {}.")

    def shortened(self, most: int, most_lines: int) -> "Summary":
        """With about that many findings, and that many rows in their table.

        Those that fail the run are the last to be left out. The others are only named.
        """
        if sum(each.fails for each in self.worse) == most + 1:
            most += 1  # telling that one takes hardly longer than saying that it is left out
        kept = {id(each) for each in sorted(self.worse, key=lambda each: not each.fails)[:most]}
        kept |= {id(each) for each in self.better[: max(_MOST_GOOD_NEWS, most - len(kept))]}
        return replace(
            self,
            worse=[each for each in self.worse if id(each) in kept],
            better=[each for each in self.better if id(each) in kept],
            left_out=tuple(each for each in self.findings if id(each) not in kept),
            most_lines=most_lines,
        )

    def told(self, worse: bool, lead: str = "") -> list[str]:
        texts = [lead + each.text for each in (self.worse if worse else self.better)]
        if rest := [each for each in self.left_out if each.worse == worse]:
            good_news = f"There is more good news about {_subjects(rest)}."
            texts.append(_of_the_rest(rest) if worse else good_news)
        return texts

    @property
    def sections(self) -> dict[str, list[str]]:
        found = {
            "What got worse": self.told(True),
            "What got better": self.told(False),
            "What no change is to blame for": self.of_neither,
            "What is known": self.accepted,
            "What was ruled out": self.ruled_out,
            "What was left open": self.left_open,
            "What of the change ran": self.not_run,
        }
        return {title: texts for title, texts in found.items() if texts}

    @property
    def paragraphs(self) -> list[str]:
        told = [*self.first, *(text for texts in self.sections.values() for text in texts)]
        return told or ["Nothing was compared."]

    @cached_property
    def every_line(self) -> list[Line]:
        """The best line of each finding comes first, then the second of each, and so on."""
        figures = self.figures
        turns = [(n, line) for each in self.findings for n, line in enumerate(each.lines)]
        lines = [line for _, line in sorted(turns, key=lambda turn: turn[0])]
        changes = [*figures.changes, *(c for c in figures.costs if c.gate or c.metric.agreement)]
        if len(changes) <= _FEW or not (figures.record.baseline and figures.record.gates):
            lines += (timed.line(change, figures) for change in changes)
        first: dict[object, Line] = {}
        for line in lines:
            where = line.row.title(line.workers), line.against, line.build
            first.setdefault((line.measure, *where), line)
        return list(first.values())

    @property
    def lines(self) -> list[Line]:
        return self.every_line[: self.most_lines]


def _subjects(found: Iterable[Account]) -> str:
    subjects = (_IN_PLAIN_WORDS.get(each.subject, each.subject) for each in found)
    return numbers.listed(unique(subjects), 4)


def _of_the_rest(rest: list[Account]) -> str:
    """The findings that a short report has no room for. One that fails the run is "serious"."""
    text = f"The HTML report has {numbers.counted(len(rest), 'more finding')}"
    serious = [each for each in rest if each.fails]
    if not serious:
        return f"{text}, about {_subjects(rest)}."
    verb, concerns = ("is", "It concerns") if len(serious) == 1 else ("are", "They concern")
    about = f"{concerns} {_subjects(serious)}."
    if len(serious) == len(rest):
        return f"{text} that {verb} serious. {about}"
    return f"{text}. Of those, {len(serious)} {verb} serious. {about}"


def summarised(record: Record, for_outsiders: bool = False) -> Summary:
    """`for_outsiders` leaves out what only our options or our lists of workloads would explain."""
    figures = Figures(record)
    found = ranked(figures)
    if for_outsiders:  # the sentence on a leak or a peak has its sizes, and a mail must be short
        in_words = (Gravity.LEAK, Gravity.MEMORY)
        found = [replace(each, lines=[]) if each.gravity in in_words else each for each in found]
    failed = record.breaks or status.exit_status(record) == status.FAILED  # then that is the news
    warnings = reach.warnings(record)
    first = _of_the_baseline(record) + ([] if failed else warnings)
    first += limits.sustained(figures) if record.measure_only else []
    first += caveats.toothless(record, for_outsiders)
    clear, unsettled = ruled_out.sentences(figures), left_open.sentences(figures)
    if record.measure_only and record.samples and not (first or found or clear or unsettled):
        first = ["The figures are in the tables; none was held to a limit."]
    return Summary(
        figures,
        wording.headline(record, _passed(found, record)),
        first,
        [each for each in found if each.worse],
        [each for each in found if not each.worse],
        clear,
        unsettled,
        reach.sentences(record, for_outsiders) + (warnings if failed else []),
        breaks.of_no_candidate(record, Side.SHARED, Side.ONCE),
        known.sentences_of(record, for_outsiders),
    )


def _of_the_baseline(record: Record) -> list[str]:
    told = breaks.of_no_candidate(record, Side.BETTER)
    return _at_most(_MOST_OF_THE_BASELINE, told, "The baseline has {}.")


def _at_most(most: int, told: list[str], rest: str) -> list[str]:
    if len(told) <= most:
        return told
    return [*told[:most], rest.format(numbers.counted(len(told) - most, "more failure"))]


def _passed(found: Iterable[Account], record: Record) -> str:
    """The word for a run that is green."""
    worse = [each for each in found if each.worse and record.baseline]
    for gravity, word in ((Gravity.SPEED, "Slower"), (Gravity.INSTRUCTIONS, "More instructions")):
        bars = {each.passed_by for each in worse if each.gravity == gravity}
        if bars == {"tolerance"}:
            return f"{word}, within the tolerance"
        if bars:
            return f"{word}, but {'above the floor' if bars == {'floor'} else 'nothing failed'}"
    if worse:
        return f"Passed, but worse in {worse[0].subject}"
    return "Passed, with known findings" if record.known else "Passed"
