"""Composed workloads, wherever a workload's name goes."""

import re
import subprocess

import pytest

from pytest_parallel_apply.cli import main
from pytest_parallel_apply.report.summary import summarised
from pytest_parallel_apply.workloads.composed import covering, naming
from pytest_parallel_apply.workloads.composed.feature import EFFECTS

BUILDS = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18", "--pa-set=bad:plant.on=yes"]
ONCE = ["--pa-workers=0", "--pa-rounds=1", "--pa-transactions=8"]


@pytest.fixture
def plant(monkeypatch):
    """The AFTER trigger also runs `statement` on the build `bad`, in a design that `fits`."""

    def plant(statement, fits=lambda design: True):
        def effect(design, size, plain=EFFECTS["after_trigger"]):
            plain(design, size)
            planted = f"IF current_setting('plant.on', true) = 'yes' THEN {statement}; END IF;"
            design.on_subscriber[:] = [
                text.replace("BEGIN\n", f"BEGIN\n{planted * fits(design)}")
                for text in design.on_subscriber
            ]

        monkeypatch.setitem(EFFECTS, "after_trigger", effect)

    return plant


def said(result):
    return " ".join(result.text.partition("= parallel apply =")[2].split())


def test_every_feature_leaves_the_right_rows(run):
    rows = [
        naming.without(covering._sized(row), ["crowded", "sequences"])
        for row in covering._crowded()
    ]
    names = [*map(naming.spell, rows), "upsert+spilled+all_tables+crowded120"]
    names.append("update+streamed+two_phase+binary+origin_none+origin+aborted")
    record = run("--pa-bin=pg18", f"--pa-workloads={','.join(names)}", *ONCE, status=5).record
    assert [sample.workload for sample in record.samples] == names
    assert not record.notes


@pytest.mark.soak
def test_a_trigger_that_misses_a_row_makes_wrong_rows(run, plant):
    plant("IF NEW.id = 205 THEN RETURN NULL; END IF")
    result = run(*BUILDS, "--pa-workloads=after_trigger+row_filter", *ONCE, status=1)
    assert re.search(
        r"bad is at fault: wrong rows .*\s+the workload's check .*\s+\(205,\)", result.text
    )


@pytest.mark.usefixtures("no_valgrind")
@pytest.mark.soak
def test_a_finding_is_shrunk_and_told_once_with_its_command(run, plant):
    plant("RAISE WARNING 'planted'", lambda design: bool(design.row_filter))
    names = "update+row_filter+indexes+after_trigger,delete+row_filter+indexes+after_trigger"
    result = run(
        *BUILDS, "--pa-survey=only", f"--pa-workloads={names},wide+after_trigger", status=1
    )
    (sentence,) = [finding.text for finding in summarised(result.record).findings]
    assert 'bad logs "WARNING: planted" in insert+row_filter+after_trigger' in sentence
    assert "The publication has a row filter. The subscriber has an AFTER trigger." in sentence
    assert "--pa-survey=only --pa-workloads=insert+row_filter+after_trigger" in said(result)


@pytest.mark.soak
@pytest.mark.alone
def test_a_cost_that_grows_is_found_by_counts_and_timed_at_a_large_size(run, plant, monkeypatch):
    seen = "current_setting('plant.seen', true)"
    plant(f"PERFORM set_config('plant.seen', concat({seen}, repeat('x', 20)), true)")
    only = [naming.parse("insert+rows500+toast1+after_trigger")]
    monkeypatch.setattr(covering, "default_set", lambda _: list(map(covering.Composed.of, only)))
    monkeypatch.setattr(
        "pytest_parallel_apply.workloads.catalog.select",
        lambda word, _: [covering.Composed("insert")],
    )
    others = [f"--deselect=pa/test_{name}" for name in ("drain", "table", "oracle")]
    result = run(*BUILDS, *others, status=1)
    assert "The gap grows with the number in rows" in said(result)
    timed = {gate.workload: gate.verdict for gate in result.record.gates if gate.family == "drain"}
    assert timed["insert+rows20000+after_trigger"] == "fail"


@pytest.mark.soak
@pytest.mark.usefixtures("no_valgrind")
@pytest.mark.parametrize("release", ["pg15", "pg16", "pg17", "pg18"])
def test_the_whole_set_runs_validly_and_finds_nothing_against_itself(run, release):
    record = run(
        f"--pa-bin=a={release}", f"--pa-bin=b={release}", "--pa-survey=only", status=5
    ).record
    assert {test.outcome for test in record.tests} <= {"passed", "skipped"}
    # CPU time is told from 1.2x, which the tests that run beside this one can cause.
    assert {each.side for each in record.findings if each.kind != "cpu"} <= {"shared"}


@pytest.mark.usefixtures("no_valgrind")
@pytest.mark.soak
def test_the_oracle_live_load_and_the_life_cycle(run, pytester):
    pytester.makepyfile("""
        def test_oracle(pa_oracle):
            (run,) = pa_oracle("key_change+toast+row_filter", workers=2)
            assert run.live_checks

        def test_live(pa_live):
            assert pa_live.lag("delete+two_phase+origin", workers=0).measure(1)[0].transactions > 8
    """)
    ids = [f"pa/test_survey.py::test_survey[{n}]" for n in ("life_cycle", "partial_serialize")]
    tests = run("--pa-bin=pg18", "--pa-live-rate=100", ".", *ids, status=0).record.tests
    assert [test.outcome for test in tests] == ["passed"] * 4
    log = (pytester.path / "out/logs/pg18-subscriber.log").read_text()
    assert "will serialize the remaining changes" in log


@pytest.mark.soak
def test_a_written_workload_runs_again_and_by_hand(run, open_folder, pg18, as_user):
    names = ["key_change+subscriber_partitioned+conflict+before_trigger", "bulk_delete3000"]
    for name in names:
        assert main(["workloads", name, f"--out={open_folder / name}"]) == 0
        script = ["sh", open_folder / name / "repro.sh", pg18 / "bin", "transactions=16"]
        assert b"applied 16 transactions" in subprocess.check_output(script, cwd="/", **as_user)
    folders = [f"--pa-workloads={open_folder / name}" for name in names]
    record = run("--pa-bin=pg18", *folders, *ONCE, status=5).record
    assert [sample.transactions for sample in record.samples] == [8, 8]


def test_the_warm_up_meets_every_one_of_many_tables(run, folder):
    """The backlog's own 8 transactions would leave most of them empty."""
    tables = "SELECT format('CREATE TABLE t%s (n int)', generate_series(1, 60)) \\gexec"
    empty = "SELECT relname FROM pg_class WHERE relname ~ '^t[0-9]' AND pg_relation_size(oid) = 0"
    insert = "\\set n random(1, 60)\nINSERT INTO t:n VALUES (1);"
    many = folder(schema_sql=tables, add_pgbench=insert, workload_toml=f'check = "{empty}"')
    (sample,) = run("--pa-bin=pg18", many, *ONCE, status=5).record.samples
    assert sample.transactions == 8
