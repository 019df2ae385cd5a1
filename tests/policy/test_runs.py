import json
import random
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

import pytest_parallel_apply
from pytest_parallel_apply.cli import main

SLOW_B = "lambda arm: 50 if arm.build == 'b' else 100"
SAME = "lambda arm: 100"


def one(assertion, rate=SAME, arguments=""):
    return f"def test_it(pa_drain): {assertion % f'pa_drain({rate}, {arguments})'}"


def verdicts(result):
    return {gate.build: gate.verdict for gate in result.record.gates}


@pytest.mark.parametrize(
    ("against", "failing"), [("first", {"c", "d", "e", "f"}), ("previous", {"c"})]
)
def test_a_series_fails_at_the_patch_that_brought_the_slowdown(play, against, failing):
    test = one("assert_gates(%s)", "lambda arm: 100 if arm.build < 'c' else 70")
    result = play(test, f"--pa-against={against}", builds="abcdef", status=1)
    assert verdicts(result) == {b: "fail" if b in failing else "pass" for b in "bcdef"}
    rounds = [[s.build for s in result.record.samples if s.round == n] for n in range(1, 40)]
    assert max(map(len, rounds)) == 4


@pytest.mark.parametrize(("gain", "status"), [(1.5, 0), (2.5, 1)])
def test_a_gain_must_be_shown(play, gain, status):
    twice = "lambda arm: 200 if arm.build == 'b' else 100"
    play(one(f"assert_gain(%s, at_least={gain})", twice), status=status)
    play(one("assert_gain(%s)", twice), f"--pa-min-gain={gain}", status=status)
    result = play(one("assert_gates(%s)", twice), f"--pa-min-gain=cell={gain}", status=status)
    assert [gate.kind for gate in result.record.gates] == ["regression", "gain"]


def test_a_gain_beyond_the_cut_is_measured_on_whole_samples(play):
    test = """
        def test_it(pa_drain, monkeypatch):
            whole = []
            monkeypatch.setattr("conftest.MadeUp.keep_whole", lambda self: whole.append(self))
            baseline = lambda: 10 if whole else 50  # a cut sample is only an upper bound
            assert_gain(pa_drain(lambda arm: 200 if arm.build == "b" else baseline()), at_least=10)
    """
    play(test, status=0)


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [(0, 0, 0), (0, 3, 0), (0, 5000, 1), (1000, 1050, 0), (1000, 1200, 1), (5000, 0, 0)],
)
def test_a_cost_is_gated_above_its_noise(play, before, after, status):
    spilled = f"{before} if arm.build == 'a' else {after}"
    fields = f"fields=lambda arm: dict(values=dict(spill_bytes={spilled}))"
    play(one("assert_cost(%s, 'spill_bytes', at_most=0.1)", SAME, fields), status=status)
    assert main(["judge", "out"]) == status


def test_a_cost_that_cannot_be_measured_is_never_a_pass(play):
    result = play(one("assert_gates(%s)"), "--pa-max-cost=apply_memory=5%", status=5)
    assert "apply_memory cannot be measured on this system" in result.text


def test_a_gain_in_the_ini_file_that_no_test_asserts_is_not_green(play, pytester):
    pytester.makeini("[pytest]\npa_min_gain = 2")
    assert "reached no gate" in play(one("assert_no_regression(%s)"), status=5).text


def test_no_threshold_passes_a_build_whose_rows_were_never_checked(play):
    play(one("assert_gates(%s)", SLOW_B, "fields=lambda arm: dict(cut=True)"), status=1)
    assert main(["judge", "out", "--tolerance=90%"]) == 5


def test_the_rows_of_a_build_that_is_too_slow_are_checked_so_that_it_can_be_accepted(play):
    checked = "import conftest\nconftest.MadeUp.check = lambda *_: True\n"
    source = checked + one("assert_gates(%s)", SLOW_B, "fields=lambda arm: dict(cut=True)")
    assert [gate.checked for gate in play(source, status=1).record.gates] == [True]


def test_a_round_that_does_not_count_says_why(play):
    fields = "fields=lambda arm: dict(discounted='pgbench was late')"
    assert "pgbench was late" in play(one("assert_gates(%s)", SAME, fields), status=5).text


def test_one_floor_makes_one_gate(play):
    test = one("assert_gates(%s)", SAME, "workers=4, unable='a'")
    (gate,) = play(test, "--pa-min-speedup=0.8", status=0).record.gates
    assert (gate.threshold, gate.against_build, gate.against_workers) == (0.8, "a", 0)


def test_gates_share_the_error_budget_however_a_test_loops(play):
    source = """
        def test_it(pa_drain):
            for n in range(20):
                assert_no_regression(pa_drain(lambda arm: 100, name=f"cell{n}"))
    """
    assert 0.02 < sum(2 * gate.fail_budget for gate in play(source, status=0).record.gates) <= 0.05


