"""The survey. Its defects are planted by a small library that the servers preload."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from pytest_parallel_apply.cli import main
from pytest_parallel_apply.judging.differences import of_record
from pytest_parallel_apply.judging.grouping import by_cause
from pytest_parallel_apply.reach import comparing
from pytest_parallel_apply.record import Cause
from pytest_parallel_apply.replication.link import Link
from pytest_parallel_apply.settings.model import PROFILES

BUILDS = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18"]
ONLY = ["--pa-survey=only", "--pa-workloads=hot10"]


def found(record):
    """CPU times are left out: they only point at what to time, and any defect may move them."""
    groups = by_cause(of_record(record))
    return {(g[0].side, g[0].metric, g[0].name) for g in groups if g[0].kind != "cpu"}


def said(result):
    return " ".join(result.text.split())


@pytest.mark.usefixtures("no_valgrind")
def test_leaks_and_warnings_are_found_natively_and_a_cache_is_not(run, plant):
    defects = plant(bad_apply="context cache warning", bad_decode="context cache")
    result = run(*BUILDS, *ONLY, "--pa-workloads=indep", *defects, status=1)
    assert found(result.record) == {
        ("worse", "apply_leak", "planted leak"),
        ("worse", "decode_leak", "planted leak"),
        ("worse", "log_messages", "planted: N things were left open"),
    }
    summary = said(result).partition("= parallel apply =")[2].partition("short test summary")[0]
    assert len(re.findall(r'walsender leaks 16\.\d bytes .{30,40} "planted leak"', summary)) == 1
    assert summary.count('logs "WARNING: planted: ') == 1
    assert "Instructions were not counted, so speed was not compared" in summary
    assert main(["judge", "--bisect", "out"]) == 1


@pytest.mark.usefixtures("no_valgrind")
def test_a_second_walsender_that_has_sent_nothing_does_not_break_the_survey(run, monkeypatch):
    """A leader that restarts after an error has one, while its first is still held."""
    create, starting = Link.create, []

    def beside_another_walsender(link, *args, **kwargs):
        starting.append(link.sender.connect_for_replication("postgres"))
        create(link, *args, **kwargs)

    monkeypatch.setattr(Link, "create", beside_another_walsender)
    result = run(*BUILDS, *ONLY, status=5)  # without Valgrind, speed is not compared
    assert starting
    assert {sample.build for sample in result.record.samples} == {"good", "bad"}
    assert not result.record.failures


def test_malloc_system_calls_and_work_are_found_by_counting(run, plant):
    defects = plant(bad_apply="malloc syscalls", bad_decode="malloc work")
    result = run(*BUILDS, *ONLY, *defects, status=1)
    assert found(result.record) == {
        ("worse", "apply_leak", "(malloc)"),
        ("worse", "decode_leak", "(malloc)"),
        ("worse", "apply_syscalls", ""),
        ("worse", "decode_instructions", ""),
    }
    verdicts = {gate.metric: gate.verdict for gate in result.record.gates}
    assert verdicts == {"apply_instructions": "pass", "decode_instructions": "fail"}
    assert all(f"most of the difference is in {f}" in said(result) for f in ("getppid", "at_end"))


@pytest.mark.usefixtures("no_valgrind")
def test_a_sleep_is_shown_and_what_the_patch_mends_is_good_news(run, plant):
    defects = plant(good_decode="context warning", bad_apply="sleep")
    result = run(*BUILDS, *ONLY, *defects, status=5)
    assert found(result.record) == {
        ("worse", "asleep", ""),
        ("better", "decode_leak", "planted leak"),
        ("better", "log_messages", "planted: N things were left open"),
    }
    assert said(result).count("Good news: ") == 2


@pytest.mark.usefixtures("no_valgrind")
@pytest.mark.soak
def test_a_workload_that_breaks_a_build_costs_the_others_nothing(run, folder, monkeypatch):
    """One breaks inside a shared stream, a folder breaks every build, and one is too new."""
    crash = """DO $$ BEGIN IF current_setting('plant.crash', true) = 'on' THEN
        ALTER TABLE items ADD CHECK (id < 205); END IF; END $$"""
    shape = "pytest_parallel_apply.workloads.builtin.compositions.Truncate.subscriber"
    monkeypatch.setattr(shape, lambda self: crash)
    workloads = ["--pa-workloads=truncate,indep,generated", folder(add_pgbench="SELECT 1;")]
    builds = ["--pa-bin=good=pg17", "--pa-bin=bad=pg18", "--pa-set=bad:plant.crash=on"]
    record = run(*builds, *ONLY, *workloads, status=1).record
    faults = {test.test.partition("[")[2]: test.fault for test in record.tests if test.fault}
    assert faults == {"truncate10]": "candidate", "planted]": "workload"}
    assert [test.outcome for test in record.tests].count("passed") == 3
    assert "differ in their major version" in record.uncounted


@pytest.mark.usefixtures("no_valgrind")
def test_a_crash_that_every_build_has_fails_neither(run, plant):
    result = run(*BUILDS, *ONLY, *plant(good_apply="crash", bad_apply="crash"), status=5)
    assert "Both good and bad crash in hot10, so they could not be compared" in said(result)


@pytest.mark.soak
def test_a_crash_only_under_callgrind_is_the_builds(run, plant):
    result = run(*BUILDS, *ONLY, *plant(bad_apply="counted"), status=1)
    assert "bad crashes in hot10, and good does not" in said(result)
    assert {each.instrument for each in result.record.failures} == {"apply"}
    assert main(["judge", "--bisect", "out"]) == 1


@pytest.mark.usefixtures("no_valgrind")
def test_signal_9_is_tried_again_and_then_the_machines_fault(run, plant):
    result = run(*BUILDS, *ONLY, *plant(bad_apply="killed"), status=1)
    assert [each.attempt for each in result.record.failures] == [1, 2]
    assert "the machine is at fault" in said(result)
    assert main(["judge", "--bisect", "out"]) == 125


@pytest.mark.soak
def test_a_changed_setting_is_counted_though_the_cache_is_warm(run, plant, monkeypatch, tmp_path):
    monkeypatch.setattr("pytest_parallel_apply.survey.count_cache.folder", lambda: tmp_path)
    run(*BUILDS, *ONLY, *plant(), status=0)
    record = run(*BUILDS, *ONLY, *plant(bad_decode="work"), status=1).record
    assert {sample.build for sample in record.samples if sample.reused} == {"good"}
    assert found(record) == {("worse", "decode_instructions", "")}


@pytest.mark.usefixtures("no_valgrind")
@pytest.mark.soak
def test_the_surveys_kept_clusters_are_where_it_says(run, open_folder):
    options = ["--pa-bin=pg18", *ONLY, f"--pa-work-dir={open_folder}", "--pa-keep"]
    notes = run(*options, status=0).record.notes
    (kept,) = open_folder.iterdir()
    assert [note for note in notes if "kept" in note] == [f"the clusters are kept in {kept}"]


def test_a_timed_run_reads_the_log_and_a_message_can_be_allowed(run, plant):
    options = ["--pa-workloads=hot10", "--pa-workers=0", "--pa-rounds=1", "--pa-transactions=80"]
    result = run(*BUILDS, *options, *plant(bad_apply="warning"), status=1)
    assert 'bad logs "WARNING: planted: 10 things were left open"' in said(result)
    assert main(["judge", "out", r"--allow-log=\d+ things"]) == 5


@pytest.mark.soak
def test_a_build_that_valgrind_cannot_run_is_timed(run, open_folder, monkeypatch):
    (open_folder / "valgrind").write_text("#!/bin/sh\necho 'valgrind: unhandled instruction'\n")
    (open_folder / "valgrind").chmod(0o755)
    monkeypatch.setenv("PATH", str(open_folder))
    options = ["--pa-workloads=hot10", "--pa-workers=0", "--pa-rounds=1", "--pa-transactions=8"]
    result = run(*BUILDS, "--pa-survey=on", *options, status=5)
    assert "so speed rests on CPU time and on timing: Valgrind cannot run good" in said(result)
    assert [gate.family for gate in result.record.gates] == ["drain"]


@pytest.mark.soak
def test_a_users_class_and_its_peak_of_memory(run, pytester):
    """17.2 mends the blocks that an open transaction kept alive in 17.0."""
    pytester.makepyfile("""
        from pytest_parallel_apply import Workload

        class Beside(Workload):
            rows_per_transaction = 100

            def schema(self):
                return "CREATE TABLE t (pad text)"

            def commit(self, publisher, transactions):
                large = "INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 100)"
                with publisher.connect() as slow:
                    slow.execute("BEGIN")
                    for _ in range(transactions):
                        publisher.execute(large)
                        slow.execute("INSERT INTO t VALUES ('')")
                    slow.execute("COMMIT")

        def test_it(pa_survey):
            pa_survey(Beside())
    """)
    record = run("--pa-bin=pg17.2", "--pa-bin=pg17.0", status=1).record
    assert ("worse", "decode_memory", "") in found(record)


@pytest.mark.soak
@pytest.mark.alone
def test_a_whole_comparison_times_only_what_the_counts_point_at(run, monkeypatch):
    monkeypatch.setitem(vars(PROFILES["quick"]), "workloads", ("hot10",))
    options = [
        "--pa-workers=0",
        "--pa-tolerance=truncate*=50%",
        "--pa-rounds=1",
        "--deselect=pa/test_o",
    ]
    record = run(*BUILDS, *options, "--deselect=pa/test_table", status=5).record
    assert {gate.workload for gate in record.gates if gate.family == "drain"} == {
        "hot10",
        "truncate10",
    }
    assert sum(test.cause == Cause.CLEARED for test in record.tests) == 32
    assert not [key for key in found(record) if key[0] != "shared"]


@pytest.mark.alone
def test_ctrl_c_under_callgrind_leaves_nothing_behind(pytester, pg18, leftovers):
    process = subprocess.Popen([sys.executable, "-m", "pytest", *BUILDS, *ONLY])

    def counting():
        try:
            children = psutil.Process(process.pid).children(recursive=True)
            return [child for child in children if child.name().startswith("callgrind")]
        except psutil.Error:
            return []

    try:
        deadline = time.monotonic() + 60
        while len(seen := counting()) < 4:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 2
    finally:
        process.kill()
    assert all(not each.is_running() or each.status() == "zombie" for each in seen)
    assert not leftovers()


@pytest.mark.parametrize(
    "options",
    [ONLY, pytest.param(["--pa-workloads=hot10", "--pa-workers=0"], marks=pytest.mark.alone)],
)
@pytest.mark.soak
def test_which_of_a_librarys_changed_functions_ran(run, library, monkeypatch, options):
    """The baseline has none of its code, and with no defect `keep` is never called."""
    programs = {"good": {"other": Path(library)}, "bad": {"plant": Path(library)}}
    monkeypatch.setattr(comparing, "_programs", lambda build: programs[build.label])
    loaded = f"--pa-set=shared_preload_libraries={library}"
    result = run(*BUILDS, *options, loaded, "--pa-min-reach=100%", status=5)
    ran = {place.function: place.workloads for place in result.record.reach["bad"]}
    assert (ran["at_end"], ran["keep"]) == (["hot10"], [])
    assert main(["judge", "out", "--min-reach=10%"]) == 0
