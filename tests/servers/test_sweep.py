"""One build against its floors."""

import json
import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from pytest_parallel_apply.cli import main
from pytest_parallel_apply.replication import probe

FORCED = ["--pa-bin=pg18", "--pa-force-streaming", "--pa-workers=8"]


def test_a_good_build_passes_where_it_can_apply_in_parallel(run, pytester):
    result = run(
        *(
            "--pa-bin=pg18",
            "--pa-workloads=HOT10, indepk100,streamK1000,",
            "--pa-workers=8",
        ),
        *(
            "--pa-min-speedup=0.02x",
            "--pa-transactions=16",
            "--benchmark-json=b.json",
            "--junitxml=j.xml",
        ),
        status=0,
    )
    verdicts = {gate.workload: gate.verdict for gate in result.record.gates}
    skipped = dict.fromkeys(["hot10", "indepK100"], "skipped")
    assert verdicts == {**skipped, "streamK1000": "pass"}
    assert "applies only streamed transactions in parallel" in result.text
    assert re.search(r"\(1/3, about \d+ s left\)", result.text)
    assert all(
        s.worker_share > 0.1 if s.workers else not s.worker_share for s in result.record.samples
    )
    assert main(["judge", "out"]) == 0
    assert (pytester.path / "out/logs/pg18-subscriber.log").stat().st_size

    entries = json.loads((pytester.path / "b.json").read_text())["benchmarks"]
    (parallel,) = [entry for entry in entries if entry["params"]["workers"] == 8]
    assert len(entries) == 4
    assert parallel["stats"]["data"] == [1 / s.rate for s in result.record.samples if s.workers]
    figures = ElementTree.parse(pytester.path / "j.xml").iter("property")
    assert ("speedup.pg18.verdict", "pass") in [(p.get("name"), p.get("value")) for p in figures]


@pytest.mark.soak
def test_saved_benchmarks_can_be_compared(run):
    options = ["--pa-bin=pg18", "--pa-workloads=hot10", "--pa-workers=0", "--pa-transactions=8"]
    run(*options, "--benchmark-save=first", status=5)
    result = run(*options, "--benchmark-compare", status=5)
    result.stdout.fnmatch_lines_random(["*hot10-w0 (0001_first)*", "*hot10-w0 (NOW)*"])


def test_a_cell_without_parallel_apply_never_passes(run):
    cell = ["--pa-workloads=hot10", "--pa-workers=4", "--pa-transactions=80"]
    result = run("--pa-bin=pg18", *cell, "--pa-strict", status=5)
    assert "applies only streamed transactions in parallel" in result.text
    assert (main(["judge", "out"]), main(["judge", "out", "--require-parallel"])) == (5, 1)


STREAMED = {
    "add_pgbench": "INSERT INTO t (n) SELECT generate_series(1, 1500);",
    "workload_toml": "[publisher_settings]\nlogical_decoding_work_mem = '64kB'",
}
ONE_ROUND = ["--pa-bin=pg18", "--pa-workers=8", "--pa-rounds=1", "--pa-transactions=8"]


def test_the_real_backlog_is_tried_before_a_skip(run, folder, monkeypatch):
    monkeypatch.setattr(probe, "_try", lambda *_: "none")
    (gate,) = run(*ONE_ROUND, folder(**STREAMED), status=5).record.gates
    assert [round_.standing for round_ in gate.whole] == ["full"]


def test_a_round_in_which_parallel_apply_was_suspended_cannot_pass(run, folder):
    say_so = """CREATE FUNCTION say() RETURNS bool LANGUAGE plpgsql
            AS $$ BEGIN RAISE LOG 'parallel apply suspended: planted'; RETURN true; END $$;
        ALTER TABLE t ADD CHECK (n > 1 OR public.say())"""
    result = run(*ONE_ROUND, folder(**STREAMED, subscriber_sql=say_so), status=5)
    assert [round_.standing for round_ in result.record.gates[0].whole] == ["weak"]
    assert all(s.worker_share > 0.1 for s in result.record.samples if s.workers)
    assert 'logged "parallel apply suspended: planted"' in result.text


