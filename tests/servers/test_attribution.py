import os
import shutil
import subprocess
import time

import pytest

from pytest_parallel_apply.record import ASLEEP
from pytest_parallel_apply.replication.replay import Replay

SERIAL = ["--pa-workers=0", "--pa-rounds=1"]


@pytest.mark.alone
def test_a_sleep_outside_any_wait_event_is_named_without_any_option(run, planted):
    """The planted leader waits for a child process, which no wait event covers."""
    builds = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18", "--pa-set=bad:plant.defect=silent_sleep"]
    result = run(*builds, planted, "--pa-workers=0", "--pa-transactions=48", status=1)
    leader = result.record.attributions[-1].roles[0]
    assert leader.states[ASLEEP] > 0.5
    assert leader.peak_bytes > 1 << 20
    assert f"leader on bad: {leader.states[ASLEEP]:.0%} {ASLEEP}" in result.text


def test_a_drain_that_ends_before_the_samplers_first_look_is_named(run, pytester, monkeypatch):
    resume = Replay.resume

    def look_away(self):
        resume(self)
        while self.link.applied() <= self.backlog.end:
            time.sleep(0.01)

    monkeypatch.setattr(Replay, "resume", look_away)
    options = ["--pa-workloads=hot10", *SERIAL, "--pa-transactions=8", "--pa-explain"]
    result = run("--pa-bin=pg18", *options, status=5)
    for text in (result.text, (pytester.path / "out/report.html").read_text()):
        assert "hot10-w0 on pg18 is unknown: the drain was too short to sample" in text


@pytest.mark.soak
def test_perf_lists_functions_and_keeps_its_data(run, pytester):
    probe = ["perf", "record", "--event=cpu-clock", f"--pid={os.getpid()}", "true"]
    if not shutil.which("perf") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("perf is missing or not allowed")
    result = run("--pa-bin=pg18", "--pa-workloads=hot10", *SERIAL, "--pa-perf", status=5)
    assert all(role.functions for role in result.record.attributions[0].roles)
    assert (pytester.path / "out/perf/hot10-w0-pg18.data").stat().st_size


@pytest.mark.soak
def test_without_perf_and_procfs_the_rest_is_shown(run, pytester, monkeypatch):
    """As on a system other than Linux, where comparisons also do without slices."""
    monkeypatch.setenv("PATH", os.devnull)
    pytester.makeconftest("""
        from pytest_parallel_apply.postgres import processes
        processes.HAS_PROCFS = False
        processes.state = lambda pid: None
    """)
    builds = ["--pa-bin=a=pg18", "--pa-bin=b=pg18"]
    options = ["--pa-workloads=hot10", *SERIAL, "--pa-perf", "--pa-drain-time=0.4"]
    result = run(*builds, *options, status=5, own_process=True)
    assert {sample.method for sample in result.record.samples} == {"whole"}
    for words in (
        "perf is not installed",
        "without procfs",
        "no wait event",
        "CPU us/txn",
        "context switches/txn",
    ):
        assert words in result.text
