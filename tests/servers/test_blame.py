"""Whose fault it is, and what we assume of others."""

import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress

import psutil
import pytest

from pytest_parallel_apply.cli import main
from pytest_parallel_apply.postgres import release
from pytest_parallel_apply.replication import markers
from pytest_parallel_apply.replication.replay import Replay

ONCE = ["--pa-bin=pg18", "--pa-workers=0", "--pa-rounds=1", "--pa-transactions=16"]
LAG = ["--pa-live", "--pa-workers=0", "--pa-live-rate=50", "--pa-live-time=20", "-k", "lag"]
NORTH = "CREATE PUBLICATION p FOR TABLE t WHERE (region = 'north')"
PARTITIONED = """CREATE TABLE t (n int, region text) PARTITION BY LIST (region);
    CREATE TABLE north PARTITION OF t FOR VALUES IN ('north');
    CREATE TABLE south PARTITION OF t FOR VALUES IN ('south');"""
BOTH = "INSERT INTO t (region) VALUES ('north'), ('south');"
CHOSEN = 'publications = ["p"]\nclients = 1'
OWN = "INSERT INTO t VALUES (-1), (-2);"


def test_ordinary_workloads_are_valid_drains(run, folder):
    filtered = {"load_sql": BOTH, "add_pgbench": BOTH, "workload_toml": CHOSEN}
    by_root = f"{PARTITIONED} {NORTH} WITH (publish_via_partition_root)"
    folders = [
        folder("filtered", schema_sql=f"CREATE TABLE t (n int, region text); {NORTH}", **filtered),
        folder("by_root", schema_sql=by_root, **filtered),
        folder("own", subscriber_sql=OWN),
        folder("emptied", subscriber_sql=OWN, add_pgbench="TRUNCATE t;", workload_toml="clients=1"),
    ]
    timeouts = [f"--pa-set=pub.{name}_timeout=300ms" for name in ("lock", "transaction")]
    with pytest.MonkeyPatch.context() as patch:  # so that the hold outlasts those
        resume, pauses = Replay.resume, iter([0.5])
        patch.setattr(Replay, "resume", lambda self: (time.sleep(next(pauses, 0)), resume(self)))
        samples = run(*ONCE, *folders, *timeouts, status=5).record.samples
    assert [sample.transactions for sample in samples] == [16] * 4


def test_wrong_rows_are_found_and_the_workload_is_suspected_first(run, folder):
    truncating = {
        "schema_sql": f"{PARTITIONED} CREATE PUBLICATION p FOR TABLE t"
        " WITH (publish_via_partition_root)",
        "add_pgbench": f"BEGIN;\nTRUNCATE north;\n{BOTH}\nEND;",
        "workload_toml": CHOSEN,
    }
    eats_own = f"""{OWN} CREATE FUNCTION eat() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN DELETE FROM public.t WHERE id = -1; RETURN NEW; END';
        CREATE TRIGGER eat BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION eat();
        ALTER TABLE t ENABLE REPLICA TRIGGER eat;"""
    folders = folder("truncating", **truncating), folder("eating", subscriber_sql=eats_own)
    first, second = run(*ONCE, *folders, status=1).record.tests
    assert first.message.startswith("the workload is at fault: the partition north was truncated")
    assert second.message.startswith("the workload is at fault: the subscriber's trigger eat")
    assert second.message.endswith("publisher's:\n    gone from the subscriber: (-1,)")
    assert main(["judge", "--bisect", "out"]) == 125


