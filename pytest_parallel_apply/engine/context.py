"""What one test measures with, and where its observations gather."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ..errors import BuildChanged, CheckFailed, Error, FailureKind, Fault, UsageError, WorkloadError
from ..judging.policy import Policy
from ..judging.timing_needs import Need
from ..measurements.base import Setup, Trial
from ..record import Cause, Finding, Record, Side
from ..record.merging import absorb
from ..replication.pool import Pool
from ..settings.model import MAX_SUBSCRIPTIONS, Settings
from ..settings.parsing import assignment, bounded
from ..workloads.options import as_text
from .attempts import Attempts
from .budget import ErrorBudget, TimeBudget


def policy_of(settings: Settings) -> Policy:
    return Policy(
        settings.min_speedup,
        settings.tolerance,
        settings.min_gain,
        settings.max_cost,
        settings.against,
        settings.strict,
        settings.require_parallel,
    )


@dataclass
class Context:
    pool: Pool
    test: str
    time_budget: TimeBudget
    error_budget: ErrorBudget
    rerun: str
    built_in: bool
    earlier: Record  # of the tests before, so that a message gives the reports' figures
    may_expect_failure: bool = True
    named: bool = True  # whether the user asked for this very test
    need: Need = field(default_factory=Need)  # of timing, as far as a survey has told
    spared: Cause | None = None  # why it was not timed at length after all
    twin: str = ""  # the same test on the baseline, if it runs once for each build
    unmeasured: str = ""  # why there was nothing to measure
    trials: list[Trial] = field(default_factory=list)
    parts: list[Callable[[], Record]] = field(default_factory=list)

    @property
    def policy(self) -> Policy:
        return policy_of(self.pool.settings)

    def setup(
        self,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
        arguments: Mapping[str, object] | None = None,
        subscriptions: int | None = None,
    ) -> Setup:
        """The run's builds with a test's own settings and options, and a name for that variant."""
        texts = [
            [f"{name}={value}" for name, value in as_text(given or {}).items()]
            for given in (settings, subscription)
        ]
        parsed = [[assignment(text) for text in group] for group in texts]
        builds = [build.amended(*parsed) for build in self.pool.builds]
        if subscriptions is not None:
            count = bounded(subscriptions, 1, MAX_SUBSCRIPTIONS, "subscriptions")
            builds = [replace(build, subscriptions=count) for build in builds]
        arguments = {**(arguments or {}), "subscriptions": subscriptions}
        own = [f"{name}={value}" for name, value in arguments.items() if value is not None]
        variant = " ".join(own + texts[0] + texts[1])
        return Setup(self.pool, self.test, builds, variant, self.pool.settings.standby)

    def observed(self) -> Record:
        """All that this test has measured so far."""
        total = Record(machines=[self.pool.machine], builds=self.pool.facts())
        total.against, total.allowed_log = self.policy.against, [*self.pool.settings.allow_log]
        total.known = list(self.pool.settings.known)
        for part in self.parts:
            absorb(total, part())
        return total

    def blame(self, error: Error, fault: Fault | None = None) -> Error:
        """Have `error` say whose it is."""
        if isinstance(error, UsageError | BuildChanged) or error.blamed:
            return error
        if not fault and FailureKind.KILLED in (
            error.kind,
            error.diagnosis and error.diagnosis.kind,
        ):
            fault = "machine"
        builds = self.pool.builds
        suspected = isinstance(error, WorkloadError) or error.suspicion
        if not (fault := fault or error.fault) and (suspected or self._broke_the_baseline(error)):
            fault = "workload"
        elif not fault and error.build:
            fault = (
                "baseline" if len(builds) > 1 and error.build == builds[0].label else "candidate"
            )
        if fault:
            role = fault if len(builds) > 1 else "build"
            who = (
                f"the {role} {error.build}"
                if fault in ("baseline", "candidate")
                else f"the {fault}"
            )
            cause = f"{error.suspicion}; " if error.suspicion and fault == "workload" else ""
            error.reword(f"{who} is at fault: {cause}{error}")
            error.fault, error.blamed = fault, True
        return error

    def check_failed(self, lines: Iterable[str]) -> CheckFailed:
        """What a test raises for its findings, with the command that shows them again."""
        return CheckFailed("\n".join([*lines, f"  rerun: {self.rerun}"]))

    def error_for(self, finding: Finding, attempts: Attempts) -> Error:
        """What a test raises for a failure that the judge has put down to somebody."""
        error = attempts.error_of(finding)
        if finding.side == Side.SHARED and error.kind != FailureKind.SQL and not error.blamed:
            error.reword(f"it breaks every build; on {error.build}: {error}")
        if finding.needs_company and not error.blamed:
            error.reword(f"only beside other workloads: {error}")
        return self.blame(error, finding.fault)

    def _broke_the_baseline(self, error: Error) -> bool:
        """Whether this test, which runs once for each build, has already broken the first."""
        broken = (each for each in self.earlier.tests if each.fault)
        return bool(error.build) and any(each.test == self.twin for each in broken)

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            with self.pool.guard():
                yield
        except Error as error:
            raise self.blame(error) from None
