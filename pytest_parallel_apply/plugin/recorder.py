"""The side that keeps the record: the files, the closing summary and the exit status."""

import fcntl
import hashlib
import os
import shlex
import shutil
import sys
import tempfile
import time
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pytest

from ..errors import UsageError
from ..judging import status
from ..judging.judge import judge
from ..judging.signtest import RUN_FAIL_BUDGET, Rule, can_fail
from ..measurements import registry
from ..record import Cause, Outcome, Record, Shard, loads
from ..record.merging import absorb
from ..report import caveats, files, reasons, terminal
from ..settings.model import USUAL_ROUNDS
from ..settings.parsing import printable
from . import reading, without_effect
from .fixtures import EXECUTOR, NAMES
from .plan import Plan

OBSERVED = "pa_observed"  # the attribute of a test report; as text, it also crosses xdist
EVERY_TEST = pytest.StashKey[list[str]]()  # of all shards
_CLAIMED = pytest.StashKey[bool]()
# The settings in which shards may differ. The builds are compared by their facts.
_OF_ONE_SHARD = {"seed", "shard", "bin", "publisher", "patch", "cache", "keep", "out", "work_dir"}
_OF_ONE_SHARD |= {"user", "cpus"}
_WRITE_SECONDS = 2
_LISTING_MODES = ("collectonly", "showfixtures", "show_fixtures_per_test", "setuponly", "markers")


def item_fixtures(item: pytest.Item) -> set[str]:
    return set(getattr(item, "fixturenames", ())) & set(NAMES)


def is_ours(item: pytest.Item) -> bool:
    return "_pa_context" in getattr(item, "fixturenames", ())


def is_essential(item: pytest.Item) -> bool:
    return bool(
        item_fixtures(item) & {"pa_drain", "pa_live", "pa_measure", "pa_decode"}
    ) or registry.is_essential(item.nodeid)


def is_gated(item: pytest.Item) -> bool:
    fixtures = item_fixtures(item)
    ungated = {"pa_oracle", "pa_pair", "pa_survey", "pa_event"}
    return is_ours(item) and not (fixtures and fixtures <= ungated)


def _only_lists(config: pytest.Config) -> bool:
    return any(config.getoption(mode, False) for mode in _LISTING_MODES)


def _writes_results(config: pytest.Config) -> bool:
    return not _only_lists(config) and not hasattr(config, "workerinput")


def claim_the_output(config: pytest.Config) -> None:
    """Keep other runs out of `--pa-out` until this one ends, if that folder exists yet."""
    out = reading.output_folder(config)
    if (
        not (_writes_results(config) and out and os.access(out, os.R_OK))
        or _CLAIMED in config.stash
    ):
        return
    folder = os.open(out, os.O_RDONLY)
    config.add_cleanup(partial(os.close, folder))
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise pytest.UsageError(
            f"--pa-out: another run is writing to {out}: wait for it, or give another folder"
        ) from None
    config.stash[_CLAIMED] = True


def set_earlier_results_aside(config: pytest.Config) -> None:
    """After a usage error, what is in `--pa-out` must not pass for this run's verdict."""
    out = reading.output_folder(config)
    if out and _writes_results(config):
        files.set_aside(out)


def observed(report: pytest.TestReport) -> Record | None:
    return loads(getattr(report, OBSERVED)) if hasattr(report, OBSERVED) else None