def test_values_that_changed_places_between_rows_of_a_built_in_workload_are_wrong(run, monkeypatch):
    """The first row's update lands on another row."""
    swap = """CREATE FUNCTION swap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.id <> 1 THEN RETURN NEW; END IF;
            UPDATE public.rows SET version = NEW.version WHERE id = 9990;
            RETURN OLD;
        END $$;
        CREATE TRIGGER swap BEFORE UPDATE ON rows FOR EACH ROW EXECUTE FUNCTION swap();
        ALTER TABLE rows ENABLE REPLICA TRIGGER swap;"""
    monkeypatch.setattr("pytest_parallel_apply.Indep.subscriber", lambda self: swap)
    (test,) = run(*ONCE, "--pa-workloads=indepK1", status=1).record.tests
    assert "only on the subscriber: (9990,1)" in test.message


@pytest.mark.soak
def test_what_a_users_code_leaves_behind_breaks_its_own_test_alone(run, pytester):
    pytester.makepyfile("""
        from dataclasses import dataclass
        from pytest_parallel_apply import Hot, Workload

        class Mine(Workload):
            def __init__(self, then):
                self.then = then
            def schema(self):
                return "CREATE TABLE t (n int)"
            def commit(self, publisher, transactions):
                for _ in range(transactions):
                    publisher.execute("INSERT INTO t VALUES (1)")
                self.then(publisher)

        def test_prepared(pa_drain):
            prepare = "BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION '%s'"
            names = iter("xy")
            pa_drain(Mine(lambda p: p.execute(prepare % next(names))), 0).measure(1)

        def test_with(pa_drain):
            def close(publisher):
                with publisher:
                    pass
            pa_drain(Mine(close), 0).measure(1)

        def test_open(pa_drain):
            kept = []
            def leave_open(publisher):
                kept.append(publisher.connect())
                kept[-1].execute("BEGIN; INSERT INTO t VALUES (2)")
            pa_drain(Mine(leave_open), 0).measure(1)

        def test_connected(pa_pair):
            pa_pair.execute("CREATE TABLE t (n int)")
            with pa_pair.backlog():
                pa_pair.publisher.execute("INSERT INTO t VALUES (1)")
            kept = pa_pair.subscriber.connect()
            pa_pair.drain()

        @dataclass(frozen=True)
        class Fields(Hot):
            commit: str = "abc123"

        def test_fields(pa_drain):
            pa_drain(Fields(10), 0).measure(1)
    """)
    tests = run("--pa-bin=pg18", "--pa-transactions=8", status=1).record.tests
    assert [test.fault for test in tests] == ["workload", None, "workload", "workload", None]
    for test, words in zip(
        tests,
        ["prepared transaction 'x'", "", "transaction open", "left open", "rename the attribute"],
        strict=True,
    ):
        assert words in test.message
        assert test.outcome == ("error" if words else "passed")


def strike(words, number):
    """Signal the first child of this process with `words` in its title, in two live runs."""

    def titled(words):
        with suppress(psutil.Error):
            every = psutil.Process().children(recursive=True)
            return [child for child in every if words in " ".join(child.cmdline())]

    def wait():
        deadline, struck = time.monotonic() + 60, set()
        while time.monotonic() < deadline and len(struck) < 2:
            with suppress(psutil.Error):
                live = {p.pid for p in titled("--rate=") or [] if p.name() == "pgbench"}
                if live - struck and (victims := titled(words)):
                    victims[0].send_signal(number)
                    struck |= live
            time.sleep(0.02)

    threading.Thread(target=wait, daemon=True).start()


@pytest.mark.parametrize(
    ("victim", "number", "words"),
    [
        ("--rate=", signal.SIGKILL, "pgbench was ended by signal 9"),
        ("apply worker", signal.SIGSTOP, "was stopped by a signal that is not ours"),
    ],
)
def test_a_second_signal_from_outside_is_the_machines_fault(run, folder, victim, number, words):
    strike(victim, number)
    (test,) = run("--pa-bin=pg18", folder(), *LAG, status=1).record.tests
    assert (test.fault, words in test.message) == ("machine", True)
    assert main(["judge", "--bisect", "out"]) == 125


