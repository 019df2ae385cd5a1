from hypothesis import given
from hypothesis import strategies as st

from pytest_parallel_apply.record import Sample
from pytest_parallel_apply.replication import sizing
from pytest_parallel_apply.replication.sizing import Bounds

ONE_SECOND = Bounds(seconds=1, clients=8, fewest=8)


def drain(seconds, transactions=1000, **more):
    cell = {"build": "a", "workload": "w", "workers": 0, "round": 1}
    return Sample(**cell, seconds=seconds, transactions=transactions, **more)


@given(st.floats(0.01, 1e7), st.integers(1, 64))
def test_a_backlog_lasts_the_drain_time_and_divides_among_the_clients(rate, clients):
    size = sizing.size_for(rate, Bounds(1, clients, clients))
    assert rate <= size <= 1.1 * rate + clients + 1
    assert size % clients == 0


def test_limits_on_a_size():
    assert sizing.size_for(1e6, Bounds(1, 8, 8, most=800)) == 800
    assert sizing.size_for(1e6, Bounds(1, 1, 1, heavy=True), size=2) == 16
    assert [sizing.pilot_size(rows) for rows in (0, 10, 10**6)] == [2000, 200, 8]
    assert [sizing.fewest(8, workers, True) for workers in (None, 0, 16)] == [8, 1, 16]
    assert sizing.fewest(8, 0, False) == 8


def test_pilots_are_kept_only_if_they_agree_and_are_about_right():
    assert sizing.after_pilots([1000, 1000], 1000, ONE_SECOND) == 1000
    assert sizing.after_pilots([1000, 992], 1000, ONE_SECOND) == 1104
    assert sizing.after_pilots([200, 200], 1000, ONE_SECOND) == 1104


def test_a_backlog_grows_only_for_a_whole_drain_that_was_too_short():
    assert sizing.after_drains(1000, [drain(0.9), drain(0.5)], ONE_SECOND) == 2200
    assert sizing.after_drains(1000, [drain(0.6)], ONE_SECOND) == 1000
    assert sizing.after_drains(1000, [drain(0.1, cut=True)], ONE_SECOND) == 1000
    assert sizing.after_drains(1000, [drain(0.1)], Bounds(1, 8, 8, most=1100)) == 1000


def test_a_workload_that_has_run_out_of_rows_stops_growing():
    assert sizing.after_drains(5000, [drain(0.1)], ONE_SECOND, outgrown=950) == 5000


def test_a_pilot_is_read_at_its_warm_rate():
    assert sizing.warming_gain(drain(1, course=[100, 2000, 2000])) == 2
    assert sizing.warming_gain(drain(1, transactions=20, course=[1, 40, 40])) == 1
