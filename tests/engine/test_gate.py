"""Known findings and shards, in a made-up world."""

import shutil

import pytest

from pytest_parallel_apply import record
from pytest_parallel_apply.cli import main
from pytest_parallel_apply.judging import known
from pytest_parallel_apply.record import Finding, FindingKind, Gate, Known, Record, Side

PLACES = {"slow": "hot10", "stall": "enable"}


def planted(*symptoms):
    def effects(step):
        own = [each for each in symptoms if PLACES.get(each, "toast") in step.workload]
        return own if step.build else ()

    return effects


def accept(result, capsys):
    capsys.readouterr()
    assert main(["accept", "out"]) == 0
    (result.folder / "known.toml").write_text(capsys.readouterr().out)
    return "--pa-known=known.toml"


@pytest.mark.parametrize("symptom", ["leak", "warning", "peak", "work", "slow", "crash", "stall"])
def test_an_accepted_finding_passes_and_hides_no_other(compare, capsys, symptom):
    option = accept(compare(planted(symptom), status=1), capsys)
    assert main(["judge", "out", "--known=known.toml"]) == 0
    result = compare(planted(symptom), option, status=0)
    assert "Accepted, and still there" in result.mail
    assert "failed" not in result.parseoutcomes()
    other = "slow" if symptom == "crash" else "leak" if symptom == "warning" else "warning"
    compare(planted(symptom, other), option, status=1)


@pytest.mark.parametrize(
    ("symptom", "size", "smaller"), [("leak", "64.0", "50"), ("slow", "2.0", "1.5")]
)
def test_an_accepted_finding_that_grows_fails_again(compare, capsys, symptom, size, smaller):
    option = accept(result := compare(planted(symptom), status=1), capsys)
    path = result.folder / "known.toml"
    path.write_text(path.read_text().replace(f" = {size}", f" = {smaller}"))
    assert "Larger than accepted" in compare(planted(symptom), option, status=1).mail


def test_reports_say_that_a_slowdown_was_held_to_its_accepted_size(compare, capsys):
    option = accept(result := compare(planted("slow"), status=1), capsys)
    compare(planted("slow"), option, status=0)
    assert "pass, accepted" in (result.folder / "out/report.html").read_text()
    stricter = (result.folder / "known.toml").read_text().replace(" = 2.0", " = 1.5")
    (result.folder / "stricter.toml").write_text(stricter)
    grown = compare(planted("slow"), "--pa-known=stricter.toml", status=1)
    assert "its accepted size allows 0.61x" in " ".join(grown.outlines)
    main(["judge", "out", "--known=known.toml", "--out=again"])
    [command] = record.load(result.folder / "again").commands
    assert [word for word in command.split() if "--pa-known" in word] == [option]


def test_a_leak_that_is_large_in_one_workload_cannot_grow_unseen_in_another(compare, capsys):
    def leaking(*more):
        def effects(step):
            if not step.build:
                return []
            return ["large leak"] if "toast" in step.workload else ["leak", *more]

        return effects

    option = accept(compare(leaking(), status=1), capsys)
    compare(leaking(), option, status=0)
    grown = compare(leaking("another leak"), option, status=1)
    assert "Larger than accepted, or in more places: leak:decode_leak:cache" in grown.mail
    compare(leaking("another leak"), accept(grown, capsys), status=0)


@pytest.mark.parametrize("symptom", ["leak", "peak"])
def test_what_is_accepted_in_one_workload_fails_in_another(compare, capsys, symptom):
    option = accept(compare(planted(symptom), status=1), capsys)
    everywhere = compare(lambda step: [symptom] if step.build else [], option, status=1)
    assert "or in more places" in everywhere.mail


def test_shrinking_does_not_accept_a_leak_in_a_workload_that_is_already_least(compare, capsys):
    def leaking(step):
        return ["leak"] if step.build and "toast" in step.workload else []

    named = "--pa-survey=only", "--pa-workloads=insert+toast"
    result = compare(leaking, *named, status=1)
    assert any(each.derived for each in result.record.samples)
    option = accept(result, capsys)
    path = result.folder / "known.toml"
    assert "size =" not in path.read_text()
    compare(leaking, *named, option, status=0)
    path.write_text(path.read_text().replace("insert+toast-w0", "hot10-w0"))
    assert failing(compare(leaking, *named, option, status=1).record) == ["leak:decode_leak:cache"]


