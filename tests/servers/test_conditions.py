"""Replication as it is used: apply that waits, local clients, the initial copy, and distance."""

import re
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

ONCE = ["--pa-workers=0", "--pa-rounds=1"]
BUILDS = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18", "--pa-set=bad:plant.on=yes"]
LOCAL = """check = "SELECT id FROM t WHERE n < 1"
[subscriber_scripts]
"local.sql" = 1
"""
PLANTED = "current_setting('plant.on', true) = 'yes'"


@pytest.mark.soak
@pytest.mark.alone
def test_streamed_apply_that_waits_gains_from_a_releases_workers(run):
    result = run("--pa-bin=pg18", "--pa-workloads=waiting_streamed1", "--pa-workers=4", status=0)
    (gate,) = result.record.gates
    assert (gate.verdict, gate.threshold) == ("pass", 1.23)
    assert "stands for a read from a disk" in result.text
    assert re.search(r"waiting_streamed1-w4 +pg18 +[\d.,]+x +(walsender|leader)", result.text)


@pytest.mark.soak
def test_a_build_that_slows_the_subscribers_own_clients_fails(run, folder):
    slow = f"SELECT pg_sleep(0.01) WHERE {PLANTED};\nUPDATE t SET n = n + 1 WHERE id = 1;"
    local = folder(local_sql=slow, workload_toml=LOCAL)
    result = run(
        *BUILDS, local, "--pa-workers=0", "--pa-max-rounds=3", "--pa-tolerance=50%", status=1
    )
    assert [g.metric for g in result.record.gates if g.verdict == "fail"] == ["subscriber_tps"]
    assert {sample.method for sample in result.record.samples} == {"whole"}


@pytest.mark.soak
def test_rows_are_compared_in_a_count_where_no_local_client_runs(run, folder):
    drops_rows = f"""
        CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RETURN CASE WHEN {PLANTED} AND NEW.id % 9 = 0 THEN NULL ELSE NEW END; END $$;
        CREATE TRIGGER drop_row BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION drop_row();
        ALTER TABLE t ENABLE REPLICA TRIGGER drop_row;
    """
    local = folder(subscriber_sql=drops_rows, local_sql="SELECT 1;", workload_toml=LOCAL)
    result = run(*BUILDS, local, *ONCE, "--pa-instructions", status=1)
    assert "the candidate bad is at fault: wrong rows" in result.text


@pytest.mark.soak
def test_conflicts_are_counted_and_local_clients_are_answered_for(run, folder):
    conflicting = folder(
        "conflicting",
        load_sql="INSERT INTO t SELECT generate_series(1, 9000), 1",
        subscriber_sql="UPDATE t SET n = 1",
        add_pgbench="\\set id random(1, 9000)\nUPDATE t SET n = 2 WHERE id = :id;",
        local_sql="SELECT 1;",
        workload_toml=LOCAL,
    )
    cases = {
        "dies": {"local_sql": "SELECT 1 / (:client_id);", "workload_toml": LOCAL},
        "checked": {
            "local_sql": "UPDATE t SET n = 0;",
            "workload_toml": LOCAL,
            "load_sql": "INSERT INTO t VALUES (0, 1)",
        },
        "lost": {
            "local_sql": "SELECT 1;",
            "workload_toml": LOCAL,
            "add_pgbench": "UPDATE t SET n = 2;",
            "load_sql": "INSERT INTO t VALUES (0, 1)",
            "subscriber_sql": "UPDATE t SET id = 5",
        },
    }
    folders = [folder(name, **files) for name, files in cases.items()]
    options = [*ONCE, "--pa-transactions=2000", "--pa-set=sub.track_commit_timestamp=on"]
    result = run(
        "--pa-bin=pg18", "--pa-workloads=local_writers", conflicting, *folders, *options, status=1
    )
    built_in, sample = result.record.samples
    assert built_in.values["subscriber_tps"] > 0
    assert list(sample.conflicts) == ["update_origin_differs"]
    assert all(message.rare for message in sample.messages)
    words = ("local.sql: .*division by zero", "check returns rows", "a change was lost")
    for test, expected in zip(result.record.tests[2:], words, strict=True):
        assert re.search(expected, test.message, re.DOTALL)


