import pytest
from pytest_parallel_apply.verdicts import exit_status, judge, weigh

from pytest_parallel_apply.record import Gate, OracleRun, Outcome, Record, Round


def gate(whole=(), sliced=(), standing="full", idle=0.0, **more):
    fields = {"threshold": 0.9, "verdict": "inconclusive", **more}
    return Gate(
        build="b", workload="hot10", workers=4, kind="regression", test="t", fail_budget=0.025,
        ratios=[], ratio=None, low=None, high=None, **fields,
        whole=[Round(r, standing) for r in whole],
        sliced=[Round(r, standing, idle) for r in sliced],
    )  # fmt: skip


def oracle(verdict):
    return OracleRun(test="o", build="b", scenario="fk", workers=4, verdict=verdict)


@pytest.mark.parametrize(
    ("evidence", "ruling"),
    [
        (gate(sliced=[1.0] * 5), (None, "sliced")),
        (gate(sliced=[1.0] * 6, whole=[1.0] * 2), (None, "whole")),
        (gate(sliced=[1.0] * 6, whole=[1.2, 0.8, 0.8]), ("pass", "sliced")),
        (gate(sliced=[1.0] * 6, whole=[0.8] * 3), (None, "whole")),
        (gate(sliced=[1.0] * 6, whole=[0.8] * 9), ("fail", "whole")),
        (gate(sliced=[0.8] * 9, whole=[1.0] * 6), ("pass", "whole")),
        (gate(sliced=[0.8] * 9, whole=[1.0, 0.8, 0.8]), ("fail", "sliced")),
        (gate(sliced=[1.0] * 6, whole=[1.0] * 3, idle=0.2), (None, "whole")),
    ],
)
def test_whole_drains_check_the_slices(evidence, ruling):
    assert weigh(evidence, sliced=True) == ruling


def test_slices_alone_do_not_pass():
    assert judge(gate(sliced=[1.0] * 20), False).verdict == "inconclusive"


def test_no_pass_without_checked_content():
    assert judge(gate([1.0] * 6), False).verdict == "pass"
    assert judge(gate([1.0] * 6, checked=False), False).verdict == "inconclusive"


def test_no_engagement_is_inconclusive_or_on_request_a_failure():
    idle = gate([1.0] * 12, standing="weak")
    assert judge(idle, require_parallel=False).verdict == "inconclusive"
    assert judge(idle, require_parallel=True).verdict == "fail"


def test_a_threshold_of_zero_neither_passes_nor_fails():
    assert judge(gate([0.01] * 9, threshold=0), False).verdict == "skipped"


@pytest.mark.parametrize(
    ("record", "status"),
    [
        (Record(), 5),
        (Record(gates=[gate(verdict="skipped"), gate()]), 5),
        (Record(gates=[gate(verdict="pass"), gate()]), 0),
        (Record(gates=[gate(verdict="pass"), gate()], strict=True), 1),
        (Record(gates=[gate(verdict="pass"), gate(verdict="fail")]), 1),
        (Record(gates=[gate(verdict="pass")], state="running"), 2),
        (Record(gates=[gate(verdict="pass")], tests=[Outcome("u", "error")]), 1),
        (Record(gates=[gate()], tests=[Outcome("t", "passed")]), 5),
        (Record(tests=[Outcome("u", "passed")]), 0),
        (Record(gates=[gate(verdict="pass"), gate([0.5] * 5)]), 5),
        (Record(gates=[gate(verdict="pass"), gate([0.5] * 2)]), 0),
        (Record(gates=[gate(verdict="pass"), gate([0.02])]), 5),
        (Record(gates=[gate(verdict="skipped")], tests=[Outcome("u", "passed")]), 5),
        (Record(oracles=[oracle("pass")]), 0),
        (Record(oracles=[oracle("pass")], gates=[gate()]), 5),
        (Record(oracles=[oracle("fail")]), 1),
    ],
)
def test_exit_status(record, status):
    assert exit_status(record) == status
