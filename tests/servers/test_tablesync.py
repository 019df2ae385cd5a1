SMALL = ["--pa-sync-tables=2", "--pa-sync-rows=50"]


def test_a_planted_slowdown_fails(run):
    """Each sync worker of `bad` connects to a publisher that makes it wait."""
    builds = ["--pa-bin=base=pg18", "--pa-bin=bad=pg18"]
    grid = ["--pa-sync-tables=1", "--pa-sync-busy=0", "--pa-sync-workers=2", "--pa-tolerance=20%"]
    result = run(*builds, *grid, "--pa-set=bad:pub.post_auth_delay=1", status=1)
    assert [(gate.build, gate.verdict) for gate in result.record.gates] == [("bad", "fail")]
    result.stdout.fnmatch_lines(["busy0-t1 *improvement *-*%"])


def test_one_build_is_gated_against_its_fewest_workers(run):
    grid = ["--pa-sync-busy=100", "--pa-sync-workers=1,4", "--pa-min-speedup=0.05", "--pa-rounds=5"]
    result = run("--pa-bin=pg18", *SMALL, *grid, status=0)
    gates = [(g.id, g.against_workers, g.verdict) for g in result.record.gates]
    assert gates == [("busy100-t2-r50-w1", 1, "skipped"), ("busy100-t2-r50-w4", 1, "pass")]


def test_a_sync_that_cannot_finish_is_cut_and_counts_against_its_build(run):
    """With a flush per row and a delay per flush, the apply worker of `bad` falls behind."""
    slow = ["fsync=on", "commit_delay=20000", "commit_siblings=0"]
    defect = [
        *(f"--pa-set=bad:sub.{s}" for s in slow),
        "--pa-subscription=bad:synchronous_commit=on",
    ]
    builds = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18"]
    grid = ["--pa-sync-tables=1", "--pa-sync-busy=50", "--pa-sync-time=2"]
    result = run(*builds, *grid, *defect, status=1)
    assert all(sample.cut == (sample.build == "bad") for sample in result.record.samples)
    assert "the sync did not finish in 3 of 3 rounds" in result.text


def test_a_lone_build_fails_if_its_sync_is_cut(run):
    result = run(
        "--pa-bin=pg18", "--pa-sync-busy=0", "--pa-sync-time=50ms", "--pa-rounds=1", status=1
    )
    assert "the sync did not finish in 1 of 1 rounds" in result.text