def test_live_load_runs_with_the_servers_own_deadlock_timeout(run, folder):
    check = "SELECT 1 / (current_setting('deadlock_timeout') = '1s' OR :pa_warm_up = 1)::int;"
    script = f"INSERT INTO t (n) VALUES (1);\n{check}"
    options = [*LAG, "--pa-live-time=1", "--pa-rounds=1"]
    assert run("--pa-bin=pg18", folder(add_pgbench=script), *options, status=5).record.samples


@pytest.mark.soak
def test_a_damaged_entry_of_the_initdb_cache_is_made_again(run, open_folder, monkeypatch, pg18):
    monkeypatch.setattr(release, "cache_folder", lambda: open_folder)
    options = [f"--pa-bin={pg18}", *ONCE[1:], "--pa-workloads=hot1"]
    run(*options, status=5)
    (control,) = open_folder.glob("initdb/**/pg_control")
    control.write_bytes(bytes(control.stat().st_size))
    assert run(*options, status=5).record.samples


def test_a_walsender_that_keeps_back_the_warm_ups_end_is_measured(run, monkeypatch):
    """The marker that ends the warm-up gets stuck at the hold, as it does in a batch."""
    commit = markers.commit
    monkeypatch.setattr(markers, "commit", lambda source, holds=False: commit(source, True))
    (sample,) = run(*ONCE, "--pa-workloads=hot10", "--pa-hang-time=3", status=5).record.samples
    assert (sample.transactions, sample.cut) == (16, False)


def test_a_busy_node_does_not_hide_a_hang(run, folder):
    """The hanging check writes WAL, as a busy node does, but none of it is an applied row."""
    busy = """CREATE FUNCTION hang() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
            FOR n IN 1..200 LOOP PERFORM pg_log_standby_snapshot(), pg_sleep(0.05); END LOOP;
            RETURN true;
        END $$;
        ALTER TABLE t ADD CHECK (id <> 20 OR public.hang())"""
    options = [folder(subscriber_sql=busy), "--pa-hang-time=1", "--pa-cut=0"]
    assert "apply hung" in run(*ONCE, *options, status=1).record.tests[0].message


def test_an_integer_option_and_a_commit_of_the_workers_own(run, pytester):
    """A change to the catalog under the last LSN is what a retention status looks like."""
    pytester.makepyfile("""
        from pytest_parallel_apply.postgres import wal
        from pytest_parallel_apply.replication import link

        def test_it(pa_pair):
            assert link._value("5000").as_string() == "5000"
            node, session = pa_pair._pair.subscriber, pa_pair.subscriber
            session.execute("CREATE TABLE t (n int); SELECT pg_replication_origin_create('o')")
            session.execute("SELECT pg_replication_origin_session_setup('o')")
            start = wal.position(node)
            for lsn, sql in [(1, "INSERT INTO t VALUES (1)"), (1, "ALTER TABLE t ADD m int"),
                             (2, "TRUNCATE t"), (2, "INSERT INTO t VALUES (1)")]:
                session.execute(f"SELECT pg_replication_origin_xact_setup('0/{lsn}', now()); {sql}")
            assert list(wal.commits(node, start).remote_lsns) == [1, 2, 2]
    """)
    run("--pa-bin=pg18", status=0)


@pytest.mark.soak
def test_a_stripped_build_gets_no_function_names_whatever_valgrind_is_told(
    run, open_folder, pg18, monkeypatch
):
    shutil.copytree(pg18, open_folder / "bare", symlinks=True)
    keep = ["--strip-all", open_folder / "bare/bin/postgres"]
    subprocess.run(["strip", *keep], check=True)
    monkeypatch.setenv("VALGRIND_OPTS", "--no-such-option")
    options = [f"--pa-bin={open_folder}/bare", *ONCE[1:], "--pa-workloads=hot1"]
    result = run(*options, "--pa-instructions", status=5)
    assert "bare has no symbols" in result.text
    assert not any(sample.functions for sample in result.record.samples)
