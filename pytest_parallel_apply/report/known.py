"""Accepted findings: the entries that would accept a run's, and what became of those it had."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ..judging import answers, differences, findings, known
from ..record import Effect, Finding, FindingKind, Gate, Known, Record, Side
from . import numbers, sentences, wording

_MOST_NAMED, _LONGEST_KEY = 3, 70
_NOUNS = {  # by the first word of a key
    "failure": "failure",
    "error": "failure",
    "idle_workers": "failure",
    "stall": "stall",
    "message": "log message",
    "leak": "leak",
    "memory": "memory peak",
    "cost": "cost",
}


def to_accept(record: Record) -> list[Known]:
    """Whatever keeps a judged run from passing, or nearly does, and the entries that it had."""
    entries = {each.key: each for each in record.known}
    for each in (*_of_findings(record), *_of_gates(record)):
        if earlier := entries.get(each.key):
            size = max(each.size or 0, earlier.size or 0) or None
            cells = _largest([*earlier.cells.items(), *each.cells.items()])
            entries[each.key] = replace(earlier, size=size, cells=cells)
        else:
            entries[each.key] = each
    return list(entries.values())


def _rounded(size: float) -> float:
    return float(f"{size:.3g}")


def _largest(sizes: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Each cell's largest size, in the order of their names."""
    return dict(sorted(sizes))


def _in_each_cell(finding: Finding, record: Record) -> dict[str, float]:
    """A leak or a peak is accepted only where it showed, since its key says little of its cause.

    One leak can be 10,000 times as large in one cell as in another, so each has its own size.
    """
    if finding.kind not in (FindingKind.LEAK, FindingKind.MEMORY):
        return {}
    unlistable = known.tried_to_explain(record)
    places = [each for each in finding.places if each.workload not in unlistable]
    if not places or max(p.after for p in places) < max(p.after for p in finding.places):
        places = finding.places  # or else the file would not accept the run that it came from
    return _largest((each.id, _rounded(each.after)) for each in places)


def _of_findings(record: Record) -> Iterator[Known]:
    for each in findings.of(record):
        of_a_gate = each.gate is not None or each.kind == FindingKind.INSTRUCTIONS
        if each.effect == Effect.NONE or each.fault == "machine" or of_a_gate:
            continue
        if each.failure and not each.derived:
            note, place = sentences.of_a_finding(each, record), (each.test, each.build, each.title)
            for failure in record.failures:  # one bug can show in several ways
                if (failure.test, failure.build, failure.title) == place:
                    yield Known(known.key_of_a_failure(failure), None, each.test, note)
        elif each.kind in (FindingKind.ERROR, FindingKind.IDLE_WORKERS):
            yield Known(each.key, None, each.test)
        elif not each.failure:
            cells = _in_each_cell(each, record)
            size = None if cells else _rounded(max(map(known.size_of, each.places)))
            note = sentences.of_a_finding(each, record)
            yield Known(each.key, size, each.test, note, cells)


def _of_gates(record: Record) -> Iterator[Known]:
    """A slowdown's size is how many times as long, or as much, the candidate takes."""
    # A shrunk workload gets no function, or later runs would not make it and hold it to its size.
    shrunk = known.tried_to_explain(record)
    functions = {
        differences.what_is_measured(each): known.main_function(each)
        for each in differences.of_record(record)
        if each.kind == FindingKind.INSTRUCTIONS and each.side == Side.WORSE
        if each.workload not in shrunk
    }
    for gate in record.gates:
        key, note = known.key_of_a_gate(gate), wording.statement(gate, record)
        is_green = answers.of_gate(gate, record.strict).is_green
        if gate.blocked:
            continue
        at_risk = not gate.accepted and known.is_at_risk(gate)
        if gate.ratio and (at_risk or answers.gate_is_too_slow(gate)):
            function = functions.get(differences.what_is_measured(gate), "")
            yield Known(key, _rounded(1 / gate.ratio), gate.test, note, function=function)
        if not is_green and not (answers.gate_is_too_slow(gate) and gate.engaged):
            yield Known(f"{key}:verdict", None, gate.test, note)


def _still_shows(gate: Gate) -> bool:
    return gate.verdict != "pass" or known.is_at_risk(gate)


def _looked_for(record: Record) -> list[Known]:
    """The entries whose test has passed. A test need not measure the same cells in every run."""
    passed = {each.test for each in record.tests if each.outcome == "passed"}
    keys = {known.key_of_a_gate(gate) + end for gate in record.gates for end in ("", ":verdict")}
    measured = {each for key in keys for each in known.matching(key, record.known)}
    return [
        each
        for each in record.known
        if each.test in passed and (each in measured or not each.is_of_a_gate)
    ]


def _briefly(entries: Sequence[Known]) -> str:
    """A few with short keys are named. Otherwise they are counted by their kind."""
    if len(entries) <= _MOST_NAMED and all(len(each.key) <= _LONGEST_KEY for each in entries):
        return numbers.listed([each.key for each in entries])
    kinds = Counter(_NOUNS.get(each.key.partition(":")[0], "slowdown") for each in entries)
    return numbers.listed([numbers.counted(n, noun) for noun, n in kinds.items()], len(kinds))


def sentences_of(record: Record, for_outsiders: bool) -> list[str]:
    """Whoever keeps the file needs the key of each entry that is gone. Others do not."""
    seen = {
        place.accepted for each in findings.of(record) if each.gate is None for place in each.places
    }
    seen |= {gate.accepted for gate in record.gates if _still_shows(gate)}
    grown = {
        each.key
        for f in findings.of(record)
        if f.fails
        for each in known.matching(f.key, record.known)
    }
    there = [each for each in record.known if each.key in seen - grown]
    gone = [each for each in _looked_for(record) if each.key not in seen | grown]
    gone = [each for each in gone if each.key.removesuffix(":verdict") not in seen]
    told = []
    if there:
        told.append(f"Accepted, and still there: {_briefly(there)}.")
    if grown:
        told.append(f"Larger than accepted, or in more places: {numbers.listed(sorted(grown))}.")
    if gone and for_outsiders:
        told.append(f"Accepted, but gone in this run: {_briefly(gone)}.")
    elif gone:
        keys = numbers.listed([each.key for each in gone], len(gone))
        told.append(f"Accepted, but gone in this run: {keys}. Delete those that were mended.")
    return told
