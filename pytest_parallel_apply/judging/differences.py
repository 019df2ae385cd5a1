"""How builds differ in what is counted and logged. Leaks, messages and memory can fail a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..record import Finding, FindingKind, Gate, Record, Sample, Side
from ..record.findings import part_of_the_survey
from . import events, known, memory, messages
from .gaps import ROLES, Both, apart, as_a_finding, surest

_SMALLEST_CHANGE = 1.01  # of instructions
_FEWEST_INSTRUCTIONS = (0, 30_000)  # in a step; fewer can come from the work of one odd page
_SMALLEST_TRADE = 1.1  # of system calls and bytes
_SLEEP_FACTOR = 2
# The least that counts: for each transaction, and in all of a sample's.
_TRADES = {
    "apply_syscalls": (0.25, 20),
    "decode_syscalls": (0.25, 20),
    "wal_bytes": (16, 16384),
    "publisher_wal_bytes": (16, 16384),
    "sent_bytes": (16, 16384),
    "spill_bytes": (16, 16384),
    "stream_bytes": (16, 16384),
}
_SLEEP_MS, _RARE_SLEEP_MS = (0.05, 15), (0, 60)
# A factor of CPU time, and the fewest microseconds in all.
CPU_OF_LARGE, CPU_AT_FIRST, _CPU_ALONE = (1.5, 15_000), (1.3, 1000), (1.2, 10_000)
_GOOD_NEWS_IN_CPU = 2  # times; less is not worth the time that confirming it takes
_FUNCTION_FACTOR, _FUNCTION_SHARE = 2, 0.001  # of its own instructions, and of all
_FAULTS = (FindingKind.STALL, FindingKind.MESSAGE, FindingKind.LEAK, FindingKind.MEMORY)
POINTERS = (FindingKind.CPU, FindingKind.SLEEP, FindingKind.TRADE)  # only timing can fail these
KINDS = (*_FAULTS, FindingKind.INSTRUCTIONS, FindingKind.FUNCTION, *POINTERS)


def is_fault(difference: Finding) -> bool:
    """Whether it fails a run by itself. Instructions have gates, and a tolerance."""
    return difference.kind in _FAULTS and difference.side == Side.WORSE and not difference.accepted


def what_is_measured(each: Finding | Gate) -> tuple[str, ...]:
    """A difference and the gate that judges it have this in common."""
    return each.test, each.title, each.build, each.metric


def of_record(record: Record) -> list[Finding]:
    """Every difference in every workload, confirmed or not. The largest comes first."""
    cells: dict[tuple[str, ...], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for s in record.samples:
        part = part_of_the_survey(s.instrument)
        cells[s.test, s.family, part, s.workload, s.variant][s.build].append(s)
    found = [*messages.differences(record), *events.differences(record)]
    subscriptions = {build.label: build.subscriptions for build in record.builds}
    limited = {(g.test, g.build, g.metric) for g in record.gates if g.kind == "cost" and g.rounds}
    for (test, family, part, *place), builds in cells.items():
        for build, own in builds.items():
            against = record.reference(build) or ""
            if against not in builds and record.baseline:
                continue
            both = own, builds.get(against, [])
            each = [d for d in memory.peaks(both) if (test, build, d.metric) not in limited]
            if subscriptions.get(build) != subscriptions.get(against):
                each = []  # every subscription has processes of its own
            if part == "workers":
                serial = cells.get((test, family, "", *place), {})
                each += memory.leaks_with_workers(
                    both, (serial.get(build, []), serial.get(against, []))
                )
            else:
                each += memory.leaks(both)
            if record.facts(family).screening:
                each += _counts(both, part)
                # Each sleep and each wake-up takes CPU time too, which would be told twice.
                if not any(difference.kind == FindingKind.SLEEP for difference in each):
                    each += _cpu_times(both, part, counted=not record.uncounted)
            for difference in each:
                difference.against = against
            found += each
    known.accept(filter(is_fault, found), record)
    _accept_counts(found, record)
    return sorted(found, key=lambda difference: -difference.size)


def _accept_counts(found: Sequence[Finding], record: Record) -> None:
    """A count is accepted through its gate, and then needs no confirming."""
    passed = (gate for gate in record.gates if gate.accepted and gate.verdict == "pass")
    entries = {what_is_measured(gate): gate.accepted for gate in passed}
    for each in found:
        if each.kind == FindingKind.INSTRUCTIONS and (entry := entries.get(what_is_measured(each))):
            each.accepted, each.confirmed = entry, True


def _counts(both: Both, part: str) -> Iterator[Finding]:
    for metric in (f"{role}_instructions" for role in (*ROLES, "write")):
        kind = FindingKind.INSTRUCTIONS
        in_all = list(apart(kind, metric, both, _SMALLEST_CHANGE, _FEWEST_INSTRUCTIONS))
        yield from in_all or _dearer_function(metric, both)
    for metric, least in _TRADES.items():
        yield from apart(FindingKind.TRADE, metric, both, _SMALLEST_TRADE, least)
    for metric in ("sync_instructions", "sync_syscalls"):
        yield from apart(FindingKind.TRADE, metric, both, _SMALLEST_TRADE, (0, 0))
    least = _RARE_SLEEP_MS if part == "long" else _SLEEP_MS
    yield from apart(FindingKind.SLEEP, "asleep", both, _SLEEP_FACTOR, least)


def added_share(function: str, metric: str, own: Sample, other: Sample) -> float:
    """What the function takes more than in the other build, as a share of all instructions."""
    new, old = (each.own_costs.get(function, (0, 0))[0] for each in (own, other))
    return (new - old) / other.values[metric]


def _dearer_function(metric: str, both: Both) -> Iterator[Finding]:
    """A function's own count shows a cost that grows long before the total does."""
    own, theirs = surest(both, metric)
    if not (own and theirs):
        return
    new, old = own[-1].own_costs, theirs[-1].own_costs
    factors = {
        name: new[name][0] / max(1, old[name][0])
        for name in new.keys() & old.keys()
        if added_share(name, metric, own[-1], theirs[-1]) >= _FUNCTION_SHARE
    }
    name = max(sorted(factors), key=factors.__getitem__, default="")
    if name and factors[name] >= _FUNCTION_FACTOR:
        yield as_a_finding(
            FindingKind.FUNCTION,
            Side.WORSE,
            own[-1],
            metric=metric,
            name=name,
            before=old[name][0],
            after=new[name][0],
            calls=(old[name][1], new[name][1]),
            share=added_share(name, metric, own[-1], theirs[-1]),
        )


def _cpu_times(both: Both, part: str, counted: bool) -> Iterator[Finding]:
    """They are far noisier than counts, so they serve only where there are none."""
    is_gross = part == "large" or "subscriptions" in both[0][0].parameters  # never counted
    if not is_gross and (part or counted):
        return
    for metric in (f"{role}_cpu" for role in ROLES):
        alone = any(not each.unconfirmed for each in surest(both, metric)[0])
        factor, least = CPU_OF_LARGE if is_gross else _CPU_ALONE if alone else CPU_AT_FIRST
        for each in apart(FindingKind.CPU, metric, both, factor, (0, least)):
            if each.side == Side.WORSE or each.size >= _GOOD_NEWS_IN_CPU:
                yield each
