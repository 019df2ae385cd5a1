from pytest_parallel_apply.measure.context import Budget


def test_time_is_kept_for_the_tests_not_yet_tried():
    budget = Budget(1000)
    budget.untried = 19
    assert budget.allows(urgent=False)
    budget.note_cost(60)
    assert (budget.allows(urgent=False), budget.allows(urgent=True)) == (False, True)
    budget.untried = 10
    assert budget.allows(urgent=False)


def test_nothing_goes_on_past_the_budget():
    assert not Budget(1e-9).allows(urgent=True)