BREAKS = """
    from pytest_parallel_apply.errors import InvalidDrain, MachineError

    def rate(arm):
        if arm.build in {broken!r}:
            error = {error}("planted")
            error.build = arm.build
            raise error
        return 100

    def test_broken(pa_drain): assert_gates(pa_drain(rate))
    def test_sound(pa_drain): assert_gates(pa_drain(lambda arm: 100, name="sound"))
"""


@pytest.mark.parametrize(
    ("broken", "error", "words", "status", "bisect"),
    [
        ("a", "InvalidDrain", "the baseline a is at fault: planted", 5, 125),
        ("b", "InvalidDrain", "the candidate b is at fault: planted", 1, 1),
        ("ab", "InvalidDrain", "the workload is at fault: it breaks every build", 1, 125),
        ("b", "MachineError", "the machine is at fault: planted", 1, 125),
    ],
)
def test_an_error_says_whose_it_is(play, broken, error, words, status, bisect):
    result = play(BREAKS.format(broken=broken, error=error), status=status)
    assert words in result.text
    assert main(["judge", "--bisect", "out"]) == bisect
    if broken == "a":
        result.stdout.fnmatch_lines(["cell *0 *100"])


@pytest.mark.parametrize("seed", range(12))
def test_a_live_run_and_judge_agree(play, seed):
    rng = random.Random(seed)
    source = f"import random\nrng = random.Random({seed})\n"
    for n in range(rng.randint(1, 3)):
        true, noise = rng.choice([0.2, 0.88, 0.93, 1, 1, 1]), rng.choice([0.01, 0.2])
        rate = f"lambda arm: ({true} if arm[0] == 'b' else 1) * rng.lognormvariate(0, {noise})"
        cell = (
            f"pa_drain({rate}, {rng.choice([0, 4])}, 'c{n}', {rng.choice(['', '', 'a', 'ab'])!r})"
        )
        call = rng.choice(["assert_gates(%s)", "assert_no_regression(%s)", "%s.measure(1)"])
        if rng.random() < 0.2:
            source += "@pytest.mark.xfail\n"
        source += f"def test_{n}(pa_drain): {call % cell}\n"
    rounds = rng.choice(["--pa-rounds=5", "--pa-max-rounds=12", "--pa-max-rounds=30"])
    flag = rng.choice(["--pa-strict", "--pa-require-parallel"])
    options = [rounds, f"--pa-seed={seed}"]
    plain = play(source, *options, status=None)
    assert main(["judge", "out"]) == plain.ret
    assert (plain.ret == 1) == ("failed" in plain.parseoutcomes())
    if "xfail" not in source:
        play(source, *options, flag, status=main(["judge", "out", flag]))


def test_a_failure_that_the_test_expects_does_not_fail_the_run(play):
    source = f"""
        @pytest.mark.xfail
        def test_known(pa_drain): assert_gates(pa_drain({SLOW_B}, name="known"))
        def test_sound(pa_drain): assert_gates(pa_drain({SAME}))
    """
    play(source, status=0)
    assert main(["judge", "out"]) == 0


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="subtests came with pytest 9")
@pytest.mark.parametrize(("rate", "status"), [(SAME, 0), (SLOW_B, 1)])
def test_subtests(play, rate, status):
    source = f"""
        def test_it(pa_drain, subtests):
            for name, rate in (("first", {rate}), ("second", {SAME})):
                with subtests.test(name):
                    assert_gates(pa_drain(rate, name=name))
    """
    result = play(source, status=status)
    assert [g.verdict for g in result.record.gates] == ["fail" if status else "pass", "pass"]
    assert main(["judge", "out", "--tolerance=60%"]) == 0


def test_benchmark_only_runs_our_tests(play):
    assert "cell-w0" in play(one("assert_gates(%s)"), "--benchmark-only", status=0).text


def test_two_thresholds_on_one_line_both_apply(play, pytester):
    pytester.makeini("[pytest]\npa_min_speedup = cell=5, tpcb=0")
    play(one("assert_gates(%s)", SAME, "workers=4"), builds="a", status=1)


def test_a_tolerance_with_one_build_says_that_it_reached_no_gate(play):
    test = one("assert_gates(%s)", SAME, "workers=4")
    result = play(test, "--pa-tolerance=5%", builds="a", status=0)
    assert "the threshold --pa-tolerance=5% reached no gate" in result.text


def test_too_few_rounds_to_fail_are_named_before_the_run(play):
    result = play(one("assert_gates(%s)"), "--pa-rounds=4", status=5)
    result.stdout.fnmatch_lines(["warning: with 4 rounds no timed gate can fail*", "test_it.py*"])


def test_nothing_stale_stays_in_a_reused_folder(play, pytester):
    out = pytester.path / "out"
    (out / "perf").mkdir(parents=True)
    (out / "perf/hot10-w4-old.data").touch()
    play(one("assert_gates(%s)"), status=0)
    assert not (out / "perf").exists()
    passed = (out / "results.json").read_text()
    play(one("assert_gates(%s)"), "--pa-workers=many", status=4)
    assert {p.name: p.read_text() for p in out.iterdir()} == {"results.previous.json": passed}