class Recorder:
    def __init__(self, config: pytest.Config, plan: Plan) -> None:
        settings = plan.settings
        self._config = config
        self._plan = plan
        self._began = time.monotonic()
        self._expected: dict[str, bool] = {}  # whether each test is essential
        self._reported: set[str] = set()
        self._write_error = ""
        self._written = 0.0
        self._id = os.urandom(6).hex()
        self._listing = _only_lists(config)
        self._ran = False
        words = reading.typed_options(
            config, settings.seed, ("out", "perf", "shard"), with_ini=True
        )
        doubtful = tuple(f"{threshold.pattern}=" for threshold in plan.doubtful)
        if not plan.selection.own_tests:  # typed, they would be refused
            words = [word for word in words if not word.partition("=")[2].startswith(doubtful)]
        if keyword := config.getoption("keyword"):
            words += ["-k", keyword]
        if config.args_source == pytest.Config.ArgsSource.ARGS:
            words += config.args
        self._record = Record(
            state="running",
            date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            commands=[printable(shlex.join(["pytest", *words]))],
            against=settings.against,
            profile=settings.profile.name,
            seed=settings.seed,
            allowed_log=list(settings.allow_log),
            strict=settings.strict,
            require_parallel=settings.require_parallel,
            force_streaming=settings.force_streaming,
            builds=[build.facts() for build in plan.builds],
            min_reach=settings.min_reach,
            standby=settings.standby,
            known=list(settings.known),
            is_a_part=settings.shard is not None,
            measure_only=settings.measure_only,
            delay=None if settings.delay is None else 1000 * settings.delay,
        )
        for changes in plan.changes.values():
            absorb(self._record, changes.before_any_run())
        if settings.out and not self._listing:
            try:
                settings.out.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=settings.out).close()
                claim_the_output(config)
            except OSError as error:
                raise UsageError(f"--pa-out: cannot write to {settings.out}: {error}") from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._expected = {test: registry.is_essential(test) for test in ids}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expected = {i.nodeid: is_essential(i) for i in session.items if is_ours(i)}

    def pytest_report_collectionfinish(self, items: list[pytest.Item]) -> list[str]:
        settings, gated = self._plan.settings, sum(map(is_gated, items))
        rounds = settings.rounds or settings.max_rounds or USUAL_ROUNDS
        share = RUN_FAIL_BUDGET / max(1, gated) / (2 if settings.comparing else 1)
        toothless = (
            gated
            and not (settings.calibrate or settings.measure_only)
            and not can_fail(Rule(share, rounds))
        )
        return [f"warning: {caveats.too_few_rounds(rounds)}"] if toothless else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        """Only now are an earlier run's results replaced: a usage error leaves them alone."""
        self._ran = not self._listing
        if shard := self._plan.settings.shard:
            self._record.shards = [Shard(*shard, self._whole(), self._id)]
        if self._ran and self._plan.settings.out:
            self._write()
            files.remove_reports(self._plan.settings.out)

    def _whole(self) -> str:
        """A checksum of the tests of all shards, and of the options that can change a verdict."""
        settings = self._plan.settings
        shared = {name: each for name, each in vars(settings).items() if name not in _OF_ONE_SHARD}
        builds = [(build.label, build.subscriber.checksum) for build in self._plan.builds]
        tests = self._config.stash.get(EVERY_TEST, [])
        return hashlib.sha256(ascii((sorted(tests), shared, builds)).encode()).hexdigest()[:16]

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
        return lines + caveats.build_warnings(self._record)

    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, Any] | None:
        found = observed(report) if report.skipped else None
        if found and found.tests and found.tests[0].outcome == "inconclusive":
            return "inconclusive", "?", ("INCONCLUSIVE", {"yellow": True})
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._reported.add(report.nodeid)
        if found := observed(report):
            absorb(self._record, found)
        elif report.failed:  # outside our fixtures, or an xdist worker died
            self._record.tests.append(Outcome(report.nodeid, "error", report.longreprtext[-2000:]))
        elif report.skipped and report.nodeid in self._expected:  # before our fixtures
            self._record.tests.append(Outcome(report.nodeid, "skipped", report.longreprtext))
        elif report.when == "call" and report.nodeid in self._expected:
            self._record.tests.append(Outcome(report.nodeid, "skipped", "it used no build"))
        else:
            return
        # A record with a survey takes long to write, and its tests are answered by the hundred.
        if (
            report.failed
            or time.monotonic() - self._written > _WRITE_SECONDS
            or report.duration > 0.1
        ):
            self._write()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._record.tests.append(Outcome(report.nodeid, "error", report.longreprtext[-2000:]))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        codes = pytest.ExitCode
        if not self._ran:
            if exitstatus != codes.OK:
                set_earlier_results_aside(self._config)
            return
        record = self._record
        executor: Any = self._config.pluginmanager.get_plugin(EXECUTOR)
        for part in executor.unfinished(getattr(session, "items", [])):
            absorb(record, part)
        ended = exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED)
        record.state = "finished" if ended else "interrupted"
        record.tests += [
            Outcome(test, "not run", reasons.STOPPED, essential=essential, cause=Cause.STOPPED)
            for test, essential in self._expected.items()
            if test not in self._reported
        ]
        record.planned = list(self._expected)
        without_effect.note(record, self._plan, self._config)
        self._record = record = judge(record)
        if exitstatus == codes.TESTS_FAILED and status.exit_status(record) != status.FAILED:
            record.tests.append(Outcome("pytest", "error", "it failed a test for its own reasons"))
            self._record = record = judge(record)
        self._write(reports=True)
        if ended:
            session.exitstatus = status.FAILED if self._write_error else status.exit_status(record)

    def _write(self, reports: bool = False) -> None:
        self._record.wall_seconds = round(time.monotonic() - self._began, 3)
        self._record.runs = {self._id: self._record.wall_seconds}
        if out := self._plan.settings.out:
            try:
                files.write_record(self._record, out)
                if reports:
                    files.write_reports(self._record, out)
                self._write_error, self._written = "", time.monotonic()
            except OSError as error:
                self._write_error = f"cannot write to {out}: {error.strerror}; what it held is kept"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._ran:
            return
        settings = self._plan.settings
        terminalreporter.section("parallel apply")
        width = max(72, shutil.get_terminal_size((100, 24)).columns)
        summary = terminal.render(self._record, width, settings.explain or settings.perf)
        # pytest would escape the line ends too.
        encoding = sys.stdout.encoding or "utf-8"
        terminalreporter.write(summary.encode(encoding, "backslashreplace").decode(encoding))
        if not self._record.tests and settings.shard:
            terminalreporter.line("this shard has no tests: there are more shards than workloads")
        elif not self._record.tests:
            terminalreporter.line(
                "no selected test uses the fixtures; --pa-suite adds the built-in ones"
            )
        if self._write_error:
            terminalreporter.line(self._write_error, red=True)
        elif settings.out:
            terminalreporter.line(f"reports: {settings.out}{os.sep}")
