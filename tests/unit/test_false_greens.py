"""Saved runs that must not be green, given to the command as format 1 first wrote them."""

import json
import random

import pytest

from pytest_parallel_apply.cli import main


def gate(workload, whole=(), sliced=(), **more):
    return {
        "test": workload, "build": "b", "workload": workload, "workers": 0, "kind": "regression",
        "against_build": "a", "threshold": 0.9, "verdict": "inconclusive", "fail_budget": 0.01,
        "ratios": [], "ratio": None, "low": None, "high": None,
        "whole": [{"ratio": r} for r in whole], "sliced": [{"ratio": r} for r in sliced], **more,
    }  # fmt: skip


PASSING = gate("indep", [1.0] * 6)


@pytest.fixture
def judged(tmp_path):
    def judged(*options, **keys):
        record = {"format": 1, "gates": [], "samples": [], **keys}
        (tmp_path / "results.json").write_text(json.dumps(record))
        return main(["judge", str(tmp_path), *options])

    return judged


@pytest.mark.parametrize("sliced", [[0.89, 0.91] * 15, [1.0] * 6])
def test_slices_near_the_threshold_do_not_excuse_slow_whole_drains(judged, sliced):
    assert judged(gates=[PASSING, gate("hot10", [1.0] * 3, [1.0] * 6)]) == 0
    assert judged(gates=[PASSING, gate("hot10", [0.5] * 3, sliced)]) == 5
    assert judged(gates=[PASSING, gate("hot10", [0.5] * 9, sliced)]) == 1


def test_one_lucky_whole_drain_in_three_does_not_clear_a_regression(judged):
    rng = random.Random(1)
    draws = [[0.7 * rng.lognormvariate(0, 0.3) for _ in range(3)] for _ in range(100)]
    assert sum(judged(gates=[gate("hot10", whole, [1.0] * 6)]) == 0 for whole in draws) <= 5


def test_too_few_rounds_to_fail_are_not_green_and_are_named_first(judged, capsys):
    few = {"max_rounds": 5}
    slow = gate("hot10", [0.5, 0.5, 0.95, 0.5, 0.5], **few)
    assert judged(gates=[gate("indep", [1.0] * 5, **few), slow]) == 5
    assert capsys.readouterr().out.startswith("Warning: with 5 rounds no timed gate can fail")


@pytest.mark.parametrize(
    "passing",
    [
        {"gates": [gate("busy0", [1.0] * 6, family="tablesync")]},
        {
            "oracles": [
                {"test": "o", "build": "b", "scenario": "fk", "workers": 4, "verdict": "pass"}
            ]
        },
        {"tests": [{"test": "plain", "outcome": "passed"}]},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_nothing_makes_up_for_drains_that_were_all_out_of_time(judged, passing):
    late = {"test": "pa/test_drain.py::test_drain[hot10-w4]", "outcome": "not run"}
    assert judged(**passing) == 0
    assert judged(**passing | {"tests": [*passing.get("tests", []), late]}) == 5
    assert (
        judged(**passing | {"gates": [*passing.get("gates", []), gate("h", verdict="skipped")]})
        == 5
    )


def test_require_parallel_reaches_drains_that_have_no_gate(judged):
    sample = {"build": "b", "workload": "hot10", "workers": 4, "round": 1, "test": "t"}
    sample |= {"seconds": 1, "transactions": 9, "started": 1}
    keys = {"samples": [sample], "tests": [{"test": "t", "outcome": "passed"}]}
    assert (judged(**keys), judged("--require-parallel", **keys)) == (0, 1)