def test_a_commit_that_is_not_text_is_escaped(play):
    result = play(one("assert_gates(%s)"), "--pa-commit=caf\udce9", status=0)
    assert result.record.builds[1].commit == r"caf\udce9"


@pytest.mark.parametrize(("noise", "least", "most"), [(0.01, 0.001, 0.01), (0.2, 0.02, 0.2)])
def test_calibration_follows_the_noise(play, noise, least, most):
    source = f"""
        import random
        rng = random.Random(1)
        def test_it(pa_drain):
            pa_drain(lambda arm: rng.lognormvariate(0, {noise})).calibrate(600)
    """
    (found,) = play(source, "--pa-seed=1", status=0).record.calibrations
    assert found.rounds == 200
    assert found.deviation == pytest.approx(noise * 2**0.5, rel=0.2)
    assert least < found.resolution < most


def test_explain_says_what_it_left_out(play):
    result = play(one("assert_gates(%s)"), "--pa-explain", status=0)
    assert "--pa-explain left out cell-w0: apply is not sampled" in result.text


def test_a_new_measurement_takes_one_file(play, pytester, capsys):
    source = """
        from msgspec.structs import asdict
        from pytest_parallel_apply.measurements.base import Trial
        from pytest_parallel_apply.record import MeasurementFacts, Metric, Sample

        class Failover(Trial):
            facts = MeasurementFacts(
                family="failover",
                title="failover",
                metrics=(Metric(name="outage", title="outage", unit="fortnights"),),
                main="outage",
                method="The outage is made up.",
            )

            def run(self, arm):
                outage = {"a": 12.0, "b": 18.0}[arm.build]
                cell = asdict(self.cell(arm))
                return Sample(**cell, round=0, seconds=1, transactions=1, values={"outage": outage})

        def test_it(_pa_context):
            assert_gates(Result(_pa_context, Failover(_pa_context.setup(), "switch", 0)))
    """
    result = play(source, "--benchmark-json=b.json", status=1)
    assert [(g.metric, round(g.ratio, 2)) for g in result.record.gates] == [("outage", 0.67)]
    assert "18.0 against 12.0 fortnights" in result.text
    for name in ("mail.txt", "summary.md", "report.html", "junit.xml"):
        text = (pytester.path / "out" / name).read_text()
        assert all(word in text for word in ("18.0", "12.0", "fortnights"))
        assert "1.50x" in text or "0.67x" in text
    assert "outage" in (pytester.path / "out/samples.csv").read_text().splitlines()[0]
    entry = json.loads((pytester.path / "b.json").read_text())["benchmarks"][0]
    assert entry["extra_info"]["unit"] == "outage in fortnights"
    assert (main(["judge", "out"]), main(["judge", "out", "--tolerance=40%"])) == (1, 0)


@pytest.mark.soak
def test_a_measurement_registers_itself(pytester, pg18):
    """One new file, in a copy of the package that `python -m pytest` finds first."""
    package = pytester.path / "pytest_parallel_apply"
    shutil.copytree(Path(pytest_parallel_apply.__file__).parent, package)
    (package / "measurements/failover.py").write_text(
        textwrap.dedent("""
            from msgspec.structs import asdict
            from ..record import MeasurementFacts, Metric, Sample
            from .base import GridCell, Trial

            class Failover(Trial):
                module = "failover"
                metrics = (Metric(name=name, title=name, unit="s") for name in ("outage", "lost"))
                facts = MeasurementFacts(
                    family="failover", title="failover", metrics=tuple(metrics), main="outage"
                )

                @classmethod
                def grid(cls, settings, workloads):
                    return [GridCell("switch-w0", {"name": "switch", "workers": 0})]

                def run(self, arm):
                    values = {"outage": 1, "lost": {"a": 2, "b": 9}[arm.build]}
                    cell = asdict(self.cell(arm))
                    return Sample(**cell, round=0, seconds=1, transactions=1, values=values)
        """)
    )
    options = ["--pa-bin=a=pg18", "--pa-bin=b=pg18", "--pa-max-cost=lost=5%", "-k", "failover"]
    result = pytester.run(sys.executable, "-m", "pytest", *options)
    result.stdout.fnmatch_lines(["FAILED pa/test_failover.py::test_failover[[]switch-w0]*"])
    assert "lost (lost) 4.5x against a" in str(result.stdout)


def test_a_tolerance_from_the_test_is_used_against_a_serial_baseline(play):
    test = one("assert_no_regression(%s, tolerance=0.05)", SAME, "workers=4, unable='a'")
    (gate,) = play(test, status=0).record.gates
    assert (gate.threshold, gate.against_workers) == (0.95, 0)
