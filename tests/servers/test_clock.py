"""The clock, the hold and the order check, which all stand outside the apply worker."""

import re

import pytest

ONCE = ["--pa-workers=0", "--pa-rounds=1", "--pa-transactions=400"]


def test_the_commits_that_we_read_are_those_of_pg_waldump(run, pytester, pg18):
    """With records that are long, that cross pages and segments, and that end prepared work."""
    pytester.makepyfile(f"""
        import re, subprocess
        from datetime import datetime
        from pytest_parallel_apply.postgres import wal

        def test_it(pa_pair):
            node, session = pa_pair._pair.subscriber, pa_pair.subscriber
            session.execute("CREATE TABLE t (n int); SELECT pg_replication_origin_create('o')")
            session.execute("SELECT pg_replication_origin_session_setup('o')")
            start = wal.position(node)
            for n in range(1, 601):
                session.execute("BEGIN")
                subxacts = 3000 if n == 7 else n % 90
                session.execute("SAVEPOINT s; INSERT INTO t VALUES (1);" * subxacts)
                claim = "SELECT txid_current(), pg_replication_origin_xact_setup(%s, now())"
                session.execute(claim, [f"0/{{n:X}}"])
                session.execute("PREPARE TRANSACTION 'p'" if n % 50 == 0 else "COMMIT")
                if n % 50 == 0:
                    session.execute("COMMIT PREPARED 'p'")
                if n == 300:
                    filler = "SELECT pg_logical_emit_message(false, '', repeat('x', 17000000))"
                    session.execute(filler)
            ours = wal.commits(node, start)
            command = ["{pg18}/bin/pg_waldump", "-r", "Transaction", "-p", node.data]
            command += ["-s", wal.format_lsn(start)]
            dump = subprocess.run(command, capture_output=True, text=True, env={{"TZ": "UTC"}})
            line = r"desc: COMMIT\\D.*?(\\d{{4}}-\\S+ \\S+) UTC.*origin: node 1, lsn 0/(\\w+)"
            theirs = re.findall(line, dump.stdout)
            assert len(theirs) == 600
            assert list(ours.remote_lsns) == [int(lsn, 16) for _, lsn in theirs]
            times = [datetime.fromisoformat(f"{{at}}Z").timestamp() for at, _ in theirs]
            assert max(abs(a - b) for a, b in zip(ours.times, times)) < 2e-6
    """)
    run("--pa-bin=pg18", status=0)


@pytest.mark.alone
def test_nothing_is_applied_before_the_clock_or_in_anothers_slice(run, pytester):
    """With 16 workers, which would go on if only their leader were held."""
    pytester.makepyfile("""
        import time
        from pytest_parallel_apply import assert_no_regression
        from pytest_parallel_apply.replication.replay import Replay

        def test_it(pa_drain, monkeypatch):
            resume, close, turns, strays = Replay.resume, Replay.close, {}, []

            def late(self):
                time.sleep(0.2 if self not in turns else 0)
                turns.setdefault(self, []).append(time.time())
                resume(self)

            def checked(self, cell):
                self.let_go()
                commits = self.link.commits()
                both = zip(commits.times, commits.remote_lsns)
                times = [t for t, lsn in both if lsn > self.backlog.start]
                every = [(at, replay) for replay, starts in turns.items() for at in starts]
                for moment in times if cell.workload != "probe" else []:
                    began, whose = max((t for t in every if t[0] <= moment), default=(0, None))
                    # A signal takes a moment to reach a process on another CPU.
                    strays.extend([moment] * (whose is not self and moment - began > 0.005))
                return close(self, cell)

            monkeypatch.setattr(Replay, "resume", late)
            monkeypatch.setattr(Replay, "close", checked)
            assert_no_regression(pa_drain("indepK10", 16, subscription={"binary": True}))
            assert max(map(len, turns.values())) > 2
            assert not strays
    """)
    options = ["--pa-force-streaming", "--pa-rounds=1", "--pa-transactions=400", "--pa-cut=0"]
    record = run("--pa-bin=a=pg18", "--pa-bin=b=pg18", *options, status=5).record
    assert record.tests[0].outcome == "inconclusive"


def test_a_broken_commit_order_that_leaves_the_right_rows_is_caught(run, folder):
    """As it commits, one transaction says that it is an early one of the publisher's."""
    late = """
        CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_replication_origin_xact_setup('0/ABC', now());
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t DEFERRABLE INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.id = 200) EXECUTE FUNCTION late();
        ALTER TABLE t ENABLE REPLICA TRIGGER late"""
    (test,) = run("--pa-bin=pg18", *ONCE, folder(subscriber_sql=late), status=1).record.tests
    both = r"commit at 0/\w{7} \(xid \d+ here\) was committed before .* at 0/ABC \(xid \d+ here\)"
    assert re.search(f"commit order is broken .*{both}", test.message)


def test_settings_neither_blind_nor_mislead_a_check(run, folder, pytester):
    settings = [
        "sub.timezone=Asia/Tokyo",
        "sub.extra_float_digits=-5",
        "track_commit_timestamp=on",
        "cluster_name=parallel",
        "data_checksums=on",
        "pub.logical_decoding_work_mem=1GB",
    ]
    times = folder(
        schema_sql="CREATE TABLE t (id int PRIMARY KEY, at timestamptz, n float8)",
        load_sql="INSERT INTO t SELECT generate_series(1, 400), now(), random()",
        add_pgbench="\\set id random(1, 400)\nUPDATE t SET at = now() WHERE id = :id;",
        subscriber_sql="SELECT 1 / current_setting('data_checksums')::bool::int",
    )
    options = [*ONCE, "--pa-transactions=16", times, "--pa-workloads=streamK1000"]
    record = run("--pa-bin=pg18", *options, *(f"--pa-set={s}" for s in settings), status=5).record
    assert [(s.worker_share, s.values["stream_bytes"]) for s in record.samples] == [(0, 0)] * 2
    assert "logical_decoding_work_mem=1GB" in record.workloads["streamK1000"]
    assert record.builds[0].subscriber_settings["data_checksums"] == "on"
    assert "conflict" not in (pytester.path / "out/logs/pg18-subscriber.log").read_text()


def test_a_script_that_blocks_shows_progress_and_is_named(run, folder, monkeypatch):
    monkeypatch.setattr("pytest_parallel_apply.plugin.progress._QUIET_SECONDS", 0.3)
    blocked = (
        folder(add_pgbench="SELECT pg_sleep(1000);"),
        folder("b", load_sql="SELECT pg_sleep(1000)"),
    )
    result = run("--pa-bin=pg18", *ONCE, *blocked, "--pa-hang-time=0.5", status=1)
    assert result.text.count("  recording 24 transactions of planted on pg18") > 1
    for test, name in zip(result.record.tests, ("add.pgbench", "load.sql"), strict=True):
        assert re.match(f"the workload is at fault: .*/{name} wrote nothing", test.message)
