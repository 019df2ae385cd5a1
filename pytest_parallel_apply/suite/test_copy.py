from collections.abc import Callable

from pytest_parallel_apply import Result, Workload, assert_gates


def test_copy(pa_copy: Callable[..., Result], workload: Workload, workers: int) -> None:
    """More sync workers copy no slower than the fewest, and each later build than the baseline."""
    assert_gates(pa_copy(workload, workers=workers))
