"""Lag and synchronous commit. The planted pause is at each commit of the build `bad`."""

import json

import pytest

from pytest_parallel_apply.judging.pairing import paired, together
from pytest_parallel_apply.judging.signtest import above

GOOD, BAD = "--pa-bin=good=pg18", "--pa-bin=bad=pg18"
LIVE = ["--pa-live", "--pa-live-time=1", "--pa-workers=0", "--pa-transactions=400"]


@pytest.fixture
def pause(folder):
    check = "ALTER TABLE t ADD CHECK (pg_sleep(0.02) IS NOT NULL);"
    return folder(
        subscriber_sql=f"SELECT :'pa_build' = 'bad' AS bad \\gset\n\\if :bad\n{check}\n\\endif"
    )


@pytest.mark.soak
def test_a_pause_at_each_commit_fails_both_tests_and_passes_as_the_baseline(run, pause, pytester):
    result = run(GOOD, BAD, *LIVE, pause, "--pa-live-rate=200", "--benchmark-json=b.json", status=1)
    lag, sync = result.record.gates
    assert (lag.metric, lag.reason) == (
        "lag",
        "the subscriber fell ever further behind in 3 of 3 rounds",
    )
    assert (sync.metric, sync.verdict) == ("tps", "fail")
    slow = [s.values for s in result.record.samples if s.build == "bad" and "tps" in s.values]
    assert all(v["tps"] < 51 < v["tps_no_standby"] / 3 and v["commit_latency"] > 60 for v in slow)
    entries = json.loads((pytester.path / "b.json").read_text())["benchmarks"]
    units = {entry["extra_info"]["unit"] for entry in entries}
    assert units == {"seconds of median lag", "seconds per transaction"}
    for name in ("mail.txt", "report.html"):
        text = (pytester.path / "out" / name).read_text()
        assert "median lag, ms" in text
        assert ("commit latency" in text) == (name == "report.html")
    # The same rounds with the roles changed: a pass would take five more of each.
    for metric, family in (("lag", "lag"), ("tps", "sync_commit")):
        facts = result.record.facts(family)
        samples = [sample for sample in result.record.samples if sample.family == family]
        both = together(samples, ("good", 0), ("bad", 0))
        rounds = list(filter(None, (paired(a, b, facts.metric(metric), True) for a, b in both)))
        assert len(rounds) >= 3
        assert all(above(round_, 0.9) for round_ in rounds)


@pytest.mark.alone
def test_a_known_delay_shows_in_the_median_and_a_rate_out_of_reach_does_not_count(
    run, pause, pytester
):
    pytester.makepyfile("""
        def test_delay(pa_live):
            (sample,) = pa_live.lag("./planted", 0, rate=10, seconds=1).measure(1)
            assert 20 <= sample.values["lag"] < 60
            assert not sample.discounted

        def test_rate(pa_live):
            (sample,) = pa_live.lag("hot10", 0, rate=2_000_000, clients=1).measure(1)
            assert "pgbench could not hold 2,000,000 txn/s" in sample.discounted
    """)
    assert "a round did not count: pgbench could not" in run(BAD, status=0).text


@pytest.mark.soak
def test_a_warm_up_that_crawls_is_given_up(run, folder):
    crawl = folder(subscriber_sql="ALTER TABLE t ADD CHECK (pg_sleep(0.5)::text = '')")
    options = ["--pa-live", "--pa-workers=0", "--pa-live-rate=10", "--pa-hang-time=2", "-k", "lag"]
    (test,) = run(GOOD, crawl, *options, status=1).record.tests
    assert "too slow for live load: a warm-up of 8 transactions took more than 2 s" in test.message
