"""The side that keeps the record: the files, the closing summary and the exit status."""

import os
import shlex
import shutil
import tempfile
import time
from datetime import UTC, datetime
from typing import Any

import pytest

from .. import verdicts
from ..errors import UsageError
from ..record import Outcome, Record, loads
from ..report import files, terminal, wording
from . import reading
from .fixtures import EXECUTOR, NAMES
from .plan import Plan

FINDINGS = "pa_findings"  # the attribute of a test report; as text, it also crosses xdist
_LISTING_MODES = ("collectonly", "showfixtures", "show_fixtures_per_test", "setuponly", "markers")


def item_fixtures(item: pytest.Item) -> set[str]:
    return set(getattr(item, "fixturenames", ())) & set(NAMES)


def is_ours(item: pytest.Item) -> bool:
    return bool(item_fixtures(item))


def findings(report: pytest.TestReport) -> Record | None:
    return loads(getattr(report, FINDINGS)) if hasattr(report, FINDINGS) else None


class Recorder:
    def __init__(self, config: pytest.Config, plan: Plan) -> None:
        settings = plan.settings
        self._config = config
        self._plan = plan
        self._began = time.monotonic()
        self._expected: list[str] = []
        self._reported: set[str] = set()
        self._write_error = ""
        self._listing = any(config.getoption(mode, False) for mode in _LISTING_MODES)
        self._ran = False
        words = reading.typed_options(config, settings.seed, ("out", "perf"), with_ini=True)
        doubtful = tuple(f"{threshold.pattern}=" for threshold in plan.doubtful)
        if not plan.selection.own_tests:  # typed, they would be refused
            words = [word for word in words if not word.partition("=")[2].startswith(doubtful)]
        words += ["-k", config.getoption("keyword")] * bool(config.getoption("keyword"))
        words += config.args * (config.args_source == pytest.Config.ArgsSource.ARGS)
        self._record = Record(
            state="running",
            date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            commands=[shlex.join(["pytest", *words])],
            profile=settings.profile.name,
            seed=settings.seed,
            strict=settings.strict,
            require_parallel=settings.require_parallel,
            force_streaming=settings.force_streaming,
            builds=[build.facts() for build in plan.builds],
        )
        if settings.out and not self._listing:
            try:
                settings.out.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=settings.out).close()
            except OSError as error:
                raise UsageError(f"--pa-out: cannot write to {settings.out}: {error}") from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["pa_seed"] = self._plan.settings.seed

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._expected = list(ids)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expected = [item.nodeid for item in session.items if is_ours(item)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        """Only now are an earlier run's results replaced: a usage error leaves them alone."""
        self._ran = not self._listing
        if self._ran and self._plan.settings.out:
            self._write()
            files.remove_reports(self._plan.settings.out)

    def pytest_report_header(self) -> list[str]:
        plan = self._plan
        lines = [
            f"build {b.label}: PostgreSQL {b.subscriber.version} in {b.subscriber.bindir}"
            for b in plan.builds
        ]
        lines.append(
            f"parallel-apply: profile {plan.settings.profile.name}, seed {plan.settings.seed}, "
            f"clusters in {plan.place}"
        )
        return lines + wording.build_warnings(self._record)

    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, Any] | None:
        found = findings(report) if report.skipped else None
        if found and found.tests[0].outcome == "inconclusive":
            return "inconclusive", "?", ("INCONCLUSIVE", {"yellow": True})
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._reported.add(report.nodeid)
        if found := findings(report):
            self._record.absorb(found)
        elif report.failed:  # outside our fixtures, or an xdist worker died
            self._record.tests.append(Outcome(report.nodeid, "error", report.longreprtext[-2000:]))
        else:
            return
        self._write()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._record.tests.append(Outcome(report.nodeid, "error", report.longreprtext[-2000:]))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._ran:
            return
        record, codes = self._record, pytest.ExitCode
        executor: Any = self._config.pluginmanager.get_plugin(EXECUTOR)
        for partial in executor.unfinished(getattr(session, "items", [])):
            record.absorb(partial)
        ended = exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED)
        record.state = "finished" if ended else "interrupted"
        left = [test for test in self._expected if test not in self._reported]
        record.tests += [Outcome(test, "not run", "the run was stopped") for test in left]
        record.notes += [
            f"the threshold pattern {threshold.pattern!r} matched no cell of this run"
            for threshold in self._plan.doubtful
            if not any(threshold.matches(gate.id) for gate in record.gates)
        ]
        if self._config.getoption("pa_workloads") and not self._plan.selection.modules:
            record.notes.append(
                "--pa-workloads had no effect: it is for the built-in tests, which --pa-suite adds"
            )
        self._write(reports=True)
        if exitstatus == codes.OK and not verdicts.decided(record):
            session.exitstatus = codes.NO_TESTS_COLLECTED
        if exitstatus == codes.OK and self._write_error:
            session.exitstatus = codes.TESTS_FAILED

    def _write(self, reports: bool = False) -> None:
        self._record.wall_seconds = round(time.monotonic() - self._began, 3)
        if out := self._plan.settings.out:
            try:
                files.write_record(self._record, out)
                if reports:
                    files.write_reports(self._record, out)
                self._write_error = ""
            except OSError as error:
                self._write_error = f"cannot write to {out}: {error.strerror}; what it held is kept"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._ran:
            return
        settings = self._plan.settings
        terminalreporter.section("parallel apply")
        width = max(72, shutil.get_terminal_size((100, 24)).columns)
        terminalreporter.write(
            terminal.render(self._record, width, settings.explain or settings.perf)
        )
        if not self._record.tests:
            terminalreporter.line(
                "no selected test uses the fixtures; --pa-suite adds the built-in ones"
            )
        if self._write_error:
            terminalreporter.line(self._write_error, red=True)
        elif settings.out:
            terminalreporter.line(f"reports: {settings.out}{os.sep}")
