import re

import pytest

_DEFECTS = {
    "lost_parent": (
        "parents",
        "IF (SELECT count(*) FROM public.parents) = 0 THEN RETURN NULL; END IF;",
        "foreign key",
    ),
    "lost_row": (
        "items",
        "IF NEW.note = 'after the abort' THEN RETURN NULL; END IF;",
        r"table items \(id, note\) differs.*only on the publisher: +\(\d+,",
    ),
    "wrong_value": (
        "items",
        "IF NEW.note = 'after the abort' THEN NEW.note := 'wrong'; END IF;",
        r"table items .*only on the subscriber: \(\d+,wrong\)",
    ),
    "doubled": (
        "commits",
        """IF NEW.n = 100 AND pg_trigger_depth() = 1 THEN
               INSERT INTO public.commits VALUES (100);
           END IF;""",
        r"applied twice: table commits .*first: 100",
    ),
    # Transaction 100 shows only with 600, so the rows are right in the end.
    "reordered": (
        "commits",
        """IF NEW.n = 100 AND pg_trigger_depth() = 1 THEN RETURN NULL; END IF;
           IF NEW.n = 600 THEN
               PERFORM pg_sleep(0.3);
               INSERT INTO public.commits VALUES (100);
           END IF;""",
        r"commit order is broken: table commits",
    ),
    "torn": (
        "commits",
        """IF NEW.n = 100 THEN INSERT INTO public.accounts VALUES (0, 1); END IF;
           IF NEW.n = 600 THEN PERFORM pg_sleep(0.3); DELETE FROM public.accounts WHERE id = 0;
           END IF;""",
        r"atomicity is broken: table accounts",
    ),
}
_PLANT = """
    CREATE FUNCTION plant() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF current_setting('max_parallel_apply_workers_per_subscription') <> '0' THEN {body} END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER plant BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION plant();
    ALTER TABLE {table} ENABLE REPLICA TRIGGER plant;
"""


@pytest.mark.parametrize(
    "release", [*(pytest.param(old, marks=pytest.mark.soak) for old in ("pg16", "pg17")), "pg18"]
)
def test_releases_pass_and_every_crash_is_followed_by_recovery(run, pytester, release):
    runs = run(f"--pa-bin={release}", "pa/test_oracle.py", status=0).record.oracles
    assert [r.scenario for r in runs] == ["fk", "two_phase", "unique", "mixed", "crash"]
    assert all(r.verdict == "pass" and r.workers_started and r.live_checks for r in runs)
    log = (pytester.path / f"out/logs/{release}-subscriber.log").read_text()
    after_each_crash = log.split("received immediate shutdown request")[1:-1]
    assert len(after_each_crash) == len(runs[-1].recoveries) == 3
    for text in after_each_crash:
        assert re.search("not properly shut down.*redo starts.*redo done", text, re.DOTALL)


@pytest.mark.parametrize(
    "names", [list(_DEFECTS)[2::4], pytest.param(list(_DEFECTS), marks=pytest.mark.soak)]
)
def test_planted_defects_are_caught(run, pytester, names):
    defects = {name: _DEFECTS[name] for name in names}
    cases = [
        ("fk" if table == "parents" else "mixed", _PLANT.format(table=table, body=body))
        for table, body, _ in defects.values()
    ]
    pytester.makepyfile(f"""
        import pytest

        @pytest.mark.parametrize("scenario, sql", {cases!r}, ids={names!r})
        def test_it(pa_oracle, scenario, sql):
            pa_oracle(scenario, subscriber_sql=sql)
    """)
    tests = run("--pa-bin=pg18", status=1).record.tests
    for test, (name, (_, _, words)) in zip(tests, defects.items(), strict=True):
        rerun = rf"seed: 7\n  rerun: pytest .*--pa-seed=7 .*test_it\[{name}\]"
        assert re.search(f"with 16 workers.*{words}.*{rerun}", test.message, re.DOTALL)


def test_it_says_when_no_worker_took_part(run):
    result = run("--pa-bin=pg15", "pa/test_oracle.py::test_oracle[unique]", status=5)
    assert "no parallel worker took part" in result.text


# The publisher dawdles so that a TRUNCATE comes between a subtransaction's abort and its commit,
# and commits last. The subscriber dawdles before that subtransaction's rows.
_DAWDLE = """
    CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF current_setting('session_replication_role') = TG_ARGV[0] THEN
            PERFORM pg_sleep(TG_ARGV[1]::float);
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER aborted AFTER INSERT ON items FOR EACH ROW
        WHEN (NEW.note = 'after the abort') EXECUTE FUNCTION dawdle('origin', '0.01');
    CREATE TRIGGER truncated AFTER TRUNCATE ON scratch EXECUTE FUNCTION dawdle('origin', '0.05');
    CREATE TRIGGER doomed AFTER INSERT ON items FOR EACH ROW
        WHEN (NEW.note = 'must not survive') EXECUTE FUNCTION dawdle('replica', '0.02');
    ALTER TABLE items ENABLE REPLICA TRIGGER doomed;
"""


@pytest.mark.soak
def test_a_truncate_beside_an_aborted_subtransaction_is_no_deadlock(run, pytester):
    pytester.makepyfile(f"""
        from dataclasses import replace
        from pytest_parallel_apply.workloads.scenarios import SCENARIOS

        def test_it(pa_oracle):
            mixed = SCENARIOS["mixed"]
            SCENARIOS["mixed"] = replace(mixed, tables=mixed.tables + {_DAWDLE!r})
            pa_oracle("mixed")
    """)
    (oracle,) = run("--pa-bin=pg18", status=0, own_process=True).record.oracles
    assert oracle.verdict == "pass"
    assert oracle.workers_started
