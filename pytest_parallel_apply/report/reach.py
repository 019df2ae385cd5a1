"""How much of the change ran, in words, and a patch's lines for the HTML report."""

from collections import defaultdict
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from ..judging import reach
from ..judging.reach import Reach
from ..record import Place, Record
from ..record.reach import SETTINGS, VARIABLE
from . import numbers, wording
from .table import Table

_MOST_NAMED = 4


def warnings(record: Record) -> list[str]:
    """What makes a pass mean little, and so comes before all else."""
    told = []
    for each in reach.of_record(record):
        other = record.reference(each.label)
        both = f"{other} and {each.label}"
        beyond = [name for name in each.change.beyond_functions if name != SETTINGS]
        if each.change.same == "code" and beyond:
            told.append(f"{both} have the same code, and differ in {_besides(beyond)}.")
        elif each.change.same and not _differ_in_settings(record, each.label, other):
            if each.change.same == "code":
                told.append(f"{both} have the same code: was the patch installed?")
            else:
                told.append(f"{both} have the same code: no patch was installed, or tested.")
        elif each.is_known and not each.ran:
            told.append(
                f"In {each.label}, none of the changed code ran, so this says nothing of it. "
                f"Coverage was recorded in {_traced(each)}."
            )
    return told


def _traced(each: Reach) -> str:
    """What was followed, and so could have been seen to run."""
    count = numbers.counted(len(each.change.traced), "workload")
    parallel = len(each.change.with_workers)
    return f"{count} ({parallel or 'none'} with workers)"


def _differ_in_settings(record: Record, *labels: str | None) -> bool:
    """A workload that asks for the name of the build can make them differ too."""
    builds = (build for build in record.builds if build.label in labels)
    chosen = {
        ascii((b.publisher_settings, b.subscriber_settings, b.subscription, b.subscriptions))
        for b in builds
    }
    texts = (text for files in record.sources.values() for text in files.values())
    return len(chosen) > 1 or any("pa_build" in text for text in texts)


def sentences(record: Record, for_outsiders: bool = False) -> list[str]:
    texts = (_told(e, record.reference(e.label), for_outsiders) for e in reach.of_record(record))
    told = list(filter(None, texts))
    if record.min_reach is not None and reach.falls_short(record) and not for_outsiders:
        told.append(
            f"--pa-min-reach is not met: it asks for {100 * record.min_reach:g}% of the change."
        )
    return told


def _told(each: Reach, other: str | None, for_outsiders: bool) -> str:
    change, build = each.change, each.label
    if change.same:
        return ""
    if not each.is_known:
        why = change.unknown or "the run ended before it had recorded code coverage"
        why = "" if for_outsiders and "--pa-" in why else f": {why}"
        return f"The tests may not have reached all that differs between {other} and {build}{why}."
    unit = "changed line" if each.by_line else "changed function"
    told = []
    if change.patch_unused:
        told.append(f"The patch of {build} could not be followed: {change.patch_unused}.")
    changed = numbers.counted(each.total, unit)
    if each.by_line and (whole := sum(not place.lines for place in each.counted)):
        others = numbers.counted(whole, "other changed function")
        changed = f"{numbers.counted(each.total - whole, unit)} and {others}"
    told.append(f"Of {build}'s {changed}, {each.ran:,} ran")
    ran = [place.function for place in each.counted if place.workloads]
    named = ran and not each.by_line and len(ran) <= _MOST_NAMED
    told[-1] += f": {numbers.listed(ran)}." if named else "."
    if named and each.total == 1:
        first = min(each.counted[0].workloads, key=len)
        where = wording.short(first) + (" with workers" if first in change.with_workers else "")
        told[-1] = f"{build} changes one function, {ran[0]}."
        told.append(f"The tests reached that function, for example in {where}.")
    unseen = [place for place in each.counted if not place.workloads]
    if unsure := _named([place for place in unseen if place.branch_free]):
        told.append(
            f"The compiler left no branch for {numbers.listed(unsure, _MOST_NAMED)}, so a run "
            "there cannot be seen."
        )
    if change.unfollowed:
        files = [PurePosixPath(file).name for file in change.unfollowed]
        told.append(
            f"No line of {numbers.listed(files, _MOST_NAMED)} has code of its own in the server."
        )
    if missed := _named([place for place in unseen if not place.branch_free]):
        told.append(
            "As far as coverage shows, the tests did not reach "
            f"{numbers.listed(missed, _MOST_NAMED - for_outsiders)}. "
            f"Coverage was recorded in {_traced(each)}."
        )
    if beyond := [name for name in change.beyond_functions if name != SETTINGS]:
        told.append(f"{build} also differs in {_besides(beyond)}, which coverage does not track.")
    apart = [place for place in each.places if place not in each.counted and not place.workloads]
    if apart:
        lines = numbers.counted(reach.size(apart), "line")
        told.append(f"That leaves out {lines} of error handling, which did not run.")
    if each.spenders[1:] and not for_outsiders:
        spenders = numbers.listed([*map(wording.short, each.spenders)])
        told.append(f"The changed code is run most by {spenders}.")
    return " ".join(told)


