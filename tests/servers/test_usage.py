"""Options, builds and the choice of tests. No server starts here."""

import json
import os
import re
import shutil
import sys

import pytest

from pytest_parallel_apply.postgres import machine

OWN_TEST = "def test_mine(pa_drain): pass"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root changes user")


@pytest.fixture
def refused(pytester, pg18):
    def refused(*args):
        result = pytester.runpytest_inprocess("-p", "no:benchmark", *args)
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        return str(result.stderr)

    return refused


@pytest.fixture
def collected(run):
    def collected(*args):
        lines = run("--pa-bin=pg18", "--collect-only", "-q", *args, status=0).stdout.lines
        return [line for line in lines if "::" in line]

    return collected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--pa-workers=-1", "--pa-workers=-1: the value must be a whole number from 0 to 256"),
        ("--pa-workers=257", "from 0 to 256"),
        ("--pa-workloads=hot0", "hot0: H must be"),
        ("--pa-workloads=/no/such", "workload folder /no/such"),
        ("--pa-profile=quik", "did you mean quick?"),
        ("--pa-min-speedup=indpK*-w4=1", "no cell could match the pattern 'indpK*-w4'"),
        ("--pa-min-speedup=nosuch-w4=1", "no cell could match"),
        ("--pa-min-speedup=hot10-w04=1", "no cell could match"),
        ("--pa-set=shared_bufers=1GB", "did you mean shared_buffers?"),
        ("--pa-set=work_mem=lots", 'invalid value for parameter "work_mem": "lots"'),
        ("--pa-set=pg81:work_mem=1MB", "no build has the label 'pg81'; did you mean pg18?"),
        ("--pa-set=listen_addresses=*", "only on private sockets"),
        ("--pa-set=max_logical_replication_workers=2", "too low for 4 workers"),
        ("--pa-set=subscriber.work_mem=1MB", "did you mean sub.work_mem?"),
        ("--pa-set=pg18.work_mem=1MB", "did you mean pg18:work_mem?"),
        ("--pa-set=log_min_messages=fatal", "would hide warnings or errors"),
        ("--pa-set=log_min_messages=error", "would hide warnings or errors"),
        ("--pa-set=log_error_verbosity=verbose", "log_error_verbosity cannot be set"),
        ("--pa-set=pub.synchronous_standby_names=*", "use --pa-live"),
        ("--pa-max-cost=apply_cpu=5%", "add a second --pa-bin"),
        ("--pa-max-cost=aply_cpu=5%", "did you mean apply_cpu?"),
        ("--pa-bin=b=pg18 --pa-max-cost=lag=5%", "only with --pa-live"),
        ("--pa-survey=yes", "'yes' is not one of on, only, off"),
        ("--pa-survey=only --pa-live", "cannot go with --pa-live"),
        ("--pa-allow-log=(open", "not a regular expression"),
        ("--pa-bin=b=pg18 --pa-survey=off --pa-max-cost=apply_leak=0%", "only with --pa-survey=on"),
        ("--pa-live-rate=500", "add --pa-live"),
        ("--pa-workloads=nothing*", "no built-in workload matches"),
        ("--pa-subscription=streamin=on", "did you mean streaming?"),
        ("--pa-subscription=binary=maybe", "'maybe' is not one of"),
        ("--pa-bin=pg18", "two builds have the label 'pg18'"),
        ("--pa-bin=pg12", "15 or later is needed"),
        ("--pa-bin=/no/such/bin", "/no/such/bin does not exist"),
        ("--pa-user=no-such-user", "there is no user"),
        ("--pa-cpus=8000", "CPU 8000 is not one of"),
        ("--pa-perf", "needs --pa-out"),
        ("--pa-out=/dev/null/x", "--pa-out: cannot write"),
        ("--pa-work-dir /tmp", "write --pa-work-dir=/tmp"),
        ("--pa-durable --pa-work-dir=/dev/shm", "--pa-durable needs a disk"),
        (
            "--pa-workloads=tpcb10000 --pa-work-dir=/dev/shm",
            "GB for its clusters, but /dev/shm has",
        ),
        (f"--pa-workloads={','.join(f'hot{h}' for h in range(1, 1100))}", "the limit is 2,000"),
        ("pa/test_drain.py::test_drain[hot10-w3]", "is not in the grid"),
        ("pa/test_drian.py", "is not in the grid"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_options(refused, options, words):
    assert words in refused("--pa-bin=pg18", *options.split())


def test_too_little_memory_is_refused_with_the_size(refused, monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 100 << 20)
    assert "MB of memory and 100 MB is free" in refused("--pa-bin=pg18")


@pytest.mark.parametrize("key", ["pa_min_speedups", "pa-min-speedup", "PA_MIN_SPEEDUP"])
def test_a_misspelt_ini_key_is_refused(refused, pytester, key):
    pytester.makeini(f"[pytest]\n{key} = 2")
    assert f"{key}; did you mean pa_min_speedup?" in refused("--pa-bin=pg18")


def test_configuration_that_nothing_would_read_is_refused(refused, pytester):
    pytester.makepyprojecttoml("[tool.pytest-parallel-apply]\nmin_speedup = 2")
    assert "nothing reads [tool.pytest-parallel-apply]" in refused("--pa-bin=pg18")
    pytester.makepyprojecttoml("[tool.pytest.ini_options]\npa_floor = 0.9")
    assert "unknown key pa_floor" in refused("--pa-bin=pg18")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("clents = 2", "workload.toml: clents: unknown key"),
        ("[publisher_settings]\nwork_mem = 'lots'", 'publisher_settings: .*"work_mem"'),
        ("[subscription]\nbinry = true", "subscription: .*did you mean binary"),
    ],
)
def test_a_mistake_in_workload_toml_is_a_usage_error(refused, folder, text, words):
    assert re.search(words, refused("--pa-bin=pg18", folder(workload_toml=text)))


