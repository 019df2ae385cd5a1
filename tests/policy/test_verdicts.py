"""Evidence that must not be green, or not red, in whole runs on made-up timings."""

import json
import random

import pytest

from pytest_parallel_apply import record
from pytest_parallel_apply.cli import main
from pytest_parallel_apply.errors import RecordError
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.judging.status import exit_status

SAME = "lambda arm: 100"
SOUND = f"def test_sound(pa_drain): assert_gates(pa_drain({SAME}, name='sound'))"


def in_turn(rates, assertion="assert_gates(%s)", arguments=""):
    """A test in which b has these rates, round after round, and a has 100."""
    cell = f"pa_drain(lambda arm: next(rates) if arm.build == 'b' else 100, {arguments})"
    return (
        f"import itertools\nrates = itertools.cycle({rates})\n"
        f"def test_it(pa_drain): {assertion % cell}\n"
    )


def costing(before, after, metric, assertion):
    values = f"dict(values=dict({metric}={before} if arm.build == 'a' else {after}))"
    return in_turn([100], assertion, f"fields=lambda arm: {values}")


@pytest.mark.parametrize("rates", [[100, 100, 100, 10], [100] * 7 + [10] * 3, [100] * 11 + [10]])
def test_a_gross_round_that_recurs_is_never_outvoted(play, rates):
    assert "though not in most" in play(in_turn(rates), status=1).text


def test_a_run_that_never_ends_in_every_fourth_round_fails(play):
    short = "dict(shortfall='it did not end') if arm.build == 'b' and not next(rates) else {}"
    source = "import itertools\nrates = itertools.cycle([1, 1, 1, 0])\n"
    source += f"def test_it(pa_drain): assert_gates(pa_drain({SAME}, fields=lambda arm: {short}))"
    play(source, status=1).stdout.fnmatch_lines(["*(it did not end in * of * rounds)"])


def test_a_lone_outlier_gets_more_rounds_and_does_not_fail(play):
    (gate,) = play(in_turn([100, 100, 10] + [100] * 99), status=0).record.gates
    assert len(gate.whole + gate.sliced) == 23


@pytest.mark.parametrize(
    ("rates", "status"), [([100] * 6 + [70] * 99, 1), ([80] * 7 + [100] * 99, 0)]
)
def test_all_of_a_fixed_number_of_rounds_count(play, rates, status):
    source = f"import conftest\nconftest.MadeUp.can_slice = False\n{in_turn(rates)}"
    assert len(play(source, "--pa-rounds=30", status=status).record.gates[0].ratios) == 30


def test_rows_that_were_never_checked_are_not_green_beside_a_pass(play):
    source = in_turn([100], arguments="fields=lambda arm: dict(cut=True)") + SOUND
    assert "no content was checked, so the run cannot pass" in play(source, status=5).text


def test_of_a_round_that_is_discounted_and_a_shortfall_the_worse_holds(play):
    both = "dict(discounted='late', shortfall='behind') if arm.build == 'b' else {}"
    play(in_turn([100], arguments=f"fields=lambda arm: {both}"), status=1)


@pytest.mark.parametrize(("tolerance", "status"), [("5%", 1), ("20%", 0)])
def test_a_cell_that_neither_build_applies_in_parallel_is_judged(play, tolerance, status):
    source = f"""
        def test_it(pa_drain, _pa_context):
            _pa_context.built_in = True
            assert_gates(pa_drain(lambda arm: 85 if arm.build == "b" else 100, 4, unable="ab"))
        {SOUND}
    """
    play(source, f"--pa-tolerance={tolerance}", status=status)


WHOLE_ARE_SLOW = """
    def test_it(pa_drain, monkeypatch):
        import conftest
        run = conftest.MadeUp.run

        def slept(self, arm, method):
            sample = run(self, arm, method)
            sample.busy_share = 1.0
            sample.seconds /= {ratio} if (arm.build, method) == ("b", "whole") else 1
            return sample

        monkeypatch.setattr(conftest.MadeUp, "run", slept)
        {assertion}
"""


@pytest.mark.parametrize(
    ("ratio", "assertion"),
    [(0.5, "assert_cost(%s, 'rate', 0.1)"), (0.84, "assert_no_regression(%s)")],
)
def test_slices_do_not_hide_slow_whole_drains(play, ratio, assertion):
    play(WHOLE_ARE_SLOW.format(ratio=ratio, assertion=assertion % f"pa_drain({SAME})"), status=1)


def test_a_meter_that_reads_nothing_is_no_win(play):
    source = costing(20, 0, "apply_cpu", "assert_cost(%s, 'apply_cpu')")
    assert "apply_cpu cannot be measured" in play(source, status=5).text


BREAKS = """
    from pytest_parallel_apply.errors import InvalidDrain

    def broken(arm):
        error = InvalidDrain("wrong rows: planted")
        error.build = arm.build
        raise error

    def on(labels):
        return lambda arm: broken(arm) if arm.build in labels else 100

    {sound}
"""


def breaking(source):
    return BREAKS.format(sound=SOUND) + source


