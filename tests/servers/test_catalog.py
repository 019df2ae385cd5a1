"""The catalog, and what a user's workload may say beyond its SQL."""

import re

import pytest

from pytest_parallel_apply.workloads import catalog

ONCE = ["--pa-workers=0", "--pa-rounds=1"]
TABLE = "CREATE TABLE t (id bigserial PRIMARY KEY, n int);"


def test_every_shape_drains_and_leaves_the_right_rows(run):
    names = [f"{kind._stem}{min(kind._usual_size, 20)}" for kind in catalog.CATALOG_KINDS]
    options = [f"--pa-workloads={','.join(names)}", *ONCE, "--pa-transactions=4"]
    record = run("--pa-bin=pg18", *options, status=5).record
    assert [(s.workload, s.transactions) for s in record.samples] == [(name, 4) for name in names]
    assert not record.notes


@pytest.mark.soak
@pytest.mark.alone
def test_a_fix_between_releases_is_found_and_a_shape_that_is_too_new_is_skipped(run):
    options = ["--pa-workloads=identity_full_btree20000,generated", "--pa-workers=0"]
    result = run("--pa-bin=pg16", "--pa-bin=pg15", *options, "--pa-transactions=40", status=1)
    assert [gate.verdict for gate in result.record.gates] == ["fail", "skipped"]
    assert "pg15 is too old for a workload that needs PostgreSQL 18" in result.text


def test_folders_as_users_bring_them(run, folder, pytester):
    tenth = f"{TABLE} CREATE PUBLICATION pa FOR TABLE t (id) WHERE (id % 10 = 0)"
    tenth += " WITH (publish = 'insert, update, delete');"
    loaded = "INSERT INTO t (n) SELECT generate_series(1, 20)"
    failing = """CREATE FUNCTION f(c int) RETURNS void LANGUAGE plpgsql
        AS 'BEGIN IF c > 3 THEN RAISE serialization_failure; END IF; END';"""
    idle = """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END';
        CREATE TRIGGER idle BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();"""
    cases = {
        "filtered": {
            "schema_sql": tenth,
            "load_sql": loaded,
            "workload_toml": 'publications = ["pa"]',
        },
        "unused": {
            "schema_sql": tenth,
            "subscriber_sql": idle,
            "b_pgbench": "INSERT INTO t (n) VALUES (:scale);",
        },
        "toml": {
            "schema_sql": "\\ir tables.sql",
            "tables_sql": "CREATE TABLE t (id bigserial PRIMARY KEY, n int CHECK (n = :width));",
            "add_pgbench": "SELECT 1 / 0;",
            "write_sql": "\\startpipeline\n"
            "INSERT INTO t (n) VALUES (:width), (:width);\n\\endpipeline",
            "subscriber_sql": """DROP TABLE t;
                CREATE TABLE t (id bigint, n int) PARTITION BY LIST (n);
                CREATE TABLE part PARTITION OF t DEFAULT""",
            "workload_toml": """description = "Mine."
                clients = 3
                scripts = {"write.sql" = 5, "add.pgbench" = 0}
                variables = {width = 7}""",
        },
        "failing": {
            "schema_sql": TABLE + failing,
            "add_pgbench": "INSERT INTO t (n) SELECT 1 FROM f(:client_id);",
        },
    }
    folders = [folder(name, **files) for name, files in cases.items()]
    result = run("--pa-bin=pg18", *folders, *ONCE, "--pa-transactions=40", status=5)
    found = [(s.transactions, s.rows_per_transaction) for s in result.record.samples]
    assert found == [(4, 1), (40, 1), (42, 2), (20, 1)]
    notes = "\n".join(result.record.notes)
    assert "not checked" not in notes
    for words in (
        'put publications = ["pa"] in workload.toml',
        "ENABLE REPLICA TRIGGER idle",
        "uses :scale, which is 1",
        "20 of the 40 transactions of failing failed",
    ):
        assert words in notes
    for name in ("mail.txt", "summary.md", "report.html"):
        text = (pytester.path / "out" / name).read_text()
        wanted = "I have attached" if name == "mail.txt" else "CHECK (n = :width)"
        assert all(words in text for words in (wanted, "rows/s", "Mine."))


