"""Builds against a baseline. Each defect is planted by a setting of one build."""

import pytest

# A release keeps half of its workers. With fewer than one a client, it mostly restarts them.
PARALLEL = ["--pa-force-streaming", "--pa-workers=16", "--pa-transactions=800", "-k", "w16"]
SERIAL = ["--pa-workers=0", "--pa-transactions=800"]
DEFECTS = {
    "sleep in workers": ["--pa-set=bad:plant.defect=worker_sleep", *PARALLEL],
    "slow apply": ["--pa-set=bad:plant.defect=burn", *SERIAL],
    "naps": ["--pa-set=bad:plant.defect=naps", *SERIAL],
    "no engagement": ["--pa-subscription=bad:streaming=off", *PARALLEL],
}
GOOD, BAD = "--pa-bin=good=pg18", "--pa-bin=bad=pg18"


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_defect_fails_as_the_candidate(run, planted, defect):
    result = run(GOOD, BAD, planted, *DEFECTS[defect], status=1)
    (gate,) = result.record.gates
    assert (gate.kind, gate.build, gate.verdict) == ("regression", "bad", "fail")
    assert [found.build for found in result.record.attributions] == ["good", "bad"]
    if defect == "naps":
        assert gate.method == "whole"
    if defect == "no engagement":
        assert "parallel workers did not do the work" in gate.reason
    if defect == "slow apply":
        leader = result.record.attributions[1].roles[0]
        assert (leader.name, leader.states["running"] > 0.7) == ("leader", True)
        result.stdout.fnmatch_lines(["  leader on bad: *% running*"])


@pytest.mark.parametrize(
    "defect", [pytest.param(name, marks=[pytest.mark.soak] * (name == "naps")) for name in DEFECTS]
)
def test_a_defect_passes_as_the_baseline(run, planted, defect):
    # Without engagement the baseline is serial, and forced streaming is far below the usual floor.
    floor = ["--pa-min-speedup=0.005"] * (defect == "no engagement")
    result = run(BAD, GOOD, planted, *DEFECTS[defect], *floor, "--pa-max-rounds=5", status=0)
    gate = result.record.gates[0]
    assert (gate.kind, gate.build, gate.verdict) == ("regression", "good", "pass")
    assert (gate.by_floor, "pass, faster" in result.text) == (bool(floor), not floor)


@pytest.mark.parametrize(
    ("old", "by_floor"), [("pg15", True), pytest.param("pg17", False, marks=pytest.mark.soak)]
)
def test_releases(run, old, by_floor):
    options = [
        "--pa-workloads=streamK1000",
        "--pa-workers=4",
        "--pa-rounds=1",
        "--pa-transactions=8",
    ]
    result = run(f"--pa-bin={old}", "--pa-bin=pg18", *options, status=5)
    serial, parallel = result.record.gates
    assert (serial.workers, serial.threshold, len(serial.ratios)) == (0, 0.9, 1)
    assert (parallel.by_floor, parallel.against_workers) == (by_floor, 0 if by_floor else 4)


def test_beside_15_serial_drains_stream_alike(run, folder):
    refuse_parallel = """
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT (SELECT substream::text ^@ 't' FROM pg_subscription);
            RETURN NEW;
        END $$;
        CREATE TRIGGER look BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION look();
        ALTER TABLE t ENABLE REPLICA TRIGGER look"""
    options = [folder(subscriber_sql=refuse_parallel), *SERIAL, "--pa-rounds=1"]
    record = run("--pa-bin=pg15", "--pa-bin=pg18", *options, status=5).record
    assert {sample.build for sample in record.samples} == {"pg15", "pg18"}


def test_one_publisher_for_all_builds_and_labels_stay_text(run, pytester):
    pytester.makepyfile("""
        def test_it(pa_pair):
            assert pa_pair.publisher.value("SHOW server_version").startswith("16")
            major = "17" if pa_pair.label == "old" else "18"
            assert pa_pair.subscriber.value("SHOW server_version").startswith(major)
            note = pa_pair.subscriber.value("SELECT current_setting('my.note', true)")
            assert note == (None if pa_pair.label == "old" else r"it's a\\b")
    """)
    label = "../<b>a|b'"
    builds = ["--pa-bin=old=pg17", f"--pa-bin={label}=pg18", "--pa-publisher=pg16"]
    result = run(*builds, rf"--pa-set={label}:sub.my.note=it's a\b", status=0)
    result.assert_outcomes(passed=2)
    assert result.record.labels == ["old", label]
    assert len(list((pytester.path / "out/logs").iterdir())) == 4


def test_durable_runs_use_a_disk_and_whole_drains(run):
    options = ["--pa-workloads=hot10", *SERIAL, "--pa-rounds=1"]
    record = run(GOOD, BAD, *options, "--pa-durable", status=5).record
    assert [sample.method for sample in record.samples] == ["whole", "whole"]
    assert record.machines[0].storage == "disk"
    assert "fsync" not in record.builds[0].subscriber_settings
    assert record.builds[0].subscription["synchronous_commit"] == "on"


def test_calibration(run):
    result = run("--pa-bin=pg18", "--pa-calibrate=6s", "--pa-transactions=400", status=(0, 5))
    (found,) = result.record.calibrations
    assert found.rounds == len(result.record.samples) / 2
    assert found.deviation > 0
    # A busy machine may resolve nothing in so short a time, and must then say that.
    words = (
        f"a regression {found.resolution:.1%} beyond" if found.resolution else "no regression can"
    )
    assert (words in result.text, result.ret) == (True, 0 if found.resolution else 5)