@pytest.mark.parametrize(
    ("kind", "cell", "size", "is_accepted"),
    [
        (FindingKind.LEAK, ("hot10", 4), 15_000, True),
        (FindingKind.LEAK, ("hot10", 0), 15_000, False),
        (FindingKind.LEAK, ("hot10", 2), 20, True),
        (FindingKind.LEAK, ("hot10", 2), 15_000, False),
        (FindingKind.MEMORY, ("hot10", 0), 24, True),
        (FindingKind.MEMORY, ("hot10", 0), 26, False),
    ],
)
def test_each_cell_is_held_to_its_own_size(kind, cell, size, is_accepted):
    entry = Known(f"{kind}:metric", cells={"hot10-w0": 20, "hot10-w4": 16_000})
    where = {"build": "new", "workload": cell[0], "workers": cell[1], "family": "survey"}
    finding = Finding(**where, kind=kind, side=Side.WORSE, metric="metric", after=size)
    known.accept([finding], Record(known=[entry]))
    assert bool(finding.accepted) == is_accepted


def test_a_count_that_passed_narrowly_is_accepted_too(compare, capsys):
    compare(planted("just over"), status=1)
    option = accept(compare(planted("just under"), status=0), capsys)
    assert "gone in this run" not in compare(planted("just under"), option, status=0).mail
    compare(planted("just over"), option, status=0)
    compare(planted("work"), option, status=1)


@pytest.mark.parametrize(
    ("in_the_mix", "in_fewer_features", "status"),
    [
        (["a little"], ["work"], 0),
        (["a little other"], ["other work"], 1),
        (["a little", "a little other"], ["work", "a little other"], 0),
    ],
    ids=["the accepted cost", "another cost", "another that stays small"],
)
def test_only_a_new_cost_fails_in_a_shrunk_workload(
    compare, capsys, in_the_mix, in_fewer_features, status
):
    def accepted(step):
        return ["work"] if step.build and step.workload == "delete+indexes" else []

    def also_in_toast(step):
        if not step.build or "toast" not in step.workload:
            return accepted(step)
        return in_the_mix if step.workload == "update+toast+row_filter" else in_fewer_features

    option = accept(compare(accepted, "--pa-survey=only", status=1), capsys)
    compare(also_in_toast, "--pa-survey=only", option, status=status)
    # As in a shard, the workload with the accepted count does not run.
    compare(also_in_toast, "--pa-survey=only", option, "-k", "toast", status=status)


def test_a_count_that_was_accepted_in_a_shrunk_workload_cannot_grow(compare, capsys):
    def costing(*in_fewer_features):
        def effects(step):
            if not step.build or "toast" not in step.workload:
                return []
            return ["a little"] if step.workload == "update+toast+row_filter" else in_fewer_features

        return effects

    option = accept(compare(costing("just over"), "--pa-survey=only", status=1), capsys)
    compare(costing("just over"), "--pa-survey=only", option, status=0)
    compare(costing("work"), "--pa-survey=only", option, status=1)


@pytest.mark.parametrize(("size", "is_accepted"), [(39, True), (41, False)])
def test_a_peak_in_a_timed_run_may_double(size, is_accepted):
    where = {"build": "new", "workload": "hot10", "workers": 4, "family": "drain"}
    peak = Finding(**where, kind=FindingKind.MEMORY, side=Side.WORSE, metric="metric", after=size)
    known.accept([peak], Record(known=[Known("memory:metric", 20)]))
    assert bool(peak.accepted) == is_accepted


def test_a_finding_is_called_gone_only_if_its_test_ran(compare, capsys):
    option = accept(compare(planted("leak"), status=1), capsys)
    assert "gone in this run: leak:decode_leak:cache" in compare(planted(), option).mail
    assert "gone in this run" not in compare(planted(), option, "-k", "test_event").mail