def test_an_error_in_a_folder_says_what_to_do(run, folder):
    cases = {
        r"uses :width, .* under \[variables]": {
            "add_pgbench": "INSERT INTO t (n) VALUES (:width);"
        },
        r"schema.sql:1: .*--no-owner": {"schema_sql": f"{TABLE} ALTER TABLE t OWNER TO shop;"},
        r"lacks public.s_\d.*DDL is not replicated.*publications": {
            "add_pgbench": "BEGIN; CREATE TABLE s_:client_id AS SELECT 1;"
            "DROP TABLE s_:client_id; END;"
        },
        r"publications: the schema makes no publication 'p'": {
            "workload_toml": 'publications = ["p"]'
        },
    }
    folders = [folder(f"case{n}", **files) for n, files in enumerate(cases.values())]
    tests = run("--pa-bin=pg18", *ONCE, "--pa-transactions=8", *folders, status=1).record.tests
    for test, words in zip(tests, cases, strict=True):
        assert re.search(f"^the workload is at fault: .*{words}", test.message, re.DOTALL)


@pytest.mark.soak
def test_the_starting_rows_are_loaded_once_for_all_recordings(run, folder, pytester):
    """A streamed backlog of several clients is recorded anew for each round of a comparison."""
    many = "INSERT INTO t (n) SELECT generate_series(1, 1000);"
    counted = folder(load_sql="DO $$ BEGIN RAISE LOG 'loading'; END $$", add_pgbench=many)
    settings = ["--pa-set=logical_decoding_work_mem=64kB", "--pa-set=pub.log_statement=ddl"]
    options = ["--pa-workers=0", "--pa-rounds=2", "--pa-transactions=8", "--pa-whole-drains"]
    run("--pa-bin=a=pg18", "--pa-bin=b=pg18", counted, *settings, *options, status=5)
    log = (pytester.path / "out/logs/a-publisher.log").read_text()
    assert log.count('CREATE DATABASE "backlog') == 2
    assert log.count("LOG:  loading") == 1


@pytest.mark.soak
def test_a_backlog_recorded_in_pipelines_has_the_plain_ones_transactions(run, pytester):
    """A subclass is never pipelined. 37 for each client leaves the last pipeline part full."""
    pytester.makepyfile("""
        import pytest
        from pytest_parallel_apply import Hot, Indep, Tpcb

        @pytest.mark.parametrize(("kind", "size"), [(Hot, 10), (Indep, 3), (Tpcb, 1)])
        def test_it(pa_drain, kind, size):
            plain = type("Plain", (kind,), {"name": "plain"})
            ours, theirs = (pa_drain(k(size), 0).measure(1)[0] for k in (kind, plain))
            assert ours.transactions == theirs.transactions == 296
            assert ours.values["wal_bytes"] == pytest.approx(theirs.values["wal_bytes"], rel=0.2)
    """)
    described = run("--pa-bin=pg18", "--pa-transactions=296", status=0).record.workloads
    pipelined = {name for name, text in described.items() if "in pipelines" in text}
    assert pipelined == {"hot10", "indepK3", "tpcb1"}


@pytest.mark.soak
def test_heavy_transactions_get_a_backlog_of_one_unless_the_script_branches(run, folder):
    slow = "ALTER TABLE t ADD CHECK (pg_sleep(0.12)::text = '')"
    branching = "\\if :client_id < 8\nINSERT INTO t (n) VALUES (1);\n\\endif"
    heavy = folder(subscriber_sql=slow), folder("b", subscriber_sql=slow, add_pgbench=branching)
    record = run("--pa-bin=pg18", *heavy, *ONCE, "--pa-hang-time=10", status=5).record
    assert [(s.transactions, s.cut) for s in record.samples] == [(1, False), (8, False)]
    assert ["backlog has only 1;" in note for note in record.notes] == [True]


def test_workloads_of_one_name_are_kept_apart(run, pytester):
    pytester.makepyfile("""
        import pytest
        from pytest_parallel_apply import Indep

        class Repeated(Indep):
            def __init__(self, times):
                super().__init__(k=2)
                object.__setattr__(self, "times", times)

            def scripts(self):
                each = f"generate_series(1, {self.times})"
                return {"insert": f"INSERT INTO rows SELECT -random() * 1e15, 0 FROM {each}"}

        @pytest.mark.parametrize("times", [1, 5])
        def test_it(pa_drain, times):
            (sample,) = pa_drain(Repeated(times), 0).measure(1)
            assert sample.rows_per_transaction == times
    """)
    samples = run("--pa-bin=pg18", "--pa-transactions=8", status=0).record.samples
    assert [bool(sample.variant) for sample in samples] == [False, True]
