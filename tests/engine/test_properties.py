"""What must hold of any whole run."""

import random

import pytest

from pytest_parallel_apply.cli import main

SYMPTOMS = ["leak", "warning", "peak", "work", "slow", "crash", "error", "wrong rows"]
TROUBLES = ["valgrind", "killed", "disk", "race"]


def planted(symptom, builds):
    """Only timing sees `slow`, so that is planted in the workload which is always timed."""
    part = "hot10" if symptom == "slow" else "toast"
    return lambda step: [symptom] if step.build in builds and part in step.workload else []


def keys(result):
    return sorted((each.key, each.side, each.effect) for each in result.record.findings)


@pytest.mark.parametrize("every", [6, pytest.param(1, marks=pytest.mark.soak)])
@pytest.mark.parametrize("symptom", SYMPTOMS)
def test_no_error_at_any_step_turns_a_failing_run_green(compare, symptom, every):
    """Of every so many instruments, some steps are struck: once, or from there on."""
    rng, effects = random.Random(symptom), planted(symptom, [1])
    steps = compare(effects, status=1).world.steps
    for how in sorted({step.how for step in steps})[SYMPTOMS.index(symptom) % every :: every]:
        struck = rng.choice([step for step in steps if step.how == how])
        trouble, lasts = rng.choice(TROUBLES), rng.random() < 0.5

        def troubled(step, struck=struck, trouble=trouble, lasts=lasts):
            later = step.number > struck.number and (step.how, step.build) == (
                struck.how,
                struck.build,
            )
            return [trouble] if step.number == struck.number or (lasts and later) else effects(step)

        status = compare(troubled).ret
        assert status != 0, (struck, trouble, lasts)
        assert main(["judge", "out"]) == status


@pytest.mark.parametrize("symptom", SYMPTOMS)
@pytest.mark.parametrize("builds", [[1], [0, 1], pytest.param([0], marks=pytest.mark.soak)])
def test_renaming_the_builds_changes_nothing(compare, symptom, builds):
    first, second = (
        compare(planted(symptom, builds), labels=labels)
        for labels in (("head", "patched"), ("v28", "e"))
    )
    assert (first.ret, keys(first)) == (second.ret, keys(second))
    assert first.parseoutcomes() == second.parseoutcomes()
    if builds == [0, 1]:  # a symptom that both have equally fails nothing
        assert first.ret == 0
    assert (first.ret == 1) == (builds == [1]) == ("failed" in first.parseoutcomes())
