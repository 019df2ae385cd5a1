"""Users' machines: odd installs, paths and environments, and too little room."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from pytest_parallel_apply.cli import main
from pytest_parallel_apply.postgres import install
from pytest_parallel_apply.postgres.build import Build
from pytest_parallel_apply.postgres.runner import Runner
from pytest_parallel_apply.record import load

ONCE = ["--pa-workloads=hot10", "--pa-workers=0", "--pa-rounds=1", "--pa-transactions=80"]


@pytest.mark.soak
def test_every_way_to_name_an_install(run, pytester, open_folder, pg18):
    staged = open_folder / "my build's/tmp_install/usr/local/pgsql"
    shutil.copytree(pg18, staged, symlinks=True, ignore=shutil.ignore_patterns("include", "doc"))
    (pytester.path / "link").symlink_to(pg18)  # pytester's folder is also HOME
    places = [pg18, pg18 / "bin/postgres", "~/link", "link/bin", open_folder / "my build's"]
    pytester.makepyfile("""
        def test_it(pa_pair):
            bindir = pa_pair.subscriber.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'")
            assert ("tmp_install" in bindir) == (pa_pair.label == "4")
            pa_pair.execute("CREATE TABLE t (n int)")
            with pa_pair.backlog():
                pa_pair.publisher.execute("INSERT INTO t VALUES (1)")
            assert pa_pair.drain().transactions == 1
    """)
    builds = [f"--pa-bin={n}={place}" for n, place in enumerate(places)]
    result = run(*builds, status=0)
    result.assert_outcomes(passed=5)
    assert result.text.count(f" in {pg18.resolve()}/bin\n") == 4


@pytest.mark.parametrize(
    "language",
    ["no_such.locale", *(pytest.param(x, marks=pytest.mark.soak) for x in ("de_DE.UTF-8", None))],
)
def test_a_hostile_environment(run, monkeypatch, open_folder, language):
    for name in ("LANG", "LC_ALL", "LANGUAGE"):
        monkeypatch.setenv(name, language) if language else monkeypatch.delenv(name, raising=False)
    for name in (
        "HOST",
        "HOSTADDR",
        "PORT",
        "USER",
        "DATABASE",
        "SERVICE",
        "DATA",
        "SSLMODE",
        "TZ",
    ):
        monkeypatch.setenv(f"PG{name}", str(open_folder / "mine"))
    monkeypatch.setenv("PGOPTIONS", "-c default_transaction_read_only=on")
    work = open_folder / ("a b'c\"d\\e,é" + "x" * 120)
    result = run("--pa-bin=pg18", *ONCE, f"--pa-work-dir={work}", status=5)
    assert result.record.samples[0].transactions == 80
    assert list(open_folder.rglob("*")) == [work]


@pytest.mark.soak
def test_kept_clusters_survive_later_runs(run, open_folder):
    options = ["--pa-bin=pg18", *ONCE, f"--pa-work-dir={open_folder}"]
    assert "the clusters are kept in" in run(*options, "--pa-keep", status=5).text
    run(*options, "--collect-only", status=0)  # removes stale folders
    assert len(list(open_folder.glob("*/node*/data/PG_VERSION"))) == 2


def test_assertions_and_no_optimisation_are_warned_of(run, open_folder, pg18):
    """The real programs, behind scripts that answer two questions as a debug build would."""
    answers = {"postgres": ("-C debug_assertions", "on"), "pg_config": ("--cflags ", "-O0")}
    for name in ("postgres", "pg_config", "initdb", "psql", "pgbench"):
        question, answer = answers.get(name, ("", ""))
        script = (
            f'[ "$1 $2" = "{question}" ] && echo {answer} && exit\nexec "{pg18}/bin/{name}" "$@"'
        )
        (open_folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (open_folder / name).chmod(0o755)
    result = run(f"--pa-bin=debug={open_folder}", *ONCE, status=5)
    text = result.text
    assert result.record.samples[0].transactions == 80  # with no pg_waldump
    assert "warning: debug has assertions enabled" in text
    assert "warning: debug was built without optimisation" in text


@pytest.fixture
def with_tmpfs(pytester, pg18):
    """Run pytest in a mount namespace of its own, with a small tmpfs at some place."""
    probe = ["unshare", "--mount", "mount", "-t", "tmpfs", "none", "/dev/shm"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs the right to mount")

    def with_tmpfs(place, size, *args):
        script = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
        command = [sys.executable, "-m", "pytest", "--pa-bin=pg18", "--pa-out=out", *args]
        return pytester.run("unshare", "--mount", "sh", "-c", script, place, *command)

    return with_tmpfs


@pytest.mark.soak
def test_dockers_64_mb_of_shared_memory(with_tmpfs, pytester):
    options = [
        "--pa-workloads=streamK1000",
        "--pa-workers=8",
        "--pa-rounds=1",
        "--pa-transactions=16",
    ]
    assert with_tmpfs("/dev/shm", "64m", *options).ret == 5
    assert load(pytester.path / "out").gates[0].whole[0].standing == "full"


@pytest.mark.soak
def test_a_disk_that_fills_keeps_the_finished_results(with_tmpfs, pytester, open_folder, folder):
    huge = "ALTER TABLE t ADD pad text; ALTER TABLE t ALTER pad SET STORAGE EXTERNAL;"
    huge += "INSERT INTO t (pad) SELECT repeat('x', 1000000) FROM generate_series(1, 1000);"
    workloads = [ONCE[0], folder("huge", load_sql=huge), "--pa-workloads=indep"]
    result = with_tmpfs(open_folder, "450m", *workloads, *ONCE[1:], f"--pa-work-dir={open_folder}")
    record = load(pytester.path / "out")
    assert result.ret == 1
    assert f"the machine is at fault: the disk of {open_folder} is full" in record.tests[1].message
    assert main(["judge", "--bisect", "out"]) == 125
    assert [sample.workload for sample in record.samples] == ["hot10", "indep"]


@pytest.mark.soak
def test_root_without_the_capabilities_that_docker_withholds(pytester, pg18):
    drop = ["setpriv", "--bounding-set=-sys_nice,-sys_ptrace"]
    if not shutil.which("setpriv") or subprocess.run([*drop, "true"]).returncode:
        pytest.skip("needs the right to drop capabilities")
    builds = ["--pa-bin=a=pg18", "--pa-bin=b=pg18"]
    result = pytester.run(*drop, sys.executable, "-m", "pytest", *builds, *ONCE, "--pa-out=out")
    assert result.ret == 5
    assert load(pytester.path / "out").gates[0].sliced
    assert "could not be pinned" not in str(result.stdout)


def test_a_development_build_is_asked_what_it_has(pg18):
    """As a commit of 18 from before either of these would answer."""
    found = install.find(str(pg18), Runner.create())
    assert "--no-data-checksums" in found.initdb_options
    early = replace(found, settings=found.settings - {"max_active_replication_origins"})
    for each, name in ((found, "max_active_replication_origins"), (early, "max_replication_slots")):
        assert Build("a", "", each, each).limits(4, tables=100)[1][name] > 100


@pytest.mark.soak
def test_a_full_disk_under_the_output_is_named(with_tmpfs, pytester, open_folder):
    result = with_tmpfs(open_folder, "64k", *ONCE, "--pa-instructions", f"--pa-out={open_folder}")
    assert result.ret == 1
    assert f"the disk of {open_folder}/profiles is full" in str(result.stdout)


@pytest.mark.soak
@pytest.mark.usefixtures("with_tmpfs")
def test_an_xdist_worker_that_shares_no_file_with_the_controller(
    run, pytester, open_folder, folder
):
    """It sees an empty folder in place of the project, with its ini file, workload and output."""
    python = open_folder / "python"
    hide = f'mount -t tmpfs none "{pytester.path}" && cd "{open_folder}" && exec "$0" "$@"'
    python.write_text(f"#!/bin/sh\nexec unshare --mount sh -c '{hide}' {sys.executable} \"$@\"\n")
    python.chmod(0o755)
    pytester.makeini("[pytest]\npa_bin = pg18\npa_transactions = 24\npa_instructions = true")
    worker = ["--dist=load", f"--tx=popen//python={python}"]
    result = run(*worker, folder(), *ONCE[1:3], status=5, own_process=True)
    assert [sample.transactions for sample in result.record.samples][:1] == [24]
    assert (pytester.path / "out/logs/pg18-subscriber.log").stat().st_size
    assert len(list(pytester.path.glob("out/profiles/callgrind.out.*"))) == 2
