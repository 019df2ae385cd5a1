"""The survey with workers, with large transactions and in a long run, against planted defects."""

import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_parallel_apply.judging import growth
from pytest_parallel_apply.postgres.build import Build
from pytest_parallel_apply.workloads import catalog
from pytest_parallel_apply.workloads.composed import covering

BUILDS = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18"]


def worse(result):
    return {each.key: each for each in result.record.findings if each.side == "worse"}


def said(result):
    return " ".join(result.text.split())


@pytest.mark.usefixtures("no_valgrind")
def test_a_leak_and_a_warning_in_a_parallel_worker_alone(run, plant):
    options = ["--pa-survey=only", "--pa-workloads=insert+streamed"]
    result = run(*BUILDS, *options, *plant(bad_worker="slab warning"), status=1)
    assert set(worse(result)) == {
        "leak:apply_leak:planted slab",
        "message:log_messages:planted: N things were left open",
    }
    leak = worse(result)["leak:apply_leak:planted slab"]
    assert (leak.in_workers, round(leak.after)) == (True, 32)


@pytest.mark.usefixtures("no_valgrind")
def test_a_leader_that_gives_up_does_not_keep_later_workloads_from_the_workers(
    run, plant, monkeypatch
):
    monkeypatch.setattr("pytest_parallel_apply.survey.bench._MOST_LANES", 1)  # so one stream
    options = ["--pa-survey=only", "--pa-workloads=insert+streamed,update+streamed"]
    result = run("--pa-bin=bad=pg18", *options, *plant(bad_apply="suspend"), status=0)
    first, second = (s for s in result.record.samples if s.workers and s.unconfirmed)
    assert "parallel apply suspended: planted" in [each.text for each in first.messages]
    assert second.worker_share > 0.1


@pytest.mark.soak
@pytest.mark.usefixtures("no_valgrind")
def test_a_crash_in_a_parallel_worker_is_shrunk_and_its_files_show_it(
    run, plant, library, pg18, pytester, open_folder, as_user
):
    options = ["--pa-survey=only", "--pa-workloads=update+streamed+toast"]
    result = run(*BUILDS, *options, *plant(bad_worker="crash"), status=1)
    assert "bad crashes in insert+streamed with 4 workers, and good does not" in said(result)
    (pytester.path / "out/attachments/insert-streamed").replace(pytester.path / "files")
    subprocess.run(["cp", "-r", pytester.path / "files", open_folder], check=True)
    settings = [f"sub.shared_preload_libraries={library}", "sub.plant.worker=crash"]
    command = ["sh", open_folder / "files/repro.sh", pg18 / "bin", "transactions=30", *settings]
    for workers, status in (("workers=0", 0), ("workers=4", 1)):
        done = subprocess.run(
            [*command, workers], capture_output=True, text=True, cwd="/", **as_user
        )
        assert (done.returncode, "signal 11" in done.stdout) == (status, bool(status))


@pytest.mark.soak
@pytest.mark.usefixtures("no_valgrind")
def test_a_row_that_only_a_parallel_worker_loses(run, planted, pytester):
    files = pytester.path / "planted"
    (files / "add.pgbench").write_text("INSERT INTO t (n) SELECT generate_series(1, 1000);")
    (files / "workload.toml").write_text('[publisher_settings]\nlogical_decoding_work_mem = "64kB"')
    result = run(
        *BUILDS, planted, "--pa-survey=only", "--pa-set=bad:plant.defect=worker_drop", status=1
    )
    (found,) = (each for each in worse(result).values() if each.fails)
    assert (found.failure.kind, found.workers) == ("wrong_rows", 4)


@pytest.mark.soak
@pytest.mark.usefixtures("no_valgrind")
def test_a_slab_a_descriptor_and_a_rare_sleep_in_serial_apply(run, plant):
    options = ["--pa-survey=only", "--pa-workloads=hot10"]
    result = run(*BUILDS, *options, *plant(bad_apply="slab descriptor rarely"), status=1)
    found = worse(result)
    assert found["leak:apply_leak:planted slab"].after == pytest.approx(32, abs=1)
    assert found["leak:apply_leak:(file descriptors)"].after == pytest.approx(0.1, abs=0.01)
    length, apart = found["sleep:asleep"].stalls
    assert length >= 40
    assert apart <= 1000


@pytest.mark.soak
@pytest.mark.usefixtures("no_valgrind")
def test_a_leak_in_the_launcher(run, plant):
    test = "pa/test_survey.py::test_survey[life_cycle]"
    result = run(*BUILDS, test, *plant(bad_apply="descriptor"), status=1)
    assert set(worse(result)) == {"leak:launcher_leak:(file descriptors)"}


@pytest.mark.soak
@pytest.mark.alone
@pytest.mark.parametrize("counting", ["counted", "no_valgrind", "unlike"])
def test_a_cost_that_grows_with_the_square_of_the_rows(run, plant, request, monkeypatch, counting):
    """In a default comparison that has only this composed workload."""
    if counting == "no_valgrind":
        request.getfixturevalue(counting)
    if counting == "unlike":  # the planted library loads into only one release
        monkeypatch.setattr(Build, "is_unlike", lambda *_: "they are from different compilers")
    name = "update+user_types+after_trigger+binary"
    monkeypatch.setattr(covering, "default_set", lambda _: [catalog.parse(name)])
    others = ["event.py", "oracle.py", "tablesync.py", "drain.py"]
    options = [f"--deselect=pa/test_{each}" for each in others]
    monkeypatch.setattr(
        catalog, "select", lambda word, _: [] if word == "all" else [catalog.parse("hot10")]
    )
    result = run(*BUILDS, *options, *plant(bad_apply="square"), status=1)
    found = worse(result)["cpu:apply_cpu"]
    assert found.workload == "insert+rows3000+after_trigger+binary"
    assert [each.parameter for each in growth.of(found, result.record)] == ["rows"]


@pytest.mark.soak
def test_a_cost_in_the_publishers_writers_and_more_wal(run, plant):
    tests = [f"pa/test_survey.py::test_survey[{name}]" for name in ("writers", "hot10")]
    found = worse(run(*BUILDS, *tests, *plant(bad_write="work wal"), status=1))
    assert found["instructions:write_instructions:at_end"].fails
    assert found["trade:publisher_wal_bytes"].size > 2


@pytest.mark.usefixtures("no_valgrind")
@pytest.mark.soak
def test_a_leak_in_walsenders_that_read_a_standby(run, plant):
    test = "pa/test_survey.py::test_survey[from_a_standby]"
    found = worse(run(*BUILDS, test, *plant(bad_decode="slab"), status=1))
    assert set(found) == {"leak:decode_leak:planted slab"}


@pytest.mark.soak
@pytest.mark.usefixtures("no_valgrind")
def test_a_crash_in_the_life_cycle_comes_with_its_steps(
    run, plant, pytester, pg18, open_folder, as_user
):
    """The script has no planted defect, so it gets through the steps that crashed."""
    test = "pa/test_survey.py::test_survey[life_cycle]"
    run(*BUILDS, test, *plant(bad_apply="crash"), status=1)
    script = shutil.copy(pytester.path / "out/attachments/life_cycle/repro.sh", open_folder)
    assert "CREATE SUBSCRIPTION tour" in Path(script).read_text()
    subprocess.run(["sh", script, pg18 / "bin"], check=True, cwd="/", **as_user)
