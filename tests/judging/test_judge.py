"""Verdict policy, on made-up rounds."""

import pytest
from msgspec.structs import replace

from pytest_parallel_apply.judging.evidence import weigh as _weigh
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.judging.policy import judge_gate
from pytest_parallel_apply.judging.question import taken_apart
from pytest_parallel_apply.judging.status import exit_status
from pytest_parallel_apply.record import BuildFacts, Cause, Gate, OracleRun, Outcome, Record, Round
from pytest_parallel_apply.report import reasons


def gate(whole=(), sliced=(), standing="full", idle=0.0, busy=None, **more):
    fields = {"threshold": 0.9, "verdict": "inconclusive", "kind": "regression", **more}
    return Gate(
        build="b", workload="hot10", workers=4, test="t", **{"fail_budget": 0.025, **fields},
        ratios=[], ratio=None, low=None, high=None,
        whole=[Round(r, standing, busy_ratio=busy) for r in whole],
        sliced=[Round(r, standing, idle) for r in sliced],
    )  # fmt: skip


def weigh(found, sliced):
    return _weigh(*taken_apart(found), sliced)


def counts(*pairs):
    rounds = [Round(before / after, value=after, reference=before) for before, after in pairs]
    return replace(gate(kind="cost", threshold=1 / 1.01, agreement=0.002), whole=rounds)


def oracle(verdict, build="b", **more):
    return OracleRun(test="o", build=build, scenario="fk", workers=4, verdict=verdict, **more)


PASSING = gate([1.0] * 6, verdict="pass")
TWO_BUILDS = [BuildFacts(label=label, version="18") for label in "ab"]


@pytest.mark.parametrize(
    ("evidence", "ruling"),
    [
        (gate(sliced=[1.0] * 5), (None, "sliced")),
        (gate(sliced=[1.0] * 6, whole=[1.0] * 2), (None, "whole")),
        (gate(sliced=[1.0] * 6, whole=[1.0] * 3), ("pass", "sliced")),
        (gate(sliced=[1.0] * 6, whole=[1.2, 0.8, 0.8]), (None, "whole")),
        (gate(sliced=[1.0] * 6, whole=[1.0] * 2, busy=1.0), ("pass", "sliced")),
        (gate(sliced=[1.0] * 6, whole=[0.7] * 2, busy=1.0), (None, "whole")),
        (gate(sliced=[1.0] * 6, whole=[1.5, 0.8, 1.5, 0.8], busy=0.7), (None, "whole")),
        (gate(sliced=[1.0] * 6, whole=[0.8] * 9), ("fail", "whole")),
        (gate(sliced=[0.8] * 9, whole=[1.0] * 6), ("inconclusive", "sliced")),
        (gate(sliced=[0.8] * 9, whole=[1.0] * 2, busy=1.0), ("fail", "sliced")),
        (gate(sliced=[0.8] * 9, whole=[1.0, 0.8]), ("fail", "sliced")),
        (gate(sliced=[1.0] * 6, whole=[1.0] * 3, idle=0.2), (None, "whole")),
        (gate(sliced=[1.0] * 6, kind="cost", metric="apply_cpu"), ("pass", "sliced")),
        (gate(sliced=[1.0] * 6, kind="cost", metric="rate"), (None, "whole")),
    ],
)
def test_whole_drains_check_the_slices(evidence, ruling):
    assert weigh(evidence, sliced=True) == ruling


def test_slices_alone_do_not_pass():
    assert judge_gate(gate(sliced=[1.0] * 20), False).verdict == "inconclusive"


def test_no_pass_without_checked_content():
    assert judge_gate(gate([1.0] * 6), False).verdict == "pass"
    assert judge_gate(gate([1.0] * 6, checked=False), False).verdict == "inconclusive"


def test_no_engagement_is_inconclusive_or_on_request_a_failure():
    idle = gate([1.0] * 12, standing="weak")
    assert judge_gate(idle, require_parallel=False).verdict == "inconclusive"
    assert judge_gate(idle, require_parallel=True).verdict == "fail"


def test_a_threshold_of_zero_neither_passes_nor_fails():
    assert judge_gate(gate([0.01] * 9, threshold=0), False).verdict == "skipped"


@pytest.mark.parametrize(
    ("evidence", "verdict", "disagrees"),
    [
        (counts((1000, 1005)), "inconclusive", False),
        (counts((1000, 1005), (1000, 1006)), "pass", False),
        (counts((1000, 1012), (1000, 1011)), "fail", False),
        (counts(*[(1000, 1001), (1000, 1009)] * 2), "inconclusive", True),
        (counts((1000, 1200), (1000, 1210)), "fail", True),
    ],
)
def test_counts_must_repeat(evidence, verdict, disagrees):
    found = judge_gate(evidence, False)
    assert (found.verdict, "counts disagree" in reasons.of_gate(found)) == (verdict, disagrees)


@pytest.mark.parametrize(
    ("record", "status"),
    [
        (Record(), 5),
        (Record(gates=[gate(verdict="skipped"), gate()]), 5),
        (Record(gates=[PASSING, gate()]), 5),
        (Record(gates=[PASSING, gate(obstacle=Cause.NO_TIME)]), 0),
        (Record(gates=[PASSING, gate()], strict=True), 1),
        (Record(gates=[PASSING, gate([0.1] * 3)]), 1),
        (Record(gates=[PASSING, gate([0.1] * 3, expected=True)]), 0),
        (Record(gates=[PASSING], state="running"), 2),
        (Record(gates=[PASSING], tests=[Outcome("u", "error")]), 1),
        (Record(gates=[gate()], tests=[Outcome("t", "passed")]), 5),
        (Record(tests=[Outcome("u", "passed")]), 0),
        (Record(gates=[PASSING, gate([0.5] * 2)]), 5),
        (Record(gates=[PASSING, gate([0.5, 1.0, 1.0])]), 5),
        (Record(gates=[PASSING, gate([0.5, 1.0, 1.0], max_rounds=3)]), 0),
        (Record(gates=[PASSING, gate(blocked=True)]), 5),
        (Record(gates=[PASSING, gate(kind="cost")]), 5),
        (Record(gates=[PASSING, gate([1.0] * 3, standing="weak", shortfall="behind")]), 5),
        (Record(oracles=[oracle("fail", "a")], builds=TWO_BUILDS, separate_builds=True), 1),
        (Record(gates=[PASSING, gate([1.0, 2.0, 2.0], kind="gain", threshold=1.5)]), 5),
        (Record(gates=[PASSING], unused_thresholds=["--pa-max-cost=apply_cpu=1%"]), 5),
        (Record(gates=[gate(), gate([1.0] * 6, kind="cost")]), 5),
        (Record(gates=[gate(verdict="skipped")], tests=[Outcome("u", "passed")]), 5),
        (Record(oracles=[oracle("pass")]), 0),
        (Record(oracles=[oracle("pass", worker_share=0.01, workers_started=4)]), 5),
        (Record(oracles=[oracle("pass")], gates=[gate()]), 5),
        (Record(oracles=[oracle("fail")]), 1),
        (Record(oracles=[oracle("fail", "a"), oracle("pass")], builds=TWO_BUILDS), 5),
    ],
)
def test_exit_status(record, status):
    assert exit_status(judge(record)) == status