@pytest.fixture
def shards(compare):
    def shards(effects, count, *options):
        steps = []
        for number in range(1, count + 1):
            result = compare(effects, f"--pa-shard={number}/{count}", *options)
            assert result.ret != 5
            shutil.move("out", f"{number}of{count}")
            steps += [(s.build, s.workload, s.how) for s in result.world.steps if s.how != "timed"]
        return [f"{number}of{count}" for number in range(1, count + 1)], steps

    return shards


def failing(found):
    return sorted(each.key for each in found.findings if each.fails)


@pytest.mark.parametrize("fault", ["leak", "crash"])
def test_merged_shards_have_the_findings_of_a_whole_run(compare, shards, tmp_path, fault):
    effects = planted(fault, "slow", "stall")
    whole = compare(effects, status=1).record
    folders, _ = shards(effects, 3)
    assert main(["merge", *folders, f"--out={tmp_path}/all"]) == 1
    merged = record.load(tmp_path / "all")
    # Only a whole run shrinks a failure, which then stands a second time under its origin's key.
    shrunk = [each.key for each in whole.findings if each.failure and each.derived]
    assert len(shrunk) == (1 if fault == "crash" else 0)
    assert set(shrunk) <= set(failing(merged))
    assert sorted(failing(merged) + shrunk) == failing(whole)
    assert sorted(merged.planned) == sorted(whole.planned)
    assert any(each.derived for each in whole.samples)
    assert not any(each.derived for each in merged.samples)


def test_no_work_is_done_twice_and_only_all_shards_are_green(compare, shards, capsys):
    folders, steps = shards(planted(), 3)
    assert len(steps) == len(set(steps))
    assert main(["merge", *folders, "--out=all"]) == 0
    assert main(["merge", *folders[1:], "--out=some"]) == main(["judge", folders[0]]) == 5
    assert "of 3 shards, these are missing: 1" in capsys.readouterr().out
    compare(planted(), "--pa-shard=1/3")
    assert main(["merge", *folders, "out", "--out=doubled"]) == 4
    assert "the shard 1/3 was given twice" in capsys.readouterr().err
    compare(planted(), "--pa-shard=1/3", "--pa-tolerance=20%")
    assert main(["merge", "out", *folders[1:], "--out=mixed"]) == 4
    assert "the shards are not of one run" in capsys.readouterr().err
    compare(planted(), "--pa-shard=1/3", "--pa-time-budget=1h")
    assert main(["merge", "out", *folders[1:], "--out=mixed"]) == 4


def test_an_accepted_stall_cannot_turn_into_a_wait_without_an_end(compare, pytester):
    pytester.makefile(".toml", known='[[finding]]\nkey = "stall:event_time:*"\nsize = 10')
    for symptom, status in (("stall", 0), ("hang", 1)):

        def effects(step, symptom=symptom):
            return [symptom] if step.build and "enable" in step.workload else []

        compare(effects, "--pa-known=known.toml", "-k", "test_event", status=status)


def test_an_accepted_crash_hides_no_wrong_rows_in_its_workload(compare, capsys):
    option = accept(compare(planted("crash"), status=1), capsys)
    symptoms = iter(["crash"])

    def crash_and_then_wrong_rows(step):
        return [next(symptoms, "wrong rows")] if step.build and "toast" in step.workload else []

    compare(crash_and_then_wrong_rows, option, status=1)


def test_a_pattern_accepts_a_slowdown_and_no_verdict():
    gate = Gate(
        build="new",
        workload="hot10",
        workers=4,
        kind="regression",
        metric="rate",
        threshold=0.9,
        ratios=[],
        ratio=None,
        low=None,
        high=None,
        verdict="inconclusive",
        reason="",
        against_build="old",
        against_workers=4,
    )
    held = known.held_to([Known("speed:drain:*:*", 2)], gate)
    assert (held.threshold < gate.threshold, held.any_verdict) == (True, False)