def test_without_valgrind_the_error_says_how_to_get_it(refused, monkeypatch, open_folder, pg18):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setenv("PYTEST_PARALLEL_APPLY_CACHE", str(open_folder))
    monkeypatch.setitem(sys.modules, "rattler", None)
    assert "apt install valgrind" in refused(f"--pa-bin={pg18}", "--pa-instructions")


def test_a_comparison_has_the_catalog_and_a_lone_build_has_not(collected):
    def cells(*options):
        return {line.partition("[")[2][:-1] for line in collected(*options)}

    quick = cells("--pa-bin=b=pg18")
    assert {"hot10-w4", "subxacts4000-w0"} < quick
    assert "subxacts4000-w4" in cells("--pa-bin=b=pg18", "--pa-profile=ci") - quick
    assert "subxacts4000-w4" in cells("--pa-workloads=all") - cells()
    assert "subxacts600" in quick - cells("--pa-bin=b=pg18", "--pa-survey=off") - cells()
    assert "subxacts600" not in cells("--pa-bin=b=pg18", "-k", "subxacts")
    assert "hot10" in cells("pa", "--pa-survey=only") & cells("pa/test_drain.py", "--pa-survey=on")
    assert cells("--pa-survey=only", "--pa-workloads=subxacts") == {"subxacts4000"}
    assert cells("--pa-workloads=TOAST*", "--pa-workers=2") == {
        "toast_changed32-w2",
        "toast_unchanged32-w2",
    }
    assert collected("--pa-live", "--pa-workloads=hot10", "--pa-workers=4") == [
        "pa/test_live.py::test_lag[hot10-w4]",
        "pa/test_live.py::test_sync_commit[hot10-w4]",
    ]


def test_a_usage_error_leaves_earlier_results_alone(refused, pytester):
    results = pytester.makefile(".json", results="earlier")
    assert "not in the grid" in refused("--pa-bin=pg18", "--pa-out=.", "pa/test_drain.py::nothing")
    assert results.read_text() == "earlier"


def test_a_test_that_measures_nothing_is_not_green(run, pytester):
    pytester.makepyfile("def test_it(pa_drain): pa_drain('hot10')")
    assert "nothing was measured" in run("--pa-bin=pg18", "-rs", status=5).text


@pytest.mark.parametrize("option", ["--pa-workloads=indep", "--pa-copy", "--pa-live"])
def test_an_option_of_the_built_in_tests_is_refused_where_others_replace_them(
    run, pytester, option
):
    pytester.makepyfile(**{"below/test_mine": "def test_it(pa_drain): pass"})
    assert "those of below/test_mine.py take their" in run("--pa-bin=pg18", option, status=4).text


def test_a_second_run_with_the_same_folder_is_refused(run, pytester):
    pytester.makepyfile("""
        import pathlib, subprocess, sys

        def test_first(pa_drain):
            pa_drain("hot10", 0).measure(1)

        def test_second():
            before = pathlib.Path("out/results.json").read_bytes()
            command = [sys.executable, "-m", "pytest", "--pa-bin=pg18", "--pa-out=out", "-kfirst"]
            done = subprocess.run(command, capture_output=True, text=True)
            assert (done.returncode, "another run is writing" in done.stderr) == (4, True)
            assert pathlib.Path("out/results.json").read_bytes() == before
    """)
    run("--pa-bin=pg18", "--pa-transactions=8", status=0)


