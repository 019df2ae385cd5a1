"""Links between the nodes of a pair."""

TWO_LINKS = """
from pytest_parallel_apply.replication.link import Link
from pytest_parallel_apply.replication.demands import Demands

def test_it(_pa_context):
    pool = _pa_context.pool
    with pool.guard():
        (pair,) = pool.pairs(pool.builds, Demands())
        source = pair.publisher.admin
        source.execute("CREATE TABLE t (id int); CREATE PUBLICATION p FOR TABLE t")
        source.execute("SELECT pg_create_logical_replication_slot('kept', 'pgoutput')")
        links = [Link(pair, "link") for _ in range(2)]
        for link, workers in zip(links, (0, 2)):
            link.target.execute("CREATE TABLE t (id int)")
            link.read_from(source, "kept")
            options = {"create_slot": "false"}
            link.create(source.value("SELECT current_database()"), ["p"], workers, options=options)
        source.execute("INSERT INTO t VALUES (1)")
        for link in links:
            for _ in range(2000):
                if link.target.value("SELECT count(*) FROM t"):
                    break
                link.target.execute("SELECT pg_sleep(0.01)")
        first, second = (link.roles() for link in links)
        assert (len(first), len(second), first.keys() & second.keys()) == (2, 2, set())
        modes = pair.subscriber.admin.execute("SELECT substream FROM pg_subscription ORDER BY oid")
        assert [mode for (mode,) in modes] == ["t", "p"]
        links[0].stop(20)
        assert (links[0].roles(), links[1].roles()) == ({}, second)
        links[1].stop(20)
"""

LOWER_LIMITS = """
from pytest_parallel_apply.replication.demands import Demands

def test_it(_pa_context):
    pool = _pa_context.pool
    with pool.guard():
        for workers, standby in ((30, True), (20, True), (0, False)):
            (pair,) = pool.pairs(pool.builds, Demands(workers, standby=standby))
            pair.wait_for_the_standby()
            assert (bool(pair.standby), pair.trouble()) == (standby, "")
        assert pair.publisher.admin.value("SELECT count(*) FROM pg_replication_slots") == 0
"""


def test_a_standby_outlasts_a_restart_of_its_publisher_with_lower_limits(run, pytester):
    (test,) = run("--pa-bin=pg18", pytester.makepyfile(LOWER_LIMITS), status=5).record.tests
    assert "nothing was measured" in test.message  # so it ran to its end
    # A standby that is started only to be removed can leave a FATAL error in its primary's log.
    log = (pytester.path / "out/logs/pg18-standby.log").read_text()
    assert log.count("starting PostgreSQL") == 2


def test_two_links_are_told_apart_and_a_serial_one_makes_no_queues(run, pytester):
    (test,) = run("--pa-bin=pg18", pytester.makepyfile(TWO_LINKS), status=5).record.tests
    assert "nothing was measured" in test.message  # so it ran to its end
