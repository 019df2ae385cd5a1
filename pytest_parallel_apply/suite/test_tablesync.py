from collections.abc import Callable

from pytest_parallel_apply import Result, assert_gates


def test_tablesync(
    pa_tablesync: Callable[..., Result], busy: int, tables: int, rows: int, workers: int
) -> None:
    """New tables become ready in good time while the apply worker is busy."""
    assert_gates(pa_tablesync(busy=busy, tables=tables, rows=rows, workers=workers))
