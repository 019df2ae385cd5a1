import pytest

SMALL = ["--pa-sync-tables=2", "--pa-sync-rows=50"]


def test_one_build_is_gated_against_its_fewest_workers(run):
    grid = ["--pa-sync-busy=100", "--pa-sync-workers=1,4", "--pa-rounds=1"]
    result = run("--pa-bin=pg18", *SMALL, *grid, status=5)
    gates = [(g.id, g.against_workers, len(g.ratios)) for g in result.record.gates]
    assert gates == [("busy100-t2-r50-w1", 1, 0), ("busy100-t2-r50-w4", 1, 1)]
    assert not any(sample.cut for sample in result.record.samples)


@pytest.mark.alone
@pytest.mark.soak
def test_a_sync_that_cannot_finish_is_cut_and_counts_against_its_build(run):
    """Each commit on `bad` takes 0.1 s, so its apply worker is 20 s behind as the sync begins."""
    slow = ["fsync=on", "commit_delay=100000", "commit_siblings=0"]
    defect = [f"--pa-set=bad:sub.{s}" for s in slow] + [
        "--pa-subscription=bad:synchronous_commit=on"
    ]
    builds = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18"]
    grid = ["--pa-sync-tables=1", "--pa-sync-busy=50", "--pa-sync-time=2"]
    result = run(*builds, *grid, *defect, status=1)
    assert all(sample.cut == (sample.build == "bad") for sample in result.record.samples)
    assert "the sync did not finish in 3 of 3 rounds" in result.text
    result.stdout.fnmatch_lines(["busy50-t1 *improvement *-*%"])


def test_a_lone_build_fails_if_its_sync_is_cut(run):
    grid = ["--pa-sync-busy=0", "--pa-sync-time=50ms", "--pa-rounds=1"]
    assert "the sync did not finish in 1 of 1 rounds" in run("--pa-bin=pg18", *grid, status=1).text
