"""What the failures of builds mean. A comparison judges only the difference between them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..errors import FailureKind, Fault
from ..record import Break, Effect, Failure, Finding, FindingKind, Record, Side, unique
from ..record.findings import part_of_the_survey
from . import known

_NEVER_GREEN = (FailureKind.CRASH, FailureKind.WRONG_ROWS)
NOT_OF_A_BUILD = (FailureKind.KILLED, FailureKind.INSTRUMENT)


def findings(record: Record) -> list[Finding]:
    """One for each build and workload in which something failed."""
    cells: dict[tuple[str, ...], list[Failure]] = defaultdict(list)
    for failure in record.failures:
        part = part_of_the_survey(failure.instrument)
        cells[failure.test, failure.family, failure.workload, failure.variant, part].append(failure)
    found = [each for failures in cells.values() for each in _of_a_cell(failures, record)]
    _give_shrunk_ones_their_origins_key(found)
    for each in found:
        entry = known.entry_for(each.key, record.known)
        if entry and each.effect != Effect.NONE and each.fault != "machine":
            each.accepted, each.effect = entry, Effect.NONE
    return found


def _give_shrunk_ones_their_origins_key(found: Sequence[Finding]) -> None:
    """It is the same fault, and another run may shrink it to another workload, or not at all."""
    keys: dict[object, str] = {}
    for each in sorted(found, key=lambda each: bool(each.derived)):
        assert each.failure
        first = keys.setdefault((each.test, each.arm, each.failure.signature), each.key)
        if each.derived:
            each.key = first


def breaks(found: Sequence[Finding], record: Record) -> list[Break]:
    """The cells in which the baseline broke, each with the later builds that ran it soundly."""
    listed = []
    for each in found:
        if each.failure and each.fault == "baseline":
            place = each.test, each.workload
            broken = {f.build for f in record.failures if (f.test, f.workload) == place}
            ran = [s.build for s in record.samples if (s.test, s.workload) == place]
            ran += [run.build for run in record.oracles if (run.test, run.scenario) == place]
            sound = [build for build in unique(ran) if build not in broken]
            listed.append(Break(**each.where, message=each.failure.message, mended_by=sound))
    return listed


def _of_a_cell(failures: list[Failure], record: Record) -> Iterator[Finding]:
    by_build: dict[str, list[Failure]] = defaultdict(list)
    for each in failures:
        if each.kind not in NOT_OF_A_BUILD:
            by_build[each.build].append(each)
    if killed := [each for each in failures if each.kind == FailureKind.KILLED]:
        if recurs(killed):
            yield _finding(killed, Side.WORSE, Effect.FAILS, "machine")
        else:
            yield _finding(killed, Side.ONCE, Effect.NONE)
    # Where Valgrind fails, timing takes its place. Nothing can do that for the native pass.
    native = (f for f in failures if f.instrument == "native" or part_of_the_survey(f.instrument))
    unread = [each for each in native if each.kind == FailureKind.INSTRUMENT]
    if recurs(unread):
        yield _finding(unread, Side.WORSE, Effect.UNDECIDED, "machine")
    for build, own in by_build.items():
        if against := record.reference(build):
            yield from _of_a_candidate(own, by_build.get(against, []), against, record)
        elif build == record.baseline:
            later = [each for other, some in by_build.items() if other != build for each in some]
            yield from _of_the_baseline(own, later, record)
        else:
            yield _of_a_lone_build(_beyond_the_accepted(own, record), record)


def _beyond_the_accepted(failures: list[Failure], record: Record) -> list[Failure]:
    """An accepted failure must not stand for another in its cell. If all are accepted, all stay."""
    others = [f for f in failures if not known.entry_for(known.key_of_a_failure(f), record.known)]
    return others or failures


def _of_a_candidate(
    own: list[Failure], theirs: list[Failure], against: str, record: Record
) -> Iterator[Finding]:
    signatures = {each.signature for each in theirs}
    shared = [each for each in own if each.signature in signatures]
    new = [each for each in own if each.signature not in signatures]
    if shared and shared[0].own_sql and shared[0].kind != FailureKind.CRASH:
        yield _finding(shared, Side.SHARED, Effect.FAILS, "workload", against)
    elif steady := _beyond_the_accepted([each for each in shared if each.steady], record):
        yield _finding(steady, Side.WORSE, Effect.UNDECIDED, None, against)
    elif shared:
        effect = Effect.UNDECIDED if shared[0].named and recurs(own + theirs) else Effect.NONE
        yield _finding(shared, Side.SHARED, effect, None, against)
    if not (new := _beyond_the_accepted(new, record)):
        return
    if theirs and _gravity(new) <= _gravity(theirs):
        # One bug can show in several ways. If the two never fail alike, we cannot tell.
        crashes_alone = FailureKind.CRASH in {f.kind for f in new} - {f.kind for f in theirs}
        if crashes_alone or not shared:
            yield _finding(new, Side.WORSE, Effect.UNDECIDED, None, against)
    elif recurs(new):
        yield _finding(new, Side.WORSE, Effect.FAILS, "candidate", against)
    else:
        yield _once(new, record, against)


def _of_the_baseline(own: list[Failure], later: list[Failure], record: Record) -> Iterator[Finding]:
    """What it shares with a later build is told as that build's finding."""
    if {each.signature for each in own} & {each.signature for each in later}:
        return
    if recurs(own):
        yield _finding(own, Side.BETTER, Effect.UNDECIDED, "baseline")
    else:
        yield _once(own, record)


def _of_a_lone_build(own: list[Failure], record: Record) -> Finding:
    if not recurs(own):
        return _once(own, record)
    first = own[0]
    place = first.test, first.workload
    ran_soundly = any((s.test, s.workload) == place and not s.cut for s in record.samples)
    suspected = first.kind == FailureKind.SQL or (first.suspicion and not ran_soundly)
    fault: Fault = "workload" if first.own_sql and suspected else "candidate"
    return _finding(own, Side.WORSE, Effect.FAILS, fault)


def recurs(failures: Sequence[Failure]) -> bool:
    """SQL that a server refuses is refused every time, so it is not tried again."""
    return any(each.attempt > 1 or each.kind == FailureKind.SQL for each in failures)


def _gravity(failures: Sequence[Failure]) -> bool:
    return any(each.kind in _NEVER_GREEN for each in failures)


def lacks_a_second_try(failure: Failure, record: Record) -> bool:
    """Whether the survey ran out of time after it. A gate says so itself."""
    if failure.derived or failure.instrument in ("", "trace"):
        return False
    place = failure.test, failure.workload, failure.build, failure.instrument
    return not any((s.test, s.workload, s.build, s.instrument) == place for s in record.samples)


def _once(failures: list[Failure], record: Record, against: str = "") -> Finding:
    doubt = _gravity(failures) or any(lacks_a_second_try(each, record) for each in failures)
    effect = Effect.UNDECIDED if doubt else Effect.NONE
    return _finding(failures, Side.ONCE, effect, None, against)


def _finding(
    failures: list[Failure],
    side: Side,
    effect: Effect,
    fault: Fault | None = None,
    against: str = "",
) -> Finding:
    shown = min(failures, key=lambda each: (each.kind not in _NEVER_GREEN, each.in_company))
    return Finding(
        **shown.where,
        kind=FindingKind.FAILURE,
        key=known.key_of_a_failure(shown),
        side=side,
        effect=Effect.NONE if shown.expected else effect,
        fault=fault,
        against=against,
        against_workers=shown.workers,
        after=len(failures),
        failure=shown,
        needs_company=side != Side.ONCE and all(each.in_company for each in failures),
        derived=shown.derived,
    )
