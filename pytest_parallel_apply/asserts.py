"""The assertions. Each measures until it can decide, and raises only on a failure."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .errors import UsageError

if TYPE_CHECKING:
    from .engine.result import Request, Result


def assert_speedup(result: Result, at_least: float | None = None) -> None:
    """Fail if parallel apply is slower than `at_least` times serial, or the configured floor."""
    __tracebackhide__ = True
    if at_least is not None and not 0 <= at_least < math.inf:
        raise UsageError(f"at_least must be 0 or more, not {at_least!r}")
    _require(result, _checked(result)._of_the_main_metric(lambda cell: cell.speedups(at_least)))


def assert_no_regression(result: Result, tolerance: float | None = None) -> None:
    """Fail if a later build is slower than the baseline by more than `tolerance`."""
    __tracebackhide__ = True
    if tolerance is not None and not 0 <= tolerance < 1:
        raise UsageError(f"tolerance must be a fraction below 1, such as 0.05, not {tolerance!r}")
    request = _checked(result)._of_the_main_metric(lambda cell: cell.regressions(tolerance))
    _require(result, request + result._of_other_rates(tolerance))


def assert_gain(result: Result, at_least: float | None = None) -> None:
    """Fail unless a later build is at least `at_least` times as fast as the baseline."""
    __tracebackhide__ = True
    if at_least is not None and not 1 <= at_least < math.inf:
        raise UsageError(f"at_least must be a factor of 1 or more, such as 1.5, not {at_least!r}")
    _require(result, _checked(result)._of_the_main_metric(lambda cell: cell.gains(at_least)))


def assert_cost(result: Result, metric: str, at_most: float | None = None) -> None:
    """Fail if a later build's cost is more than the fraction `at_most` above the baseline's."""
    __tracebackhide__ = True
    if at_most is not None and not 0 <= at_most < math.inf:
        raise UsageError(f"at_most must be a fraction of 0 or more, such as 0.01, not {at_most!r}")
    _require(result, _checked(result)._of_a_cost(metric, at_most))


def assert_gates(result: Result) -> None:
    """Decide every gate that the configuration gives this cell, and then fail if any did."""
    __tracebackhide__ = True
    _require(result, _checked(result)._configured())


def _checked(result: Result) -> Result:
    __tracebackhide__ = True
    # Imported here: a test module imports this one also in runs that must not load psycopg.
    from .engine.result import Result

    if not isinstance(result, Result):
        raise UsageError(
            f"an assertion takes what pa_drain, pa_tablesync, pa_copy or pa_live returns, not a "
            f"{type(result).__name__}. One drain of pa_pair cannot be judged: put its transactions "
            "in the commit() method of a Workload (Workload.commit), and give that to pa_drain"
        )
    return result


def _require(result: Result, request: Request) -> None:
    __tracebackhide__ = True
    from .judging.status import fails
    from .report.failures import messages

    context = result._context
    if context.pool.settings.measure_only:
        result._only_measure()
        return
    strict = context.policy.strict
    failed = [gate for gate in result._decide(request) if fails(gate, strict)]
    result._raise_if_broken()
    if failed:
        lines = messages(failed, context.earlier, context.observed())
        raise context.check_failed(lines)
