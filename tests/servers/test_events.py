"""Events, and a test's own measurement, on real servers."""

import re
import shutil
import subprocess

import pytest

from pytest_parallel_apply.events import scripts

BUILDS = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18"]


def event(name):
    return f"pa/test_event.py::test_event[{name}]"


@pytest.mark.alone  # the worker must have started by the time that its wait event is read
def test_a_late_worker_is_found_and_its_script_runs_without_us(
    run, plant, pytester, pg18, open_folder, as_user
):
    result = run(*BUILDS, event("enable_when_new"), *plant(bad_apply="late"), status=1)
    (found,) = result.record.findings
    assert (found.key, found.after > 0.9) == ("stall:event_time:enable", True)
    assert "of bad showed the apply worker in no wait event" in " ".join(result.text.split())
    script = shutil.copy(pytester.path / "out/attachments/enable_when_new/repro.sh", open_folder)
    told = subprocess.check_output(["sh", script, pg18 / "bin"], text=True, cwd="/", **as_user)
    assert re.search(r"^event_time: \d+ ms$", told, re.MULTILINE)


@pytest.mark.soak
def test_a_slot_that_is_held_back_is_a_wait_without_an_end(run, plant):
    options = [event("checkpoint_when_new"), "--pa-hang-time=3", *plant(bad_decode="hold")]
    said = " ".join(run(*BUILDS, *options, status=1).text.split())
    assert "the release of WAL by checkpoints has not taken effect after 3.0 s on bad" in said


def test_equal_builds_pass_events_of_every_sort(run):
    """The soak has every event in every state, on every release."""
    names = ["refresh_when_busy", "stop_publisher_when_streaming", "promote_when_synchronised"]
    record = run(*BUILDS, *map(event, names), status=0).record
    assert [test.outcome for test in record.tests] == ["passed"] * len(names)


@pytest.mark.soak
@pytest.mark.alone
@pytest.mark.parametrize("release", ["pg15", "pg16", "pg17", "pg18"])
def test_every_event_is_valid(run, release):
    record = run(f"--pa-bin={release}", "-k", "test_event", status=0).record
    assert len({sample.workload for sample in record.samples}) > 180


OWN = """
import time
from pytest_parallel_apply import assert_cost, assert_no_regression

def slow_on_bad(pair):
    pair.execute("CREATE TABLE t (n int); CREATE ROLE left_behind")
    pair.publisher.execute("CREATE PUBLICATION p FOR ALL TABLES")
    pair.subscriber.execute(
        f"CREATE SUBSCRIPTION s CONNECTION $${pair.publisher.conninfo}$$ PUBLICATION p"
    )
    pair.publisher.execute("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'left'")
    with pair.timed():
        time.sleep(0.3 if pair.label == "bad" else 0.02)

def test_slow(pa_measure):
    assert_no_regression(pa_measure(slow_on_bad))

def test_own_error(pa_measure):
    pa_measure(lambda pair: pair.publisher.execute("SELECT nonsense")).measure()

def test_untimed(pa_measure):
    pa_measure(lambda pair: None).measure()
"""


def test_a_tests_own_measurement_is_gated_and_leaves_nothing_behind(run, pytester):
    pytester.makepyfile(OWN)
    result = run(*BUILDS, "--benchmark-json=history.json", status=1)
    (gate,) = result.record.gates
    assert (gate.workload, gate.metric, gate.verdict) == ("slow_on_bad", "event_time", "fail")
    _, own_error, untimed = result.record.tests
    assert ("nonsense" in own_error.message, own_error.fault) == (True, None)
    assert "timed nothing" in untimed.message
    assert "slow_on_bad" in (pytester.path / "history.json").read_text()


@pytest.mark.soak
@pytest.mark.parametrize("name", ["fail_over_when_standby_cut_off", "free_worker_when_full"])
def test_the_scripts_of_stopped_and_refused_processes_run_without_us(
    name, run, pg18, open_folder, as_user, monkeypatch
):
    transcripts = []
    take = scripts.run
    monkeypatch.setattr(
        scripts, "run", lambda *given: transcripts.append(take(*given)) or transcripts[-1]
    )
    run("--pa-bin=pg18", event(name), status=0)
    script = open_folder / "repro.sh"
    script.write_text(scripts.files(scripts.named(name), transcripts[0][1])["repro.sh"])
    told = subprocess.check_output(["sh", script, pg18 / "bin"], text=True, cwd="/", **as_user)
    assert re.search(r"^event_time: \d+ ms$", told, re.MULTILINE)
