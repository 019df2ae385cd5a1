import time

from pytest_parallel_apply.engine.budget import ErrorBudget, TimeBudget


def test_time_is_kept_for_the_tests_not_yet_tried():
    budget = TimeBudget(1000)
    budget.untried = 19
    assert budget.allows(urgent=False)
    budget.note_cost(60)
    assert (budget.allows(urgent=False), budget.allows(urgent=True)) == (False, True)
    budget.untried = 10
    assert budget.allows(urgent=False)


def test_nothing_goes_on_past_the_budget():
    assert not TimeBudget(1e-9).allows(urgent=True)


def test_waiting_for_another_run_costs_nothing(monkeypatch):
    clock = iter([0, 10, 500, 501])
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    budget = TimeBudget(100)
    with budget.paused():
        pass
    assert budget.left == 89


def test_however_often_a_test_asserts_it_stays_within_its_share():
    budget = ErrorBudget(5, asserts_once=False)
    assert 0.0099 < sum(3 * budget.for_each_of(3) for _ in range(500)) <= 0.01
    assert ErrorBudget(5, asserts_once=True).for_each_of(2) == 0.005