@pytest.mark.alone
def test_a_sleep_in_the_workers_fails_in_three_cut_rounds(run, planted):
    result = run(*FORCED, planted, "--pa-set=sub.plant.defect=worker_sleep", status=1)
    result.stdout.fnmatch_lines(
        [
            "planted-w8 on pg18: parallel apply runs at 0.* of serial; the floor is 0.60x*3 of 3*",
            "  serial * txn/s, 8 workers * txn/s",
            "  parallel workers: *Timeout/PgSleep*",
            "  rerun: pytest --pa-bin=pg18 *--pa-seed=7 *planted-w8*",
        ]
    )
    slow = [sample for sample in result.record.samples if sample.workers]
    assert all(sample.cut and sample.transactions < sample.backlog for sample in slow)


@pytest.mark.alone
def test_cut_drains_cannot_hide_wrong_rows(run, planted):
    options = [*FORCED, planted, "--pa-min-speedup=0.0001"]
    result = run(*options, "--pa-set=plant.defect=slow_and_wrong", status=1)
    assert all(sample.cut for sample in result.record.samples if sample.workers)
    assert "wrong rows" in result.text


@pytest.mark.soak
def test_a_fault_fails_its_test_and_the_next_still_runs(run, folder):
    faults = {
        "error": "ERROR:  planted",
        "crash": "terminated by signal 9",
        "hang": "no progress for 2 s .*leader .*Timeout/PgSleep",
        "cancelling": r"table t \(id, n\) differs.*only on the subscriber: \(5,2\)",
    }
    folders = [folder(name, defect=name) for name in faults]
    options = ["--pa-workers=0", "--pa-rounds=1", "--pa-transactions=800", "--pa-hang-time=2"]
    result = run("--pa-bin=pg18", *folders, "--pa-workloads=hot10", *options, status=1)
    *broken, later = result.record.tests
    for test, words in zip(broken, faults.values(), strict=True):
        assert test.outcome == "error"
        assert re.search(words, test.message, re.DOTALL)
    assert (later.outcome, result.record.samples[-1].workload) == ("skipped", "hot10")


def test_a_lost_change_is_found_even_if_its_tracks_are_covered(run, pytester, planted):
    """The planted trigger drops one insert, and the delete that follows finds no row."""
    script = "INSERT INTO t (n) VALUES (1) RETURNING id \\gset\nDELETE FROM t WHERE id = :id;"
    (pytester.path / "planted/add.pgbench").write_text(script)
    options = ["--pa-bin=pg18", planted, "--pa-workers=0", "--pa-transactions=40"]
    assert "conflict=delete_missing" in run(*options, "--pa-set=plant.defect=drop", status=1).text


def test_limits_follow_the_workers(run, pytester):
    pytester.makepyfile("""
        def test_it(pa_pair):
            pa_pair.execute("CREATE TABLE t (n int)")
            with pa_pair.backlog():
                pa_pair.publisher.execute("INSERT INTO t VALUES (1)")
            pa_pair.drain(workers=40)
            show = lambda name: int(pa_pair.subscriber.value(f"SHOW {name}"))
            assert show("max_parallel_apply_workers_per_subscription") == 40
            assert show("max_worker_processes") > show("max_logical_replication_workers") > 40
    """)
    run("--pa-bin=pg18", status=0).assert_outcomes(passed=1)


def test_what_does_not_fit_the_time_budget_is_listed(run):
    result = run("--pa-bin=pg18", "--pa-time-budget=1ms", status=5)
    left_out = [test.test for test in result.record.tests if test.outcome == "not run"]
    assert len(result.record.tests) == 28
    assert "pa/test_oracle.py::test_oracle[crash]" in left_out
    assert "not run: the time budget ran out" in result.text


@pytest.mark.soak
def test_xdist_gives_one_record_and_takes_turns(run):
    options = [
        "--pa-bin=pg18",
        "--pa-workloads=hot10,streamK1000",
        "--pa-workers=4",
        "--pa-rounds=2",
    ]
    options.append("--pa-transactions=8")
    shared = run(*options, "-n2", status=5, own_process=True)
    gates = sorted((gate.id, gate.verdict, len(gate.ratios)) for gate in shared.record.gates)
    assert gates == [("hot10-w4", "skipped", 0), ("streamK1000-w4", "inconclusive", 2)]
    spans = sorted((s.started, s.started + s.seconds) for s in shared.record.samples)
    assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))
    assert {s.machine for s in shared.record.samples} == {shared.record.machines[0].name}
