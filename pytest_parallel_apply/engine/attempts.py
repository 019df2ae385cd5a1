"""The failures of builds in one cell, and whether a build is to try it again."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from ..errors import Diagnosis, Error, FailureKind, Hang, QueryError
from ..judging.failures import NOT_OF_A_BUILD, recurs
from ..postgres.log import normalised
from ..record import Cause, Cell, Failure, Finding, Gate, Side
from ..record.findings import Derived
from ..replication.pool import Pool
from ..settings.parsing import printable

MOST_TRIES = 4  # after one failure; a race that strikes every second time then rarely hides
# Before one build is blamed, the others must get through so often. A bug that both have, and that
# strikes every second time, then blames one of them once in 250 runs. Each try needs new servers:
# a bug that reads stray memory strikes always or never under one postmaster.
FEWEST_SOUND_TRIES = 7
# A race that strikes less often blames one of them up to once in 25 runs. So they get more tries
# where a race that all have is likely, which brings that down to once in 150.
_TRIES_AGAINST_A_COMMON_RACE = 20


def sound_tries(pool: Pool) -> int:
    """Two builds that apply every transaction in parallel are likely to share races."""
    parallel = [build for build in pool.builds if pool.abilities.get(build.label) == "all"]
    return _TRIES_AGAINST_A_COMMON_RACE if len(parallel) > 1 else FEWEST_SOUND_TRIES


class Unsupported(Exception):
    """The test cannot be run on these builds, so it is skipped."""


class Attempts:
    """`named`: the user asked for this workload. `own_sql`: the user wrote it."""

    def __init__(self, cell: Cell, named: bool, own_sql: bool, derived: Derived = "") -> None:
        self._cell, self._named, self._own_sql, self._derived = cell, named, own_sql, derived
        self.failures: list[Failure] = []
        self._errors: dict[int, Error] = {}  # by the id of their failure

    def add(self, error: Error, instrument: str = "", in_company: bool = False) -> Failure:
        build, found = error.build or "", diagnosed(error, self._own_sql)

        def is_alike(other: Failure) -> bool:
            if found.kind in NOT_OF_A_BUILD:
                return (other.kind, other.instrument) == (found.kind, instrument)
            # One bug can show in several ways, but two accidents in two passes are not one bug.
            related = other.signature == found.signature or other.instrument == instrument
            return related and other.kind not in NOT_OF_A_BUILD

        failure = Failure(
            **self._cell.moved_to(build).where,
            kind=found.kind,
            node=found.node,
            signature=printable(found.signature),
            summary=printable(found.summary),
            message=printable(str(error)),
            attempt=1 + sum(each.build == build and is_alike(each) for each in self.failures),
            instrument=instrument,
            in_company=in_company,
            named=self._named,
            own_sql=self._own_sql,
            suspicion=printable(error.suspicion),
            derived=self._derived,
        )
        self.failures.append(failure)
        self._errors[id(failure)] = error
        return failure

    def of(self, build: str) -> list[Failure]:
        return [f for f in self.failures if f.build == build and f.kind not in NOT_OF_A_BUILD]

    @property
    def broken(self) -> set[str]:
        """The builds that need not try again."""
        own = (each for each in self.failures if each.kind not in NOT_OF_A_BUILD)
        return {each.build for each in own if recurs([each])}

    def needs_another_try(
        self, labels: Sequence[str], tries: int, enough: int, elsewhere: Iterable[Failure] = ()
    ) -> bool:
        """After `tries` runs of each of `labels` that is not broken.

        A build is blamed once the others have got through `enough` times. They need more if they
        have failed alike `elsewhere`, in other workloads.
        """
        broken = self.broken
        if broken.issuperset(labels) or not any(map(self.of, labels)):
            return False
        signatures = {each.signature for label in broken for each in self.of(label)}
        once = {
            each.signature for label in labels if label not in broken for each in self.of(label)
        }
        if not broken or once & signatures:  # an accident of another kind says nothing of theirs
            return tries < MOST_TRIES
        is_common = any(f.signature in signatures and f.build not in broken for f in elsewhere)
        return tries < (_TRIES_AGAINST_A_COMMON_RACE if is_common else enough)

    @property
    def files(self) -> Mapping[str, str]:
        """Those of the last failure that came with any."""
        return next((each.files for each in reversed(self._errors.values()) if each.files), {})

    def error_of(self, finding: Finding) -> Error:
        """The exception behind a finding that the judge made of these failures."""
        return self._errors[id(finding.failure)]


def diagnosed(error: Error, own_sql: bool) -> Diagnosis:
    """The servers' logs say best what happened, unless the error is the cause of what they say."""
    kind = error.kind if own_sql or error.kind != FailureKind.SQL else FailureKind.ERROR
    logged = error.diagnosis
    if logged and (logged.kind != FailureKind.ERROR or kind in (logged.kind, FailureKind.HANG)):
        return logged
    first = str(error).partition("\n")[0].rstrip(":")
    if isinstance(error, Hang) and error.lock:
        return Diagnosis(kind, "", f"hang on Lock/{error.lock}", first)
    if kind != FailureKind.ERROR:
        return Diagnosis(kind, "", kind.replace("_", " "), first)
    words = error.cause if isinstance(error, QueryError) else first.replace(f"{error.build}'s ", "")
    return Diagnosis(kind, "", normalised(words.partition("\n")[0]), first)


def first_failing(findings: Sequence[Finding]) -> Finding | None:
    """The one that a test must raise."""
    return next((each for each in findings if each.fails), None)


def blocked(gate: Gate, label: str, findings: Sequence[Finding]) -> Gate:
    """`gate`, which could not be measured to its end because the build `label` broke."""
    obstacle, detail = Cause.BUILD_BROKE, label
    for each in findings:
        if not each.failure or label not in (each.build, each.against):
            continue
        if each.fault == "workload":
            obstacle, detail = Cause.WORKLOAD_BROKE, gate.workload
        elif each.fault == "baseline" and label != gate.build:
            obstacle, detail = Cause.BASELINE_BROKE, each.failure.message
        elif each.side == Side.SHARED and each.build == gate.build:
            # What its rounds showed before that still counts.
            return replace(gate, obstacle=Cause.BOTH_BROKE, detail=each.failure.summary)
    return replace(
        gate, obstacle=obstacle, detail=detail, blocked=True, whole=[], sliced=[], unable=False
    )
