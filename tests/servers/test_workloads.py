"""Users' workloads and tests."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ONCE = ["--pa-bin=pg18", "--pa-workers=0", "--pa-rounds=1", "--pa-transactions=40"]


def test_a_bad_workload_names_its_file_and_the_cause(run, folder):
    cases = {
        r"schema.sql:2: ERROR:  syntax error": {"schema_sql": "SELECT 1;\nCREATE TABEL t;"},
        r"load.sql:1: ERROR:  division by zero": {"load_sql": "SELECT 1/0;"},
        r'subscriber.sql:1: ERROR:  relation "u"': {"subscriber_sql": "CREATE INDEX ON u (n);"},
        r'b.pgbench: .*column "m"': {"b_pgbench": "INSERT INTO t (m) VALUES (1);"},
        r"b.pgbench.*invalid command": {"b_pgbench": "\\sett x 1"},
        r"add.pgbench: no replicated change": {"add_pgbench": "SELECT 1;"},
        r"add.pgbench: .*does not have a replica identity": {
            "schema_sql": "CREATE TABLE t (n int); INSERT INTO t VALUES (1);",
            "add_pgbench": "UPDATE t SET n = 2;",
        },
    }
    folders = [folder(f"case{n}", **files) for n, files in enumerate(cases.values())]
    result = run(*ONCE, *folders, status=1)
    for n, (test, words) in enumerate(zip(result.record.tests, cases, strict=True)):
        assert re.search(f"case{n}/{words}", test.message, re.DOTALL)


def test_each_file_reaches_its_node(run, folder):
    """Each node's SQL fails unless it finds what it should. The files have a BOM and CRLF."""
    indexes = "(SELECT count(*) FROM pg_indexes WHERE indexname = 'only_here')"
    files = {
        "schema_sql": """CREATE TABLE "café" (id serial PRIMARY KEY, n float8) ;
            CREATE TABLE p (n int REFERENCES "café", twice int GENERATED ALWAYS AS (2 * n) STORED)
                PARTITION BY RANGE (n);
            CREATE TABLE p1 PARTITION OF p DEFAULT;
            INSERT INTO "café" (n) VALUES (0)""",
        "load_sql": 'INSERT INTO "café" (n) SELECT random() FROM generate_series(1, 9);\nVACUUM',
        "subscriber_sql": f"""CREATE INDEX only_here ON "café" (n);
            ALTER TABLE "café" ADD extra int;
            CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN NEW.extra := 1 / {indexes}; RETURN NEW; END $$;
            CREATE TRIGGER look BEFORE INSERT ON "café" FOR EACH ROW EXECUTE FUNCTION look();
            ALTER TABLE "café" ENABLE REPLICA TRIGGER look""",
        "add_pgbench": f'\\set n 1\nINSERT INTO "café" (n) VALUES (:n / (1 - {indexes}));',
        "part_pgbench": "INSERT INTO p VALUES (1)",
    }
    saved_on_windows = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
    result = run(*ONCE, folder("it's @ café", **saved_on_windows), status=5)
    assert [(s.workload, s.transactions) for s in result.record.samples] == [("it's @ café", 40)]


@pytest.mark.soak
def test_the_examples(run, pytester):
    shutil.copytree(ROOT / "examples", pytester.path, dirs_exist_ok=True)
    folder = ["--pa-suite", "--pa-workloads=orders", "--pa-workers=0"]
    result = run("--pa-bin=pg18", *folder, "--pa-rounds=1", "--pa-transactions=8", status=5)
    measured = [(gate.workload, gate.variant) for gate in result.record.gates if gate.ratios]
    assert measured == [("bulk2000", "binary=off"), ("bulk2000", "binary=on")]
    assert "orders" in {sample.workload for sample in result.record.samples}


@pytest.mark.soak
def test_the_example_of_a_measurement(run, pytester):
    shutil.copy(ROOT / "examples/test_first_row.py", pytester.path)
    (gate,) = run("--pa-bin=a=pg18", "--pa-bin=b=pg18", "--pa-rounds=1", status=5).record.gates
    assert (gate.workload, len(gate.ratios)) == ("enable_until_the_first_row", 1)


