from pytest_parallel_apply import Live, Workload, assert_gates


def test_lag(pa_live: Live, workload: Workload, workers: int) -> None:
    """The subscriber stays close behind a steady load."""
    assert_gates(pa_live.lag(workload, workers=workers))


def test_sync_commit(pa_live: Live, workload: Workload, workers: int) -> None:
    """The publisher's clients keep their pace with the subscriber as synchronous standby."""
    assert_gates(pa_live.sync_commit(workload, workers=workers))
