"""Cases that lie exactly on an edge of the policy, which seeded evidence seldom meets."""

import pytest
from msgspec.structs import replace

from pytest_parallel_apply.errors import RecordError
from pytest_parallel_apply.judging import answers, slices
from pytest_parallel_apply.judging.comparisons import Comparison
from pytest_parallel_apply.judging.evidence import is_noise, weigh
from pytest_parallel_apply.judging.floors import floors
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.judging.policy import Policy
from pytest_parallel_apply.judging.question import Evidence, Question
from pytest_parallel_apply.judging.ruling import rule_on
from pytest_parallel_apply.judging.signtest import Rule, chance_between_equals, decide
from pytest_parallel_apply.record import Arm, Cause, Cell, Gate, Metric, Record, Round
from pytest_parallel_apply.settings.parsing import Threshold

ASKED = Question(0.9, Rule(0.01))


def rounds(*ratios, **keys):
    return [Round(ratio, **keys) for ratio in ratios]


def gate(**keys):
    usual = {"kind": "regression", "threshold": 0.9, "verdict": "inconclusive", "ratios": []}
    cell = {"build": "b", "workload": "x", "workers": 0, "ratio": None, "low": None, "high": None}
    return Gate(**cell | usual | keys)


def counted(*values):
    return Evidence([Round(1024 / value, value=value, reference=1024) for value in values])


def test_counts_that_agree_exactly_as_well_as_asked_need_no_margin():
    question = Question(0.8, Rule(0.01), agreement=0.25)
    assert weigh(question, counted(1024, 1280), False) == ("pass", "whole")
    assert weigh(question, counted(1024, 1281), False) == (None, "whole")
    assert weigh(question, counted(1024, 1281, 1024, 1281), False) == ("inconclusive", "whole")


@pytest.mark.parametrize(
    ("rule", "values", "verdict"),
    [
        (Rule(0.01, 30, 1), [1030], "pass"),
        (Rule(0.01, 30, 1), [2000], None),
        (Rule(0.01, 1, 1), [2000], "fail"),
        (Rule(0.01, 1, 0), [2000], "inconclusive"),
        (Rule(0.01, 2, 1), [2000], None),
        (Rule(0.01, 30, 0), [1030], None),
        (Rule(0.01, 30, 1), [1030, 2000], None),
    ],
)
def test_a_surveys_first_count_can_pass_but_only_one_taken_alone_can_fail(rule, values, verdict):
    assert weigh(Question(0.9, rule, agreement=0.01), counted(*values), False)[0] == verdict


def test_workers_that_idle_from_the_start_leave_a_gate_open():
    assert decide(rounds(1, 1, 1, standing="weak"), 0.9, Rule(0.01)) == "inconclusive"


def test_a_lean_exactly_as_unlikely_as_the_budget_is_no_noise():
    seen = rounds(*[0.8] * 16, *[1.3] * 14)
    budget = chance_between_equals(seen) / 0.3
    for factor, noise in ((1, False), (0.999, True)):
        question = Question(0.9, Rule(budget * factor))
        assert is_noise(question, Evidence(seen), "whole") == noise


def test_half_the_rounds_excused_by_the_noise_make_an_ordinary_pass():
    seen = rounds(1, 1, 1) + rounds(0.5, 0.5, 0.5, within_noise=True)
    assert rule_on(ASKED, Evidence(seen), False).cause == Cause.MET


def test_four_whole_drains_of_five_oppose_a_sliced_failure():
    evidence = Evidence(rounds(1, 1, 1, 1, 0.8), rounds(*[0.8] * 9))
    assert not slices.failure_is_confirmed(ASKED, evidence)


def test_a_score_on_the_edge(monkeypatch):
    evidence = Evidence(rounds(1, 0.89, 1), rounds(*[1] * 6))
    monkeypatch.setattr(slices, "_scores", lambda *_: [0.0, 0.0, 0.68])
    assert slices.are_cleared(ASKED, evidence)
    monkeypatch.setattr(slices, "_scores", lambda *_: [0.0, 0.0, 0.0])
    assert not slices.are_contradicted(ASKED, evidence)


def test_a_sliced_round_in_which_the_meter_failed_does_not_count():
    read = rounds(1, 1, 1, value=5, reference=5)
    record = Record(gates=[gate(whole=read, sliced=read + rounds(9, value=0, reference=5))])
    assert len(judge(record).gates[0].sliced) == 3


def test_an_earlier_releases_pass_keeps_its_method_and_a_new_threshold_ends_it():
    old = gate(verdict="pass", obstacle=Cause.JUDGED_AGAIN, sliced=rounds(*[1] * 6))
    (same,) = judge(Record(gates=[old])).gates
    assert (same.verdict, same.method) == ("pass", "sliced")
    (again,) = judge(Record(gates=[old]), Policy(tolerances=(Threshold("*", 0.05),))).gates
    assert again.verdict == "inconclusive"


def test_a_gate_that_was_never_judged_is_not_green_without_a_cause():
    assert not answers.of_gate(gate(), strict=False).is_green
    assert answers.of_gate(gate(obstacle=Cause.NO_TIME), strict=False).is_green


def test_a_skipped_gate_is_not_reached():
    policy = Policy(tolerances=(Threshold("*", 0.05),))
    assert policy.unused([gate(verdict="skipped")])


def test_a_cell_gets_the_lowest_of_its_floors():
    first = gate(kind="speedup", low=1.0)
    assert floors(Record(gates=[first, replace(first, low=2.0)]), 0.5) == ({"x-w0": 0.5}, [])
    assert floors(Record(gates=[replace(first, low=0.0257)]), 0) == ({"x-w0": 0.025}, [])
    with pytest.raises(RecordError, match=r"^the record has no speedup gate in which parallel"):
        floors(Record(), 0.5)


def test_a_comparison_gives_its_gate_all_that_it_asks_and_no_evidence():
    metric = Metric(name="m", title="", unit="", agreement=0.01)
    arms = Arm("b", 0), Arm("a", 2)
    asked = Comparison(
        "cost", "tolerance", metric, *arms, 0.9, True, Cause.UNSUPPORTED, "why", True
    )
    assert asked.gate(Cell(build="b", workload="x", workers=0)) == gate(
        kind="cost", metric="m", bar="tolerance", own_threshold=True, against_build="a",
        against_workers=2, agreement=0.01, obstacle=Cause.UNSUPPORTED, detail="why", unable=True,
    )  # fmt: skip


def test_no_later_round_passes_a_gate_whose_workers_idled_from_the_start():
    seen = rounds(1, 1, 0.5, standing="weak") + rounds(*[1] * 27)
    assert decide(seen, 0.9, Rule(0.01)) == "inconclusive"


def test_whole_drains_that_slept_no_more_clear_the_slices_at_the_threshold_itself():
    evidence = Evidence(rounds(0.9, 0.9, busy_ratio=1.0), rounds(*[1] * 6))
    assert slices.are_cleared(ASKED, evidence)
