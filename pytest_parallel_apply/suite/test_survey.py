from collections.abc import Callable

from pytest_parallel_apply import Workload


def test_survey(pa_survey: Callable[..., object], workload: Workload) -> None:
    """No build leaks, warns or does more work than the baseline."""
    pa_survey(workload)  # raises on a finding
