from collections.abc import Callable

import pytest

from pytest_parallel_apply import Result, Workload, assert_gates


@pytest.mark.parametrize("place", [1, 2, 3, 4])
def test_follow_up(
    pa_drain: Callable[..., Result], _pa_pointed_at: Callable[[int], Workload], place: int
) -> None:
    """A composed workload that the survey points at is as fast as on the baseline."""
    assert_gates(pa_drain(_pa_pointed_at(place), workers=0))
