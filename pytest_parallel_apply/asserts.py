"""The assertions. Each measures until it can decide, and raises only on a failure."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .errors import CheckFailed, UsageError

if TYPE_CHECKING:
    from .measure.result import Result


def assert_speedup(result: Result, at_least: float | None = None) -> None:
    """Fail if parallel apply is slower than `at_least` times serial, or the configured floor."""
    __tracebackhide__ = True
    if at_least is not None and not 0 <= at_least < math.inf:
        raise UsageError(f"at_least must be 0 or more, not {at_least!r}")
    _decide(result, speedup=True, at_least=at_least)


def assert_no_regression(result: Result, tolerance: float | None = None) -> None:
    """Fail if a later build is slower than the baseline by more than `tolerance`."""
    __tracebackhide__ = True
    if tolerance is not None and not 0 <= tolerance < 1:
        raise UsageError(f"tolerance must be a fraction below 1, such as 0.05, not {tolerance!r}")
    _decide(result, regression=True, tolerance=tolerance)


def assert_gates(result: Result) -> None:
    """Decide every gate that the configuration gives this cell, and then fail if any did."""
    __tracebackhide__ = True
    _decide(result, speedup=True, regression=True)


def _decide(
    result: Result,
    *,
    speedup: bool = False,
    regression: bool = False,
    at_least: float | None = None,
    tolerance: float | None = None,
) -> None:
    __tracebackhide__ = True
    # Imported here: a test module imports this one also in runs that must not load psycopg.
    from .measure import gating
    from .report.wording import failure

    trial = result._trial
    context = trial.context
    with trial.lab.guard():
        floors = gating.speedup_questions(trial, at_least) if speedup else []
        comparisons = gating.regression_questions(trial, tolerance) if regression else []
        if speedup and regression:  # leave out the kind of gate that this run does not have
            if len(trial.builds) == 1:
                comparisons = []
            else:
                floors = [question for question in floors if question.unable or not question.moot]
        failed = gating.answer(result._rounds, comparisons + floors)
    if failed:
        lines = [failure(gate, context.record) for gate in failed]
        raise CheckFailed("\n".join([*lines, f"  rerun: {context.rerun}"]))