def test_a_mark_for_a_slow_cell_does_not_cover_wrong_rows(play):
    source = """
    @pytest.mark.xfail
    def test_slow(pa_drain): assert_gates(pa_drain(on("b")))
    """
    play(breaking(source), status=1).assert_outcomes(passed=1, failed=1)


def test_a_baseline_that_breaks_while_it_is_explained_is_reported(play):
    source = """
    def test_it(pa_drain, monkeypatch):
        explain = lambda self, arm: broken(arm) if arm.build == "a" else None
        monkeypatch.setattr("conftest.MadeUp.explain", explain)
        assert_gates(pa_drain(lambda arm: 100))
    """
    result = play(breaking(source), "--pa-explain", status=5)
    assert "the baseline a is at fault. Wrong rows: planted" in result.text


def test_a_patch_that_mends_a_break_is_called_that_first(play, pytester):
    play(breaking("    def test_it(pa_drain): assert_gates(pa_drain(on('a')))"), status=5)
    mail = (pytester.path / "out/mail.txt").read_text()
    assert mail.startswith("b mends a failure of a in cell")


@pytest.mark.parametrize("builds", ["ab", "abc"])
def test_what_breaks_every_build_is_the_workloads(play, builds):
    source = f"    def test_it(pa_drain): assert_gates(pa_drain(on({builds!r}), name='mine'))"
    text = play(breaking(source), builds=builds, status=1).text
    assert "the workload mine broke" in text
    assert not any(f" {label} broke" in text for label in builds)
    assert main(["judge", "--bisect", "out"]) == 125


@pytest.mark.parametrize("assertion", ["assert_gain(%s)", "assert_gates(%s)"])
def test_a_gain_of_zero_asks_for_none(play, assertion):
    play(in_turn([100], assertion) + SOUND, "--pa-min-gain=cell=0", status=0)


def test_one_threshold_for_two_workloads_applies_to_both(play, pytester):
    pytester.makeini("[pytest]\npa_min_speedup = other,cell=5")
    play(in_turn([100], arguments="workers=4"), builds="b", status=1)


@pytest.mark.parametrize(
    ("line", "builds", "named"),
    [
        ("pa_min_gain = 5", "b", "--pa-min-gain=5"),
        ("pa_max_cost = lag=1%", "ab", "--pa-max-cost=lag=1%"),
    ],
)
def test_a_threshold_of_the_ini_file_that_reached_no_gate_is_named(
    play, pytester, line, builds, named
):
    pytester.makeini(f"[pytest]\n{line}")
    result = play(in_turn([100], arguments="workers=4"), builds=builds, status=0)
    assert f"{named} reached no gate" in result.text


def test_a_cost_that_was_skipped_in_one_cell_is_not_green(play):
    source = """
        @pytest.mark.parametrize("name", ["old", "new"])
        def test_it(pa_drain, monkeypatch, name):
            too_old = lambda self, label: "a is too old" if name == "new" else None
            monkeypatch.setattr("conftest.MadeUp.unsupported", too_old)
            fields = lambda arm: dict(values=dict(wal_bytes=100))
            assert_gates(pa_drain(lambda arm: 100, name=name, fields=fields))
    """
    play(source, status=0)
    result = play(source, "--pa-max-cost=wal_bytes=50%", status=5)
    assert "a is too old, so the run cannot pass" in result.text


def test_a_threshold_that_lost_to_a_tests_own_is_named_by_pytest_and_judge_alike(play, capsys):
    source = costing(100, 3700, "wal_bytes", "assert_cost(%s, 'wal_bytes', at_most=50)")
    words = "--pa-max-cost=wal_bytes=1% lost to the number that a test gave itself"
    assert words in play(source, "--pa-max-cost=wal_bytes=1%", status=5).text
    play(source, status=0)
    capsys.readouterr()
    assert main(["judge", "out", "--max-cost=wal_bytes=1%"]) == 5
    assert words in capsys.readouterr().out


def test_one_install_with_two_settings_is_compared_with_itself(play):
    source = in_turn([70], arguments="workers=2, unable='a'")
    (gate,) = play(source, "--pa-subscription=a:streaming=off", status=1).record.gates
    assert (gate.threshold, gate.against_workers) == (0.9, 2)


def test_a_slowdown_is_the_finding_and_a_suspension_a_second(play):
    source = """
        import itertools
        suspended = itertools.cycle([False, True, False, False, False, False])
        def test_it(pa_drain):
            now = {}
            def rate(arm):
                now[arm] = bool(arm.workers) and next(suspended)
                return 26 if arm.workers and not now[arm] else 100
            fields = lambda arm: dict(remark="parallel apply suspended" if now[arm] else "")
            assert_speedup(pa_drain(rate, 4, fields=fields))
    """
    result = play(source, builds="b", status=1)
    result.stdout.fnmatch_lines(["*runs at 0.26x*(below it in*, and parallel workers did not*"])


def test_a_gross_failure_in_slices_takes_no_more_rounds(play):
    (gate,) = play(in_turn([5]), status=1).record.gates
    assert len(gate.whole + gate.sliced) == 3