def _besides(beyond: list[str]) -> str:
    """What differs besides functions. Several variables are only counted."""
    variables = [each for each in beyond if each.startswith(VARIABLE)]
    if len(variables) <= 1:
        return numbers.listed(beyond, _MOST_NAMED)
    count = numbers.counted(len(variables), "global variable")
    others = [each for each in beyond if each not in variables]
    return f"{count}, and in {numbers.listed(others, _MOST_NAMED)}" if others else count


def _named(places: list[Place]) -> list[str]:
    """The largest first."""
    lines: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place in places:
        lines[place.function, PurePosixPath(place.file).name] += place.lines
    return [
        f"{function} ({file}:{_spans(own, 2)})" if own else function
        for (function, file), own in sorted(lines.items(), key=lambda item: -len(item[1]))
    ]


def _spans(lines: list[int], most: int | None = None) -> str:
    runs = groupby(enumerate(sorted(lines)), lambda pair: pair[1] - pair[0])
    ends = ([line for _, line in run] for _, run in runs)
    spans = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in ends]
    return ",".join(spans[:most]) + (",..." if len(spans) > (most or len(spans)) else "")


def tables(record: Record) -> list[Table]:
    """Every place, those that did not run first."""
    return [
        Table(
            f"What {each.label} changes",
            ["function", "file", "lines", "run by"],
            [
                [p.function, p.file, _spans(p.lines), _runners(p)]
                for p in sorted(each.places, key=lambda place: bool(place.workloads))
            ],
            keys=4,
        ).without()
        for each in reach.of_record(record)
        if each.is_known
    ]


def _runners(place: Place) -> str:
    if not place.workloads:
        return "nothing; it only raises an error" if place.only_raises else "nothing"
    return numbers.listed([*map(wording.short, sorted(place.workloads, key=len))], 3)


class Row(NamedTuple):
    number: str
    text: str
    state: str = ""  # ran, missed, raises, removed or gap
    runners: str = ""


def hunks(record: Record) -> dict[str, list[Row]]:
    """By a title for each file."""
    found = {}
    for each in filter(lambda each: each.is_known, reach.of_record(record)):
        for file, lines in each.change.hunks.items():
            places = {n: p for p in each.places if p.file == file for n in p.lines}
            rows: list[Row] = []
            last = 0
            for line in lines:
                if line.number > last + 1 and rows:
                    place_of_gap = (
                        max(n for n, row in enumerate(rows) if row.state != "removed")
                        if last
                        else -1
                    )
                    rows.insert(place_of_gap + 1, Row("", "", "gap"))
                state, place = ("removed" if line.mark == "-" else ""), places.get(line.number)
                if place:
                    state = (
                        "ran" if place.workloads else "raises" if place.only_raises else "missed"
                    )
                text = line.mark + line.text.expandtabs(4)
                rows.append(
                    Row(str(line.number or ""), text, state, _runners(place) if place else "")
                )
                last = line.number or last
            own = [place for place in each.counted if place.file == file]
            ran = reach.size([place for place in own if place.workloads])
            found[f"{each.label}, {file}: {ran} of {reach.size(own)} lines ran"] = rows
    return found
