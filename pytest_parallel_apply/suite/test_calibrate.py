from collections.abc import Callable

import pytest

from pytest_parallel_apply import Result, Workload


def test_calibrate(
    pa_drain: Callable[..., Result], workload: Workload, workers: int, seconds: float
) -> None:
    """A build against itself shows the smallest regression that this machine can resolve."""
    if pa_drain(workload, workers=workers).calibrate(seconds) is None:
        pytest.skip(f"no regression can be resolved in {seconds:g} s")
