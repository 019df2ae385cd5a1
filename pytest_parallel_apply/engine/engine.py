"""The engine: one pool of servers, one queue of jobs, and the time that they all share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from ..events.scripts import Script
from ..judging.timing_needs import Need
from ..measurements.base import Setup
from ..measurements.drain import DrainTrial
from ..postgres import machine
from ..reach.changes import Changes
from ..record import Record
from ..replication.pool import Pool
from ..survey.more_readers import MoreReaders
from ..workloads.base import Workload
from ..workloads.composed.workload import Composed
from .answering import Answers
from .budget import ErrorBudget, TimeBudget
from .context import Context
from .events import SECONDS_EACH, Events
from .following import Follower, Trace
from .jobs import LAST_BEFORE_THE_VERDICT, Jobs, Stage
from .observations import Subject
from .result import Result
from .survey import Survey


class Engine:
    """It knows nothing of pytest. A test asks for what it needs, and reads the result."""

    def __init__(
        self, pool: Pool, changes: Mapping[str, Changes], on_wait: Callable[[], None]
    ) -> None:
        self.pool = pool
        self.time_budget = TimeBudget(pool.settings.time_budget)
        self.jobs = Jobs()
        self.follower = Follower(pool, changes)
        self.earlier = Record(against=pool.settings.against)  # what the tests so far have observed
        self.gated_tests = 1  # they share the chance of a false failure
        self._on_wait = on_wait
        self._has_the_turn = False

    def context(self, test: str, rerun: str, built_in: bool) -> Context:
        errors = ErrorBudget(self.gated_tests, asserts_once=built_in)
        return Context(self.pool, test, self.time_budget, errors, rerun, built_in, self.earlier)

    def has_time(self) -> bool:
        return self.time_budget.left > 0

    @contextmanager
    def turn(self, alone: bool) -> Iterator[None]:
        """Wait for other runs on this machine. That time is not taken from the budget."""
        with ExitStack() as stack:
            if not self._has_the_turn:
                with self.time_budget.paused():
                    stack.enter_context(machine.turn(self._on_wait, alone))
                self._has_the_turn = True
                stack.callback(setattr, self, "_has_the_turn", False)
            yield

    def survey(self, setup: Setup, subjects: Sequence[Subject], with_timing: bool) -> Answers:
        """Queue a survey. `with_timing`: it times the composed workloads that it points at."""
        survey = Survey(
            self.pool,
            setup.builds,
            subjects,
            self.follower,
            self._add,
            self.has_time,
            self._time if with_timing else None,
            setup.variant,
        )
        self._follow_later()
        return Answers(survey)

    def events(self, tests: Mapping[Script, tuple[str, bool]]) -> Events:
        """Queue these scripts, each with its test and whether the user named that."""
        share = max((each.share_that_waits for each in self.follower.changes.values()), default=0)
        seeks_gains = share > 0 or self.pool.settings.profile.name != "quick"
        events = Events(self.pool, tests, self.has_time, seeks_gains)
        early = share > 1 / 2  # a patch to many other functions is about more than that
        seconds = SECONDS_EACH * len(tests) * len(self.pool.builds)
        self._add(Stage.EARLY_EVENTS if early else Stage.EVENTS, events.run, seconds)
        return events

    def follow(self, trace: Trace) -> None:
        self.follower.add(trace)
        self._follow_later()

    def _follow_later(self) -> None:
        if self.follower.changes and not self.jobs.has(Stage.FOLLOW):
            self._add(Stage.FOLLOW, partial(self.follower.follow, self.has_time), 0)

    def _add(self, stage: Stage, work: Callable[[], None], seconds: float) -> None:
        def job() -> None:
            with self.turn(alone=stage == Stage.TIME), self.time_budget.uncharged():
                work()

        self.jobs.add(stage, job, seconds)

    def _time(self, workload: Workload, test: str, need: Need) -> Record:
        context = self.context(test, "", built_in=True)
        context.need, context.named, context.may_expect_failure = need, False, False
        setup = context.setup()
        if isinstance(workload, MoreReaders):
            setup = context.setup(subscriptions=workload.subscriptions)
            setup = setup.with_a_standby() if workload.from_a_standby else setup
            workload = Composed(f"update+tables{workload.subscriptions}")
        result = Result(context, DrainTrial(setup, workload, 0))
        if self.has_time() or need.suspected:  # a gate that has had no time says so
            result._decide(result._configured())
        return context.observed()

    def reach_the_verdict(self) -> None:
        self.jobs.run_until(LAST_BEFORE_THE_VERDICT)

    @property
    def has_a_verdict(self) -> bool:
        return not self.jobs.any_until(LAST_BEFORE_THE_VERDICT)

    def finish(self) -> None:
        """Do what is left, which only explains."""
        self.jobs.run_until(max(Stage))
