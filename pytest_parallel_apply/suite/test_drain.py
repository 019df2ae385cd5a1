from collections.abc import Callable

from pytest_parallel_apply import Result, Workload, assert_gates


def test_drain(pa_drain: Callable[..., Result], workload: Workload, workers: int) -> None:
    """Parallel apply keeps up with serial apply, and each later build with the baseline."""
    assert_gates(pa_drain(workload, workers=workers))
