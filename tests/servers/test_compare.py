"""Builds against a baseline. Each defect is planted by a setting of one build."""

import math
import re

import pytest

# A release keeps half of its workers. With fewer than one a client, it mostly restarts them.
PARALLEL = ["--pa-force-streaming", "--pa-workers=16", "--pa-transactions=400", "-k", "w16"]
SERIAL = ["--pa-workers=0", "--pa-transactions=400"]
DEFECTS = {
    "sleep in workers": ["--pa-set=bad:plant.defect=worker_sleep", *PARALLEL],
    "naps": ["--pa-set=bad:plant.defect=naps", *SERIAL],
    "no engagement": ["--pa-subscription=bad:streaming=off", *PARALLEL],
}
GOOD, BAD = "--pa-bin=good=pg18", "--pa-bin=bad=pg18"


@pytest.mark.parametrize(
    "defect", [pytest.param(d, marks=[] if d == "naps" else [pytest.mark.soak]) for d in DEFECTS]
)
@pytest.mark.alone
def test_a_defect_fails_where_it_comes_in_and_passes_where_it_goes(run, planted, defect):
    # Without engagement the baseline is serial, and forced streaming is far below the usual floor.
    floor = ["--pa-min-speedup=0.005"] if defect == "no engagement" else []
    options = [*DEFECTS[defect], *floor, "--pa-against=previous"]
    mended = "pg17" if floor else "pg18"  # two settings of one install are held to no floor
    result = run(GOOD, BAD, f"--pa-bin=mended={mended}", planted, *options, status=1)
    comes, goes = (gate for gate in result.record.gates if gate.kind == "regression")
    assert (comes.against_build, comes.build, comes.verdict) == ("good", "bad", "fail")
    assert (goes.against_build, goes.build, goes.verdict) == ("bad", "mended", "pass")
    assert (goes.by_floor, "pass, faster" in result.text) == (bool(floor), not floor)
    assert [found.build for found in result.record.attributions] == ["good", "bad"]
    if defect == "naps":
        assert comes.method == "whole"
        assert all(min(s.course) == 0 for s in result.record.samples if s.build == "bad")
    if defect == "no engagement":
        assert "parallel workers did not do the work" in comes.reason


@pytest.mark.soak
@pytest.mark.parametrize(("old", "by_floor"), [("pg15", True), ("pg17", False)])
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


@pytest.mark.parametrize("counted", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_serial_apply_never_has_streaming_parallel(run, folder, request, counted):
    if not counted:
        request.getfixturevalue("no_valgrind")
    refuse_parallel = """
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT (SELECT substream::text ^@ 't' FROM pg_subscription);
            RETURN NEW;
        END $$;
        CREATE TRIGGER look BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION look();
        ALTER TABLE t ENABLE REPLICA TRIGGER look"""
    options = [folder(subscriber_sql=refuse_parallel), *SERIAL, "--pa-rounds=1"]
    builds = ["--pa-bin=a=pg18", "--pa-bin=b=pg18", "--pa-subscription=b:streaming=parallel"]
    record = run(*builds, *options, "--pa-survey=on", status=5).record
    assert {(s.family, s.build) for s in record.samples} == {
        (family, build) for family in ("survey", "drain") for build in "ab"
    }
    assert not record.failures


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


@pytest.mark.soak
def test_durable_runs_use_a_disk_and_whole_drains(run):
    options = ["--pa-workloads=hot10", *SERIAL, "--pa-rounds=1"]
    record = run(GOOD, BAD, *options, "--pa-durable", status=5).record
    assert [sample.method for sample in record.samples] == ["whole", "whole"]
    assert record.machines[0].storage == "disk"
    assert "fsync" not in record.builds[0].subscriber_settings
    assert record.builds[0].subscription["synchronous_commit"] == "on"


def test_calibration(run):
    """Two rounds resolve nothing, and the run must say so."""
    result = run("--pa-bin=pg18", "--pa-calibrate=1ms", "--pa-transactions=400", status=5)
    (found,) = result.record.calibrations
    a, b = (
        [s.rate for s in result.record.samples if s.build == label]
        for label in result.record.labels
    )
    assert (found.rounds, found.method, found.resolution) == (2, "sliced", None)
    assert found.deviation == pytest.approx(abs(math.log(a[0] * b[1] / a[1] / b[0])) / 2**0.5)
    assert "no regression can be resolved" in result.text


@pytest.mark.alone
@pytest.mark.soak
def test_releases_are_compared_at_4_workers_too(run, pytester, planted):
    """Neither applies small transactions in parallel, and that is no reason to skip the gate."""
    pytester.makepyfile("""
        from pytest_parallel_apply import assert_no_regression
        def test_it(pa_drain): assert_no_regression(pa_drain("./planted", workers=4))
    """)
    options = ["--pa-set=bad:plant.defect=burn", "--pa-transactions=200"]
    (gate,) = run(GOOD, BAD, *options, status=1).record.gates
    assert (gate.workers, gate.against_workers, gate.verdict) == (4, 4, "fail")


@pytest.mark.alone
@pytest.mark.soak
def test_of_four_builds_only_the_one_that_brought_the_slowdown_fails(run, planted):
    builds = [f"--pa-bin={label}=pg18" for label in "abcd"]
    slow = [f"--pa-set={label}:plant.defect=burn" for label in "cd"]
    # A healthy drain spans a few slices, and few of its rounds miss a tolerance this wide.
    options = ["--pa-against=previous", "--pa-tolerance=50%", "--pa-transactions=800"]
    result = run(*builds, *slow, planted, *SERIAL, *options, "--pa-cut=0", status=1)
    record = result.record
    result.stdout.fnmatch_lines(["  leader on c: *% running*"])
    found = [(gate.against_build, gate.build, gate.verdict) for gate in record.gates]
    assert found == [("a", "b", "pass"), ("b", "c", "fail"), ("c", "d", "pass")]


@pytest.mark.soak
def test_a_broken_baseline_does_not_hide_the_candidate(run, planted):
    options = ["--pa-set=bad:plant.defect=error", "--pa-workers=0", "--pa-transactions=800"]
    result = run(BAD, GOOD, planted, *options, "--pa-rounds=1", status=5)
    (gate,) = result.record.gates
    assert re.match("the baseline bad is at fault: .*ERROR:  planted", gate.reason, re.DOTALL)
    assert "good's" not in gate.reason
    assert [sample.build for sample in result.record.samples] == ["good"]


@pytest.mark.alone
@pytest.mark.soak
def test_a_build_that_cannot_finish_its_warm_up_is_cut(run, folder):
    spin = """SELECT :'pa_build' = 'bad' AS bad \\gset
        \\if :bad
        CREATE FUNCTION spin() RETURNS bool LANGUAGE plpgsql AS 'BEGIN LOOP END LOOP; END';
        ALTER TABLE t ADD CHECK (public.spin());
        \\endif"""
    options = [folder(subscriber_sql=spin), *SERIAL, "--pa-hang-time=2"]
    result = run(GOOD, BAD, *options, status=1)
    cut = [each.shortfall for each in result.record.samples if each.build == "bad"]
    assert cut == ["the warm-up did not finish"] * 3
    assert "The warm-up did not finish." in " ".join(result.text.split())
