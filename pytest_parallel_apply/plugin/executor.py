"""The side that runs tests: it owns the lab, and sends each test's findings out on its report."""

import os
import shlex
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from ..errors import CheckFailed, Error, InvalidDrain
from ..measure.context import Budget, Context
from ..measure.lab import Lab
from ..postgres import machine
from ..record import Outcome, Record, dumps, unique
from ..report import exports, wording
from ..verdicts import NOT_ENGAGED, unengaged
from . import benchmark, reading
from .collection import BuiltInModule
from .plan import Plan
from .progress import Progress
from .recorder import FINDINGS, is_ours, item_fixtures
from .signals import Signals

_CONTEXT = pytest.StashKey[Context]()
_NO_TIME = "the time budget ran out"


class Executor:
    def __init__(
        self, config: pytest.Config, plan: Plan, progress: Progress, signals: Signals
    ) -> None:
        self._config = config
        self._plan = plan
        self._progress = progress
        self._signals = signals
        self._lab = Lab(plan.settings, plan.builds, plan.place)
        self._budget = Budget(plan.settings.time_budget)
        self._gates = 1
        config.add_cleanup(self._lab.close)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        ours = [item for item in session.items if is_ours(item)]
        gated = [i for i in ours if {"pa_drain", "pa_tablesync"} & item_fixtures(i)]
        settings, builds = self._plan.settings, len(self._plan.builds)
        both_kinds = builds > 1 and (settings.min_speedup or self._plan.selection.own_tests)
        self._gates = max(1, len(gated) * max(1, builds - 1) * (2 if both_kinds else 1))
        shares = getattr(self._config, "workerinput", {}).get("workercount", 1)
        self._budget.untried = -(-len(ours) // shares)
        self._progress.total = len(ours)

    def _say(self, text: str) -> None:
        self._signals.check()
        self._progress.show(text)

    @contextmanager
    def context(self, request: pytest.FixtureRequest) -> Iterator[Context]:
        """The machine is ours for the whole test, since its set-up would disturb others too."""
        item, began = request.node, time.monotonic()
        context = Context(
            self._lab, item.nodeid, self._gates, self._budget, self._say, self._rerun(item)
        )
        context.record.machines = [self._lab.machine]
        item.stash[_CONTEXT] = context
        self._budget.untried = max(0, self._budget.untried - 1)
        with machine.turn(self._progress.waiting):
            if self._budget.left <= 0:
                context.record.tests.append(Outcome(item.nodeid, "not run", _NO_TIME))
                if self._plan.settings.strict:
                    raise CheckFailed(f"not run: {_NO_TIME}")
                pytest.skip(f"not run: {_NO_TIME}")
            add_entries, samples = benchmark.adapter(request), context.record.samples
            yield context
            add_entries(samples)
        self._budget.note_cost(time.monotonic() - began)

    def _rerun(self, item: pytest.Item) -> str:
        options = reading.typed_options(
            self._config, self._plan.settings.seed, ("out", "perf", "suite", "time_budget")
        )
        built_in = isinstance(item.parent, BuiltInModule)
        path = os.path.relpath(item.path, self._config.invocation_params.dir)
        target = item.nodeid if built_in else f"{path}::{item.nodeid.partition('::')[2]}"
        return shlex.join(["pytest", *options, target])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """A test that raised nothing has passed only if something in it was decided."""
        yield
        if _CONTEXT not in item.stash:
            return
        record = item.stash[_CONTEXT].record
        self._require_parallel(record)
        found = [(gate.verdict, wording.statement(gate)) for gate in record.gates]
        found += [(r.verdict, f"{r.scenario} on {r.build}: {r.reason}") for r in record.oracles]
        measured = record.samples or record.attributions or "pa_pair" in item_fixtures(item)
        if not found and not measured:
            pytest.skip("nothing was measured: a result measures only when it is asserted on")
        if undecided := [text for verdict, text in found if verdict == "inconclusive"]:
            pytest.skip(f"inconclusive: {'; '.join(undecided)}")
        if found and all(verdict == "skipped" for verdict, _ in found):
            pytest.skip("; ".join(unique(text for _, text in found)))

    def _require_parallel(self, record: Record) -> None:
        """For the drains that no gate has looked at. As in gates, a baseline is exempt."""
        settings = self._plan.settings
        exempt = self._plan.builds[0].label if settings.comparing else None
        idle = [f"{s.title} on {s.build}" for s in unengaged(record) if s.build != exempt]
        if idle and settings.require_parallel:
            raise InvalidDrain(f"{', '.join(idle)}: {NOT_ENGAGED} (--pa-require-parallel)")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        context = item.stash.get(_CONTEXT, None)
        if context is None:
            return report
        error = call.excinfo.value if call.excinfo else None
        if call.excinfo and isinstance(error, Error) and report.failed:
            shown: Any = call.excinfo.getrepr(style="value", chain=False)
            shown.reprcrash.message = str(error)  # for the short summary, without the class
            report.longrepr = shown
        if call.when == "call" or not report.passed:
            record, context.record = context.record, Record()
            record.tests = record.tests or [_outcome(report, error)]
            record.builds = self._lab.facts()
            if self._plan.settings.keep:
                record.notes.append(f"the clusters are kept in {self._lab.workspace.root}")
            setattr(report, FINDINGS, dumps(record).decode())
            item.user_properties += [p for gate in record.gates for p in exports.properties(gate)]
        if call.when == "teardown":
            del item.stash[_CONTEXT]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._lab.close()

    def unfinished(self, items: list[pytest.Item]) -> list[Record]:
        """What a test that was interrupted had found by then."""
        return [item.stash[_CONTEXT].record for item in items if _CONTEXT in item.stash]


def _outcome(report: pytest.TestReport, error: BaseException | None) -> Outcome:
    if report.passed:
        return Outcome(report.nodeid, "passed")
    if report.skipped:
        undecided = str(error).startswith("inconclusive")
        return Outcome(report.nodeid, "inconclusive" if undecided else "skipped", str(error))
    message = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return Outcome(report.nodeid, "failed" if isinstance(error, CheckFailed) else "error", message)