@pytest.mark.soak
def test_a_dump_with_its_rows_is_copied_and_a_wrong_copy_fails(run, pytester):
    dump = pytester.mkdir("dump")
    (dump / "schema.sql").write_text(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int REFERENCES a);\n"
        "COPY a FROM stdin;\n1\n2\n\\.\nINSERT INTO b VALUES (1);"
    )
    (dump / "subscriber.sql").write_text(f"""
        INSERT INTO a VALUES (7);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RETURN CASE WHEN {PLANTED} THEN NULL ELSE NEW END; END $$;
        CREATE TRIGGER f BEFORE INSERT ON b FOR EACH ROW EXECUTE FUNCTION f();
        ALTER TABLE b ENABLE REPLICA TRIGGER f""")
    options = ["--pa-copy", "--pa-workloads=dump", "--pa-rounds=1"]
    result = run("--pa-bin=pg18", *options, "--pa-measure-only", "--pa-explain", status=0)
    assert [test.test for test in result.record.tests] == [
        f"pa/test_copy.py::test_copy[dump-w{n}]" for n in (2, 4)
    ]
    values = result.record.samples[0].values
    assert values["copy_rows"] * values["copy_time"] == pytest.approx(3)
    assert result.record.attributions
    assert (
        "bad is at fault: wrong rows"
        in run(*BUILDS, *options, "--pa-sync-workers=2", status=1).text
    )
    same = ["--pa-bin=a=pg18", "--pa-bin=b=pg18"]
    compared = run(*same, *options, status=5)
    assert {sample.workers for sample in compared.record.samples} == {2}
    assert "fewer sync workers already gave each table its own" in compared.text
    assert "only --pa-copy needs none" in run("--pa-bin=pg18", "--pa-workloads=dump", status=4).text


@pytest.mark.soak
def test_a_round_trip_bounds_synchronous_commit_and_shows_in_the_lag(run):
    options = [
        "--pa-live",
        "--pa-live-clients=1",
        "--pa-live-rate=50",
        "--pa-live-time=1",
        "--pa-workloads=hot10",
        *ONCE,
    ]
    result = run("--pa-bin=pg18", "--pa-delay=200ms", "--pa-measure-only", *options, status=0)
    lag, commit = result.record.samples
    assert 100 <= lag.values["lag"] < 200
    assert 2.5 < commit.values["tps"] <= 5
    assert 200 <= commit.delay < 300
    assert "a round trip of 200 ms between the nodes; it gave 2" in result.text


def test_measuring_only_leads_with_the_rate_and_gates_nothing(run):
    result = run(
        "--pa-bin=pg18", "--pa-measure-only", "--pa-workloads=waiting2", "--pa-rounds=1", status=0
    )
    first = " ".join(result.text.partition("= parallel apply =")[2].lstrip("=").split())
    assert re.match(
        r"pg18 sustains [\d.]+ transactions a second of waiting2, with serial apply. "
        "The limit is waiting",
        first,
    )
    assert not result.record.gates
    assert [test.outcome for test in result.record.tests] == ["passed", "skipped", "skipped"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--pa-delay=20", "with its unit"),
        ("--pa-delay=5s", "above the limit"),
        ("--pa-delay=1ms --pa-survey=only", "times nothing"),
        ("--pa-copy --pa-live", "--pa-copy cannot go with --pa-live"),
        ("--pa-copy --pa-workers=2", "sweeps --pa-sync-workers"),
        ("--pa-copy --pa-sync-rows=2", "cannot go with --pa-sync-rows"),
        ("--pa-measure-only --pa-min-speedup=2", "cannot go with --pa-measure-only"),
        ("--pa-min-reach=50", "did you mean 50%"),
        ("--pa-min-reach=50%", "needs a change"),
        ("--pa-patch=nowhere", "cannot read"),
        ("--pa-patch=x=nowhere", "no build has the label 'x'"),
    ],
)
def test_bad_options_are_refused(run, options, words):
    assert words in run("--pa-bin=pg18", *options.split(), status=4).text


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("subscriber_clients = 2", "subscriber_clients: they have nothing to run"),
        ("subscriber_clients = 0", "subscriber_clients: Expected `int` >= 1"),
        ('subscriber_scripts = {"x.sql" = 1}', "subscriber_scripts.x.sql: no such file"),
        ('subscriber_scripts = {"add.pgbench" = 1}', "has 0 *.pgbench files"),
        ('[subscriber_scripts]\ncheck = "SELECT 1"', "belongs above the first [table]"),
        ('check = "c.sql"', "cannot read"),
    ],
)
def test_bad_keys_are_refused(run, folder, toml, words):
    assert words in run("--pa-bin=pg18", folder(workload_toml=toml), status=4).text


@pytest.mark.soak
@pytest.mark.alone
def test_a_killed_pytest_leaves_no_relay(run):
    options = ["--pa-bin=pg18", "--pa-delay=1ms", "--pa-workloads=hot10"]
    with subprocess.Popen([sys.executable, "-m", "pytest", *options]) as process:
        relays, deadline = [], time.monotonic() + 30
        while not relays and time.monotonic() < deadline:
            with suppress(psutil.NoSuchProcess):  # most children end within moments
                children = psutil.Process(process.pid).children()
                relays = [
                    c
                    for c in children
                    if c.num_threads() > 2 and "relay_process" in str(c.cmdline())
                ]
            time.sleep(0.05)
        process.kill()
    assert relays
    psutil.wait_procs(relays, 10)
    assert all(not each.is_running() or each.status() == "zombie" for each in relays)
    run(*options, *ONCE, status=5)  # which sweeps up its folder
