"""Each cost is planted in one role, and must fail that role's gate alone."""

import pytest

BUILDS = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18", "--pa-workers=0", "--pa-tolerance=99%"]
# Prepared statements stay in the apply worker until it exits.
LEAK = """
    CREATE FUNCTION leak(id bigint) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
        EXECUTE format('PREPARE %I AS SELECT %L', 'p' || id, repeat('x', 30000));
        RETURN true;
    END $$;
    ALTER TABLE t ADD CHECK (public.leak(id));
"""


def only_on_bad(sql):
    return f"SELECT :'pa_build' = 'bad' AS bad \\gset\n\\if :bad\n{sql}\n\\endif\n"


def verdicts(result):
    return {gate.metric: gate.verdict for gate in result.record.gates if gate.kind == "cost"}


def test_a_leak_in_the_apply_worker(run, folder):
    limits = [f"--pa-max-cost={role}_memory=20%" for role in ("apply", "decode")]
    options = [folder(subscriber_sql=only_on_bad(LEAK)), "--pa-transactions=400"]
    result = run(*BUILDS, *options, *limits, status=1)
    assert verdicts(result) == {"apply_memory": "fail", "decode_memory": "pass"}
    assert "bad has higher apply memory than good" in result.text


@pytest.mark.alone
@pytest.mark.soak
def test_more_cpu_in_the_walsender_alone(run, folder):
    """It is all in a transaction's first row. Apply would spend CPU on waking for each row."""
    files = {
        "schema_sql": "CREATE TABLE t (n int); CREATE PUBLICATION p FOR TABLE t;"
        + only_on_bad("ALTER PUBLICATION p SET TABLE t WHERE (md5(repeat('x', n)) <> '');"),
        "add_pgbench": "INSERT INTO t SELECT (i = 1)::int * 4e6 FROM generate_series(1, 600) i;",
        "workload_toml": 'publications = ["p"]',
    }
    limits = ["--pa-max-cost=apply_cpu=300%", "--pa-max-cost=decode_cpu=100%"]
    options = [folder(**files), "--pa-transactions=8"]
    result = run(*BUILDS, *options, *limits, status=1)
    assert verdicts(result) == {"apply_cpu": "pass", "decode_cpu": "fail"}


def test_the_bytes_spilled_are_those_of_a_slot_decoded_by_hand(run, pytester):
    pytester.makepyfile("""
        def test_it(pa_pair):
            pa_pair.execute("CREATE TABLE t (n int)")
            source = pa_pair.publisher
            with pa_pair.backlog():
                source.execute("SELECT pg_create_logical_replication_slot('hand', 'test_decoding')")
                for _ in range(4):
                    source.execute("INSERT INTO t SELECT generate_series(1, 3000)")
            sample = pa_pair.drain()
            source.execute("SELECT count(*) FROM pg_logical_slot_get_changes('hand', NULL, NULL)")
            spilled = "SELECT spill_bytes FROM pg_stat_replication_slots WHERE slot_name = 'hand'"
            by_hand = source.value(spilled)
            source.execute("SELECT pg_drop_replication_slot('hand')")
            assert 4 * sample.values["spill_bytes"] == by_hand > 1_000_000
            assert 3000 * 50 < sample.values["wal_bytes"] < 3000 * 100
            assert (sample.values["stream_bytes"], sample.rows_per_transaction) == (0, 3000)
    """)
    options = ["--pa-set=logical_decoding_work_mem=64kB", "--pa-subscription=streaming=off"]
    run("--pa-bin=pg18", *options, status=0)


@pytest.mark.soak
def test_a_build_that_takes_runaway_memory_fails_its_cell(run, folder, monkeypatch):
    monkeypatch.setattr("pytest_parallel_apply.postgres.machine.runaway_memory", lambda: 30 << 20)
    slow = f"{LEAK} ALTER TABLE t ADD CHECK (id < 800 OR pg_sleep(1) IS NOT NULL);"
    options = [folder(subscriber_sql=only_on_bad(slow)), "--pa-transactions=800", "--pa-cut=0"]
    (test,) = run(*BUILDS, *options, status=1).record.tests
    assert test.message.startswith("the candidate bad is at fault: runaway memory: ")


@pytest.mark.soak
def test_a_few_more_instructions_are_found_and_their_function_is_named(run, folder, pytester):
    pytester.makepyfile("""
        from pytest_parallel_apply import assert_cost
        def test_it(pa_drain): assert_cost(pa_drain("./planted", 0), "apply_instructions", 0.01)
    """)
    check = "ALTER TABLE t ADD CHECK (length(repeat('x', n * :length)) > 0);"
    folder(subscriber_sql=f"\\set length 1\n{only_on_bad(chr(92) + 'set length 150')}{check}")
    result = run(*BUILDS[:2], "--pa-transactions=200", status=1)
    (gate,) = result.record.gates
    assert 1.02 < 1 / gate.ratio < 1.2
    assert gate.whole[0].value == pytest.approx(gate.whole[1].value, rel=0.005)
    result.stdout.fnmatch_lines(["  +* repeat (* per transaction)"])
    assert len(list(pytester.path.glob("out/profiles/callgrind.out.*"))) == 2


def test_a_build_that_valgrind_cannot_run_gets_the_cause(run, open_folder, monkeypatch):
    (open_folder / "valgrind").write_text("#!/bin/sh\necho 'valgrind: unhandled instruction'\n")
    (open_folder / "valgrind").chmod(0o755)
    monkeypatch.setenv("PATH", str(open_folder))
    options = ["--pa-workloads=hot10", "--pa-workers=0", "--pa-rounds=1", "--pa-transactions=8"]
    (test,) = run("--pa-bin=pg18", *options, "--pa-instructions", status=1).record.tests
    assert "Valgrind cannot run this build" in test.message
    assert "unhandled instruction" in test.message