def test_an_install_in_mid_run_stops_it(run, pytester, pg18, open_folder):
    install = open_folder / "install"
    shutil.copytree(pg18, install, symlinks=True, ignore=shutil.ignore_patterns("include", "doc"))
    pytester.makepyfile(f"""
        import shutil, os

        def test_it(pa_drain):
            pa_drain("hot10", 0).measure(1)
            program = "{install}/bin/postgres"
            os.replace(shutil.copy(program, program + ".new"), program)
            pa_drain("indep", 0).measure(1)
    """)
    result = run(f"--pa-bin={install}", "--pa-transactions=8", status=2)
    assert "has changed since the run began" in result.text
    assert "indep" not in {sample.workload for sample in result.record.samples}


def test_a_build_after_a_space_is_refused(refused, pg18):
    assert f"write --pa-bin={pg18}" in refused("--pa-bin", str(pg18))


@pytest.mark.parametrize(
    ("programs", "words"),
    [
        (["psql", "pgbench"], "client programs only"),
        (["postgres", "initdb", "psql"], "has no pgbench"),
        (["postgres", "initdb", "psql", "pgbench"], "has PostgreSQL 12.9; 15 or later"),
    ],
)
def test_bad_installs(refused, open_folder, programs, words):
    for name in programs:
        (open_folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) 12.9'\n")
        (open_folder / name).chmod(0o755)
    assert words in refused(f"--pa-bin={open_folder}")


@as_root
def test_a_build_that_the_servers_user_cannot_reach(refused, open_folder, pg18):
    shutil.copytree(pg18 / "bin", open_folder / "closed/inst/bin", symlinks=True)
    (open_folder / "closed").chmod(0o700)
    assert f"chmod o+x {open_folder}/closed" in refused(f"--pa-bin={open_folder}/closed/inst")


def test_without_a_build_the_plugin_is_inert(pytester):
    pytester.makepyfile("""
        import sys
        from pytest_parallel_apply import Hot, Indep, assert_cost, assert_speedup

        def test_skips(pa_drain, pa_live, pa_pair, pa_oracle, pa_tablesync):
            assert False

        def test_imports():
            assert not {"psycopg", "testing.postgresql", "jinja2"} & set(sys.modules)
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1, skipped=1)


def test_the_suite_runs_beside_tests_that_are_not_about_it(collected, pytester):
    pytester.makepyfile(test_other="import a_module_that_is_missing  # pa_drain")
    pytester.makepyfile(**{"clone/pytest_parallel_apply/x": "", "clone/examples/test_x": OWN_TEST})
    ids = collected()
    assert len(ids) == 28
    assert {
        "pa/test_drain.py::test_drain[hot10-w4]",
        "pa/test_tablesync.py::test_tablesync[busy1000-w4]",
        "pa/test_oracle.py::test_oracle[fk]",
    } < set(ids)


def test_own_tests_replace_the_suite_unless_it_is_asked_for(collected, pytester):
    pytester.makepyfile(test_own=OWN_TEST)
    assert collected() == ["test_own.py::test_mine"]
    assert len(collected("--pa-suite")) == 29
    wanted = "pa/test_drain.py::test_drain[indep-w2]"
    assert collected(wanted) == [wanted]


def test_last_failed(collected, pytester):
    wanted = ["test_own.py::test_mine", "pa/test_drain.py::test_drain[indep-w2]"]
    pytester.makepyfile(test_own=OWN_TEST)
    cache = pytester.path / ".pytest_cache/v/cache/lastfailed"
    cache.parent.mkdir(parents=True)
    cache.write_text(json.dumps(dict.fromkeys(wanted, True)))
    assert sorted(collected("--lf", "--pa-suite")) == sorted(wanted)


def test_ini_twins_and_floors_for_cells_left_out(collected, pytester):
    pytester.makepyprojecttoml("""
        [tool.pytest.ini_options]
        pa_workloads = "hot5, indep"
        pa_workers = [2, 6]
        pa_min_speedup = ["0", "indepK1000-w8=1.2", "orders-w4=0.7"]
    """)
    assert len(collected()) == 4
    assert collected("--pa-workloads=tpcb3", "-k", "w6") == [
        "pa/test_drain.py::test_drain[tpcb3-w6]"
    ]


def test_the_profiles_have_the_mails_grids(collected):
    ids = " ".join(collected("--pa-profile=full", "-k", "w40 or tablesync", "--pa-workloads=hot1"))
    assert "hot1-w40" in ids
    assert ids.count("test_tablesync[") == 28