def test_a_cost_under_the_metrics_floor_says_so(play):
    source = costing(1.2, 1.7, "apply_memory", "assert_cost(%s, 'apply_memory', 0.1)")
    assert "the difference is too small to count" in play(source, status=0).text


def test_a_file_that_lacks_a_build_is_refused(play, pytester, capsys):
    play(in_turn([100]), status=0)
    path = pytester.path / "out/results.json"
    saved = json.loads(path.read_text())
    path.write_text(json.dumps(saved | {"builds": saved["builds"][1:]}))
    assert main(["judge", "out"]) == 4
    assert "the build 'a', which its list of builds lacks" in capsys.readouterr().err


GREEN = """
    def test_plain(pa_drain): assert_gates(pa_drain(lambda arm: 100))
    def test_parallel(pa_drain): assert_gates(pa_drain(lambda arm: 100, 4, "parallel"))
    def test_cost(pa_drain):
        fields = lambda arm: dict(values=dict(apply_cpu=9))
        assert_cost(pa_drain(lambda arm: 100, name="cost", fields=fields), "apply_cpu")
"""


def spoilings(saved):
    """Each changes one piece of the evidence in place."""

    def setter(item, **keys):
        return lambda: item.update(keys)

    for key in ("tests", "gates", "samples", "builds"):
        for number in range(len(saved[key])):
            yield lambda key=key, number=number: saved[key].pop(number)
    yield from (setter(saved, state=state) for state in ("running", "interrupted"))
    for test in saved["tests"]:
        yield from (setter(test, outcome=outcome) for outcome in ("error", "not run"))
    for gate in saved["gates"]:
        yield setter(gate, checked=False)
        yield setter(gate, whole=[], sliced=[])
        yield setter(gate, whole=[], sliced=[], ratios=[], verdict="skipped")
        for obstacle in ("unmeasurable", "baseline_broke", "build_broke", "workload_broke"):
            yield setter(gate, obstacle=obstacle)
        for rounds in (gate["whole"], gate["sliced"]):
            for number, round_ in enumerate(rounds):
                yield lambda rounds=rounds, number=number: rounds.pop(number)
                yield from (setter(round_, standing=each) for each in ("lost", "void"))
                yield setter(round_, ratio=0.1, within_noise=False)
                yield setter(round_, value=0)


def test_no_piece_of_a_green_records_evidence_can_be_removed_spoilt_or_skipped(play, pytester):
    play(GREEN, status=0)
    path = pytester.path / "out/results.json"
    text = path.read_text()
    count = len(list(spoilings(json.loads(text))))
    assert count > 150
    for number in range(count):
        saved = json.loads(text)
        list(spoilings(saved))[number]()
        path.write_text(json.dumps(saved))
        try:
            status = exit_status(judge(record.load(path)))
        except RecordError:
            continue
        assert status, number


@pytest.mark.parametrize("seed", range(10))
def test_pytest_and_judge_agree_whatever_is_asked_and_goes_wrong(play, seed):
    rng = random.Random(seed)
    source = BREAKS.format(sound="import random") + f"    rng = random.Random({seed})\n"
    for n in range(rng.randint(1, 3)):
        true = rng.choice(["0.2", "0.88", "1", "1", "1", "rng.choice([1, 1, 1, 0.1])"])
        rate = f"lambda arm: ({true} if arm[0] == 'b' else 1) * rng.lognormvariate(0, 0.1)"
        rate = rng.choice([rate] * 8 + ["on('a')", "on('b')"])
        fields = rng.choice(["", "", "", "cut=True,", "discounted='late',"])
        fields = f"lambda arm: dict({fields} values=dict(wal_bytes=rng.choice([100, 101])))"
        cell = f"pa_drain({rate}, {rng.choice([0, 4])}, 'c{n}', fields={fields})"
        own = ["assert_no_regression(%s, 0.2)", "assert_cost(%s, 'wal_bytes', 9)"]
        call = rng.choice(["assert_gates(%s)", "assert_gates(%s)", *own])
        if rng.random() < 0.2:
            source += "    @pytest.mark.xfail\n"
        source += f"    def test_{n}(pa_drain): {call % cell}\n"
    options = rng.sample(["--pa-tolerance=5%", "--pa-max-cost=wal_bytes=5%", "--pa-strict"], 2)
    status = play(source, *options, f"--pa-seed={seed}", status=None).ret
    assert main(["judge", "out"]) == status
    assert main(["judge", "out", *options]) in (status, 4)  # 4: it names a threshold as unused
    assert main(["merge", "out", "--out=merged"]) == status


@pytest.mark.parametrize(("speedup", "cause", "status"), [(3, "met", 0), (7, "wrong_reference", 5)])
def test_a_speedup_above_the_ceiling_does_not_pass(play, speedup, cause, status):
    source = f"""
        import conftest

        def test_it(pa_drain, monkeypatch):
            monkeypatch.setattr(conftest.MadeUp, "ceiling", lambda *_: 5)
            assert_speedup(pa_drain(lambda arm: 100 * ({speedup} if arm.workers else 1), 4), 1)
    """
    assert play(source, builds="a", status=status).record.gates[0].cause == cause
