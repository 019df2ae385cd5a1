"""A measurement of one's own: the time from ENABLE until the first row has arrived."""

import time

from pytest_parallel_apply import assert_no_regression


def enable_until_the_first_row(pair):
    """The time from ALTER SUBSCRIPTION ENABLE until a waiting row is on the subscriber."""
    pair.execute("CREATE TABLE t (id int PRIMARY KEY)")
    pair.publisher.execute("CREATE PUBLICATION p FOR TABLE t")
    pair.subscriber.execute(
        f"CREATE SUBSCRIPTION s CONNECTION $${pair.publisher.conninfo}$$ PUBLICATION p "
        "WITH (enabled = false, copy_data = false)"
    )
    pair.publisher.execute("INSERT INTO t VALUES (1)")
    deadline = time.monotonic() + 30
    with pair.timed():
        pair.subscriber.execute("ALTER SUBSCRIPTION s ENABLE")
        while not pair.subscriber.value("SELECT count(*) FROM t"):
            assert time.monotonic() < deadline, "the row never arrived"
            time.sleep(0.001)


def test_first_row(pa_measure):
    assert_no_regression(pa_measure(enable_until_the_first_row), tolerance=0.5)
