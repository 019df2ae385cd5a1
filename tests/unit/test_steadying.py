"""Counts that repeat, and that still show a patch which adds to the work of chance."""

from collections import Counter

import pytest

from pytest_parallel_apply.postgres.valgrind import Profile
from pytest_parallel_apply.survey.steadying import steady


def total(**functions):
    """Each function is given as its calls and its instructions. The step took half a second."""
    own = Counter({name: each[1] for name, each in functions.items()})
    calls = Counter({name: each[0] for name, each in functions.items()})
    return steady(Profile(own + Counter(main=10**6), Counter(), calls, own), 0.5)[0]


@pytest.mark.parametrize("name", ["malloc", "__strcmp_avx2", "__memcmp_evex_movbe"])
def test_addresses_change_nothing_but_more_calls_and_far_more_work_do(name):
    usual = total(**{name: (100, 3000)})
    assert total(**{name: (100, 4500)}) == usual
    assert total(**{name: (200, 6000)}) > usual
    assert total(**{name: (100, 500_000)}) > usual + 400_000


def test_other_functions_count_as_they_are():
    assert total(heap_insert=(100, 3001)) == 10**6 + 3001


def flushing(times, each=200_000):
    return total(pgstat_report_stat=(100, times * each), pgstat_update_dbstats=(times, 0))


def test_a_flush_by_the_clock_is_left_out():
    assert flushing(1) == flushing(0)


def test_flushes_that_the_clock_does_not_explain_count():
    assert flushing(100) >= flushing(0) + 99 * 200_000
    assert flushing(1, each=50_000_000) > flushing(0) + 30_000_000


def test_one_list_of_running_transactions_is_left_out_but_not_several():
    assert total(SnapBuildProcessRunningXacts=(1, 20_000)) == total()
    assert total(SnapBuildProcessRunningXacts=(3, 60_000)) == total() + 40_000


def test_clearing_pages_of_wal_is_left_out_unless_it_takes_far_more_than_usual():
    assert total(AdvanceXLInsertBuffer=(7, 5000)) == total()
    assert total(AdvanceXLInsertBuffer=(7, 500_000)) > total() + 480_000
