"""The side that runs tests: it owns the engine, and puts what a test observed on its report."""

import os
import shlex
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pytest
from msgspec.json import encode
from msgspec.structs import replace

from ..engine.attempts import Unsupported
from ..engine.context import Context
from ..engine.engine import Engine
from ..engine.following import Trace
from ..errors import BuildChanged, CheckFailed, Error
from ..judging import answers, failures, known, status
from ..judging.timing_needs import Depth
from ..record import EVIDENCE, Cause, Outcome, Record, State, dumps
from ..record.merging import absorb
from ..replication.pool import Pool
from ..report import exports
from ..report.reasons import NO_TIME
from ..settings.parsing import printable
from . import benchmark, reading, remote
from .collection import BuiltInModule
from .concluding import conclude
from .plan import Plan
from .progress import Progress
from .recorder import OBSERVED, is_essential, is_gated, is_ours, item_fixtures
from .schedule import Schedule, stopping_for_a_new_install
from .signals import Signals


@dataclass
class _Running:
    context: Context
    had_time: bool = True
    in_call: bool = False  # a report that comes meanwhile is a subtest's
    subtest_failed: bool = False
    undecided: bool = False
    sent: Record | None = None


_RUNNING = pytest.StashKey[_Running]()


class Executor:
    def __init__(
        self, config: pytest.Config, plan: Plan, progress: Progress, signals: Signals
    ) -> None:
        self._config = config
        self._plan = plan
        self._progress = progress
        self._signals = signals
        self._pool = Pool(plan.settings, plan.builds, plan.place, self._say)
        self._engine = engine = Engine(self._pool, plan.changes, progress.waiting)
        self._budget = engine.time_budget
        self.schedule = schedule = Schedule(config, plan, engine)
        progress.estimates = lambda: (
            engine.jobs.seconds_done + schedule.seconds_done,
            schedule.seconds_left(),
        )
        config.add_cleanup(self._pool.close)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        ours = [item for item in session.items if is_ours(item)]
        shards = self._plan.settings.shard[1] if self._plan.settings.shard else 1
        self._engine.gated_tests = max(1, sum(map(is_gated, ours))) * shards
        shares = getattr(self._config, "workerinput", {}).get("workercount", 1)
        self._budget.untried = -(-len(ours) // shares)
        self._progress.total = len(ours)

    def _say(self, text: str) -> None:
        self._signals.check()
        self._progress.show(text)

    @contextmanager
    def context(self, request: pytest.FixtureRequest) -> Iterator[Context]:
        """The machine is ours for the whole test, since its set-up would disturb others too."""
        item = request.node
        built_in = isinstance(item.parent, BuiltInModule)
        context = self._engine.context(item.nodeid, self._rerun(item), built_in)
        context.may_expect_failure = not built_in or bool(item.get_closest_marker("xfail"))
        context.named, context.twin = self.schedule.is_named(item), _on_the_baseline(item)
        running = item.stash[_RUNNING] = _Running(context)
        self._budget.untried = max(0, self._budget.untried - 1)
        with ExitStack() as stack:
            stack.enter_context(stopping_for_a_new_install())
            context.need = self.schedule.need_of(item)
            is_answered = self.schedule.is_answered(item) or context.need.depth == Depth.NONE
            only_asks = item_fixtures(item) in ({"pa_survey"}, {"pa_event"})  # jobs take turns
            if not only_asks and not is_answered:
                stack.enter_context(self._engine.turn(alone=True))
            began = time.monotonic()
            if not is_answered and not self._engine.has_time():
                running.had_time = False
                if self._plan.settings.strict:
                    raise CheckFailed(f"not run: {NO_TIME}")
                pytest.skip(f"not run: {NO_TIME}")
            add_entries = benchmark.adapter(request)
            yield context
            for trial in context.trials:
                trial.close()
            add_entries(running.sent or Record())
        if not is_answered:
            self._budget.note_cost(time.monotonic() - began)

    def _rerun(self, item: pytest.Item) -> str:
        options = reading.typed_options(
            self._config,
            self._plan.settings.seed,
            ("out", "perf", "shard", "suite", "survey", "time_budget", "min_reach"),
        )
        built_in = isinstance(item.parent, BuiltInModule)
        path = os.path.relpath(item.path, self._config.invocation_params.dir)
        target = item.nodeid if built_in else f"{path}::{item.nodeid.partition('::')[2]}"
        return shlex.join(["pytest", *options, target])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """A test that raised nothing has passed only if something in it was decided."""
        running = item.stash.get(_RUNNING, None)
        if running:
            running.in_call = True
        try:
            with stopping_for_a_new_install():
                try:
                    yield
                finally:
                    if running:
                        running.in_call = False
                        self._pool.check_installs()
        except Unsupported as reason:
            pytest.skip(str(reason))
        except CheckFailed:
            self._follow(item)
            raise
        self._follow(item)
        running = item.stash.get(_RUNNING, None)
        if not running or running.subtest_failed:
            return
        if undecided := conclude(running.context, "pa_pair" in item_fixtures(item)):
            running.undecided = True
            pytest.skip(f"inconclusive: {'; '.join(undecided)}")

    def _follow(self, item: pytest.Item) -> None:
        """Have the engine see which of the changed code the test has timed."""
        if not (running := item.stash.get(_RUNNING, None)):
            return
        context = running.context
        surveyed = context.built_in and self._plan.selection.survey_spares
        samples = context.observed().samples
        for trial in context.trials:
            own = [sample for sample in samples if sample.workload == trial.name]
            if own and (not surveyed or any(sample.workers_started for sample in own)):
                self._engine.follow(Trace.of(trial, always=not surveyed))
        if hasattr(self._config, "workerinput"):  # which can send nothing after its last test
            self._engine.finish()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        running = item.stash.get(_RUNNING, None)
        if running is None:
            return report
        error = call.excinfo.value if call.excinfo else None
        if hasattr(report, "wasxfail") and _is_a_break(error):
            report.outcome = "failed"  # a mark for a slow cell does not cover wrong rows
            del report.wasxfail
        entry = known.entry_for(f"error:{item.nodeid}", self._plan.settings.known)
        is_known = bool(entry and report.failed and not isinstance(error, CheckFailed))
        if call.excinfo and isinstance(error, Error) and report.failed:
            shown: Any = call.excinfo.getrepr(style="value", chain=False)
            shown.reprcrash.message = str(error)  # for the short summary, without the class
            if not isinstance(error, CheckFailed):  # which has the command in its message
                shown.addsection("rerun", self._rerun(item))
            report.longrepr = shown
        if running.in_call:
            running.subtest_failed |= report.failed
            failures = [_outcome(report, error)] if report.failed else []
            setattr(report, OBSERVED, dumps(Record(tests=failures)).decode())
        elif call.when == "call" or not report.passed:
            outcome = _outcome(report, error, running.undecided)
            if not running.had_time:
                cause = Cause.SUSPECT_LEFT_OUT if running.context.need.suspected else Cause.NO_TIME
                outcome = Outcome(item.nodeid, "not run", NO_TIME, cause=cause)
            elif report.skipped and not running.undecided:
                outcome.cause = running.context.spared
            outcome.essential, outcome.expected = is_essential(item), hasattr(report, "wasxfail")
            record = self._harvest(running, outcome)
            setattr(report, OBSERVED, dumps(record).decode())
            if is_known:
                report.outcome, report.wasxfail = "skipped", f"a known error: {entry}"
            item.user_properties += [p for gate in record.gates for p in exports.properties(gate)]
        if call.when == "teardown":
            del item.stash[_RUNNING]
        return report

    def _harvest(self, running: _Running, outcome: Outcome) -> Record:
        record = running.context.observed()
        running.context.parts.clear()
        absorb(record, self._engine.follower.news())
        counts = {key: len({encode(each) for each in getattr(record, key)}) for key in EVIDENCE}
        record.tests = [replace(outcome, brought={key: n for key, n in counts.items() if n})]
        if outcome.outcome not in ("failed", "error") and not running.subtest_failed:
            # The test was marked xfail, or caught the failure itself.
            strict = self._plan.settings.strict
            record.gates = [replace(g, expected=status.fails(g, strict)) for g in record.gates]
            judged = replace(record, strict=strict)
            caught = {each.workload for each in failures.findings(record) if each.fails}
            record.failures = [replace(f, expected=f.workload in caught) for f in record.failures]
            record.oracles = [
                replace(run, expected=answers.of_oracle(run, judged).state == State.REFUTED)
                for run in record.oracles
            ]
        if self._plan.settings.keep and self._pool.workspace.root.exists():
            record.notes += [f"the clusters are kept in {self._pool.workspace.root}"]
        running.sent = running.sent or record
        absorb(self._engine.earlier, record)
        return record

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._pool.close()
        remote.send_output(self._config, self._plan.settings)

    def unfinished(self, items: list[pytest.Item]) -> list[Record]:
        """What no report has carried: of a test that was interrupted, and of later jobs."""
        try:
            self._pool.check_installs()
        except BuildChanged as error:
            return [Record(notes=[str(error)])]  # none of that can be trusted
        running = (item.stash[_RUNNING] for item in items if _RUNNING in item.stash)
        return [*(each.context.observed() for each in running), *self.schedule.rest()]


def _on_the_baseline(item: pytest.Item) -> str:
    """For a test that runs once for each build, its id on the first, if this is on a later one."""

    def parameters(test: pytest.Item) -> dict[str, int]:
        return {name: id(v) for name, v in getattr(test, "callspec").params.items()}  # noqa: B009

    if not getattr(getattr(item, "callspec", None), "params", {}).get("pa_pair"):
        return ""
    name, wanted = item.nodeid.partition("[")[0], parameters(item) | {"pa_pair": id(0)}
    siblings = (each for each in item.session.items if each.nodeid.startswith(f"{name}["))
    return next((each.nodeid for each in siblings if parameters(each) == wanted), "")


def _is_a_break(error: BaseException | None) -> bool:
    return isinstance(error, Error) and not isinstance(error, CheckFailed)


def _outcome(
    report: pytest.TestReport, error: BaseException | None, undecided: bool = False
) -> Outcome:
    if report.passed:
        return Outcome(report.nodeid, "passed")
    if report.skipped:
        kind: Any = "inconclusive" if undecided else "skipped"
        return Outcome(report.nodeid, kind, printable(str(error)))
    if not isinstance(error, Error):
        message = f"{type(error).__name__}: {error}" if error else report.longreprtext[-2000:]
        return Outcome(report.nodeid, "error", printable(message))
    kind = "failed" if isinstance(error, CheckFailed) else "error"
    return Outcome(report.nodeid, kind, printable(str(error)), error.fault)
