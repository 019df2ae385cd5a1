"""The side that runs tests: it owns the servers, and sends a test's findings out on its report."""

import os
import shlex
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from msgspec.json import encode
from msgspec.structs import replace

from ..errors import CheckFailed, Error, InvalidDrain
from ..judging import answers, status
from ..judging.differences import Difference
from ..postgres import machine
from ..record import EVIDENCE, Cause, Outcome, Record, State, dumps, unique
from ..record.merging import absorb
from ..replication.pool import Pool
from ..report import differences, exports, reasons, wording
from ..report.reasons import NO_TIME, NOT_ENGAGED
from ..session.budget import ErrorBudget, TimeBudget
from ..session.context import Context
from ..settings.parsing import printable
from . import benchmark, reading, remote
from .collection import BuiltInModule
from .plan import Plan
from .progress import Progress
from .recorder import FINDINGS, is_essential, is_gated, is_ours, item_fixtures
from .signals import Signals
from .surveying import Surveying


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
        self._budget = TimeBudget(plan.settings.time_budget)
        self._gated_tests = 1
        self._earlier = Record(against=plan.settings.against)
        self.surveying = Surveying(plan, self._say)
        config.add_cleanup(self._pool.close)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        ours = [item for item in session.items if is_ours(item)]
        self._gated_tests = max(1, sum(map(is_gated, ours)))
        shares = getattr(self._config, "workerinput", {}).get("workercount", 1)
        self._budget.untried = -(-len(ours) // shares)
        self._progress.total = len(ours)
        self.surveying.collected(session.items)

    def _say(self, text: str) -> None:
        self._signals.check()
        self._progress.show(text)

    @contextmanager
    def context(self, request: pytest.FixtureRequest) -> Iterator[Context]:
        """The machine is ours for the whole test, since its set-up would disturb others too."""
        item = request.node
        built_in = isinstance(item.parent, BuiltInModule)
        errors = ErrorBudget(self._gated_tests, asserts_once=built_in)
        context = Context(
            self._pool,
            item.nodeid,
            self._budget,
            errors,
            self._rerun(item),
            built_in,
            self._earlier,
            may_expect_failure=not built_in or bool(item.get_closest_marker("xfail")),
        )
        running = item.stash[_RUNNING] = _Running(context)
        self._budget.untried = max(0, self._budget.untried - 1)
        with ExitStack() as stack:
            # A survey times nothing. Only beside other workers of this run does it take a turn.
            if item_fixtures(item) != {"pa_survey"} or hasattr(self._config, "workerinput"):
                with self._budget.paused():
                    stack.enter_context(machine.turn(self._progress.waiting))
            began = time.monotonic()
            if self._budget.left <= 0 and not self.surveying.has_measured(item):
                running.had_time = False
                if self._plan.settings.strict:
                    raise CheckFailed(f"not run: {NO_TIME}")
                pytest.skip(f"not run: {NO_TIME}")
            context.cleared = self.surveying.spares(item, context)
            add_entries = benchmark.adapter(request)
            yield context
            add_entries(running.sent or Record())
        self._budget.note_cost(time.monotonic() - began)

    def _rerun(self, item: pytest.Item) -> str:
        options = reading.typed_options(
            self._config,
            self._plan.settings.seed,
            ("out", "perf", "suite", "survey", "time_budget", "min_reach"),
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
            yield
        except CheckFailed:
            self._follow(item)
            raise
        finally:
            if running := item.stash.get(_RUNNING, None):
                running.in_call = False
        self._follow(item)
        if not running or running.subtest_failed:
            return
        record = running.context.findings()
        record.measure_only = self._plan.settings.measure_only
        record.require_parallel = self._plan.settings.require_parallel
        if idle := answers.failed_arms(record):
            error = InvalidDrain(
                f"{', '.join(f'{s.title} on {s.build}' for s in idle)}: {NOT_ENGAGED} "
                "(--pa-require-parallel)"
            )
            error.fault = "candidate"
            raise error
        if running.context.cleared:
            pytest.skip(reasons.CLEARED)
        unconfirmed = self._check_differences(running.context, record)
        found: list[tuple[str, str]] = [("inconclusive", text) for text in unconfirmed]
        found += [(gate.verdict, wording.statement(gate, record)) for gate in record.gates]
        found += [
            # One that failed and raised nothing is the baseline's.
            (
                run.verdict.replace("fail", "inconclusive"),
                f"{run.scenario} on {run.build}: {reasons.of_oracle(run)}",
            )
            for run in record.oracles
        ]
        if not any(gate.blocked for gate in record.gates):
            found += [("inconclusive", f"{b.build} broke: {b.message}") for b in record.breaks]
        measured = record.samples or record.attributions or "pa_pair" in item_fixtures(item)
        if not found and not measured:
            why = "nothing was measured: a result measures only when it is asserted on"
            pytest.skip(running.context.unmeasured or why)
        if undecided := [text for verdict, text in found if verdict == "inconclusive"]:
            running.undecided = True
            pytest.skip(f"inconclusive: {'; '.join(undecided)}")
        if found and all(verdict == "skipped" for verdict, _ in found):
            pytest.skip("; ".join(unique(text for _, text in found)))

    def _follow(self, item: pytest.Item) -> None:
        if running := item.stash.get(_RUNNING, None):
            self.surveying.follow(running.context)

    def _check_differences(self, context: Context, record: Record) -> list[str]:
        """Raise for a leak, a log message or a peak. Returns those that were not confirmed."""
        own = {each.build for each in record.samples} | {run.build for run in record.oracles}
        absent = {record.reference(build) or build for build in own} - own
        elsewhere = [sample for sample in self._earlier.samples if sample.build in absent]
        if absent - {sample.build for sample in elsewhere}:
            return []  # another worker has its reference, so only the whole record can tell
        record = replace(record, samples=[*elsewhere, *record.samples])
        told: dict[bool, list[str]] = {True: [], False: []}
        subjects = (answer.subject for answer in answers.of_differences(record))
        every = [d for d in subjects if isinstance(d, Difference) and d.cell.test == context.test]
        for found in every:
            if found.is_shrunk or not any(d.is_shrunk and d.topic == found.topic for d in every):
                told[found.confirmed].append(differences.sentence([found], record))
        if told[True]:
            raise CheckFailed("\n".join([*told[True], f"  rerun: {context.rerun}"]))
        return [f"not confirmed on its own: {text}" for text in told[False]]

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
        if call.excinfo and isinstance(error, Error) and report.failed:
            shown: Any = call.excinfo.getrepr(style="value", chain=False)
            shown.reprcrash.message = str(error)  # for the short summary, without the class
            if not isinstance(error, CheckFailed):  # which has the command in its message
                shown.addsection("rerun", self._rerun(item))
            report.longrepr = shown
        if running.in_call:
            running.subtest_failed |= report.failed
            failures = [_outcome(report, error)] if report.failed else []
            setattr(report, FINDINGS, dumps(Record(tests=failures)).decode())
        elif call.when == "call" or not report.passed:
            outcome = _outcome(report, error, running.undecided)
            if not running.had_time:
                outcome = Outcome(item.nodeid, "not run", NO_TIME, cause=Cause.NO_TIME)
            elif running.context.cleared and report.skipped:
                outcome.cause = Cause.CLEARED
            outcome.essential, outcome.expected = is_essential(item), hasattr(report, "wasxfail")
            record = self._harvest(running, outcome)
            setattr(report, FINDINGS, dumps(record).decode())
            item.user_properties += [p for gate in record.gates for p in exports.properties(gate)]
        if call.when == "teardown":
            del item.stash[_RUNNING]
        return report

    def _harvest(self, running: _Running, outcome: Outcome) -> Record:
        record = running.context.findings()
        running.context.parts.clear()
        counts = {key: len({encode(each) for each in getattr(record, key)}) for key in EVIDENCE}
        record.tests = [replace(outcome, brought={key: n for key, n in counts.items() if n})]
        if outcome.outcome not in ("failed", "error") and not running.subtest_failed:
            # The test was marked xfail, or caught the failure itself.
            strict = self._plan.settings.strict
            record.gates = [replace(g, expected=status.fails(g, strict)) for g in record.gates]
            judged = replace(record, strict=strict)
            record.oracles = [
                replace(run, expected=answers.of_oracle(run, judged).state == State.REFUTED)
                for run in record.oracles
            ]
        if self._plan.settings.keep:
            folders = filter(Path.exists, [self._pool.workspace.root, *self.surveying.folders])
            record.notes += [f"the clusters are kept in {folder}" for folder in folders]
        running.sent = running.sent or record
        absorb(self._earlier, record)
        return record

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._pool.close()
        remote.send_output(self._config, self._plan.settings)

    def unfinished(self, items: list[pytest.Item]) -> list[Record]:
        """What a test that was interrupted had found by then."""
        return [item.stash[_RUNNING].context.findings() for item in items if _RUNNING in item.stash]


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