@pytest.mark.soak
def test_a_setting_can_be_swept_and_a_skip_hides_no_later_gate(run, pytester):
    pytester.makepyfile("""
        from dataclasses import dataclass
        import pytest
        from pytest_parallel_apply import *

        @dataclass(frozen=True)
        class Expecting(Hot):
            size: str
            def subscriber(self):
                return f"SELECT 1 / (current_setting('shared_buffers') = '{self.size}')::int"

        @pytest.mark.parametrize("size", ["16MB", "32MB"])
        def test_sweep(pa_drain, size):
            result = pa_drain(Expecting(5, size), workers=0, settings={"sub.shared_buffers": size})
            assert [s.variant for s in result.measure(1)] == [f"sub.shared_buffers={size}"]

        def test_order(pa_drain):
            result = pa_drain(Stream(1000), workers=8)
            assert_no_regression(result)
            assert_speedup(result, at_least=1000)
    """)
    result = run("--pa-bin=pg18", "--pa-transactions=8", status=1)
    result.assert_outcomes(passed=2, failed=1)
    assert [gate.verdict for gate in result.record.gates] == ["skipped", "fail"]


@pytest.mark.soak
def test_idle_workers_are_noticed_without_a_gate(run, pytester):
    pytester.makepyfile("""
        def test_small(pa_drain): pa_drain("hot10", 4).measure(1)
        def test_streamed(pa_drain): pa_drain("streamK2000", 8).measure(2)
    """)
    result = run("--pa-bin=pg18", "--pa-require-parallel", "--pa-transactions=16", status=1)
    assert [test.outcome for test in result.record.tests] == ["error", "passed"]
    assert "parallel workers did not do the work on pg18 (hot10-w4)" in result.text


def test_scripts_that_deadlock_are_retried(run, folder):
    """At the server's default of a second a deadlock, this would outlast the test's limit."""
    bump = "\\set id random(1, 5)\nUPDATE t SET n = n + 1 WHERE id = :id;\n"
    load = "INSERT INTO t (n) SELECT generate_series(1, 5);"
    knots = folder(load_sql=load, add_pgbench=f"BEGIN;\n{bump}{bump}COMMIT;")
    result = run(*ONCE, "--pa-transactions=400", knots, status=5)
    assert result.record.samples[0].transactions > 380


def test_a_backlog_by_hand(run, pytester):
    pytester.makepyfile("""
        import pytest
        from pytest_parallel_apply import Error, assert_speedup

        def test_replays(pa_pair):
            pa_pair.execute("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (0)")
            count = lambda: pa_pair.subscriber.value("SELECT count(*) FROM t")
            with pytest.raises(Error, match="no backlog"):
                pa_pair.drain()
            for batch in (1, 2):
                with pa_pair.backlog():
                    for n in range(10):
                        pa_pair.publisher.execute("INSERT INTO t VALUES (%s)", [100 * batch + n])
                assert count() == 10 * batch - 9
                assert [pa_pair.drain(w).transactions for w in (0, 2)] == [10, 10]
                assert count() == 10 * batch + 1
            with pytest.raises(Error, match="Workload.commit"):
                assert_speedup(pa_pair.drain())
            with pytest.raises(Error, match="no replicated change"), pa_pair.backlog():
                pa_pair.publisher.execute("SELECT 1")

        def test_conflict(pa_pair):
            pa_pair.execute("CREATE TABLE t (n int PRIMARY KEY)")
            pa_pair.subscriber.execute("INSERT INTO t VALUES (1)")
            with pa_pair.backlog():
                pa_pair.publisher.execute("INSERT INTO t VALUES (1)")
            with pytest.raises(Error, match="conflict detected"):
                pa_pair.drain()

        def test_nothing_is_left(pa_pair):
            assert pa_pair.publisher.value("SELECT count(*) FROM pg_replication_slots") == 0
            assert pa_pair.publisher.value("SHOW listen_addresses") == ""
    """)
    run("--pa-bin=pg18", status=0).assert_outcomes(passed=3)
