import tomllib

import pytest
from msgspec.structs import replace
from pytest_parallel_apply.saved import rejudged

from pytest_parallel_apply import parsing, record
from pytest_parallel_apply.cli import main
from pytest_parallel_apply.record import BuildFacts, Gate, Outcome, Record
from pytest_parallel_apply.report import files


@pytest.fixture
def write(tmp_path):
    def write(record, name="run"):
        files.write_record(record, tmp_path / name)
        return str(tmp_path / name)

    return write


def good_run(workload="hot10", version="18.1"):
    ratios = [1.0, 1.1, 1.2, 1.1, 1.3, 1.1, 1.1]
    gate = Gate(
        test=workload, kind="speedup", build="a", workload=workload, workers=4, threshold=0.6,
        ratios=ratios, ratio=1.1, low=1.0, high=1.3, verdict="pass",
    )  # fmt: skip
    return Record(gates=[gate], builds=[BuildFacts(label="a", version=version)])


def test_report_draws_everything_from_the_file(saved, write, tmp_path):
    assert main(["report", write(saved)]) == 0
    written = {path.name for path in (tmp_path / "run").iterdir()}
    assert written == {
        "results.json",
        "report.html",
        "mail.txt",
        "summary.md",
        "samples.csv",
        "junit.xml",
    }


def test_judging_without_new_thresholds_changes_nothing(saved, write):
    assert [g.verdict for g in rejudged(saved, [], []).gates] == [g.verdict for g in saved.gates]
    assert main(["judge", write(saved)]) == 1


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 0),
        (["--min-speedup=hot*=2x"], 1),
        (["--min-speedup=1.15"], 5),
        (["--min-speedup=1.15", "--strict"], 1),
        (["--min-speedup=0"], 5),
        (["--min-speedup=indep-w2=9"], 0),
        (["--min-speedup=hto10-w4=9"], 4),
        (["--tolerance=5%"], 4),
        (["--bogus"], 4),
    ],
)
def test_judge_exits_as_pytest_would(write, options, status):
    assert main(["judge", write(good_run()), *options]) == status


def test_no_threshold_mends_an_invalid_drain(write):
    broken = replace(good_run(), tests=[Outcome("t", "error", "wrong rows")])
    assert main(["judge", write(broken), "--min-speedup=0.1"]) == 1


def test_floors_can_be_pasted(write, capsys):
    assert main(["floors", write(good_run()), "--margin=25%"]) == 0
    assert capsys.readouterr().out == "pa_min_speedup =\n    hot10-w4=0.75\n"
    main(["floors", write(good_run("odd[1]")), "--toml"])
    (line,) = tomllib.loads(capsys.readouterr().out)["pa_min_speedup"]
    assert parsing.lookup([parsing.floor(line)], "odd[1]-w4") == 0.8


def test_merge(write, tmp_path):
    jobs = [write(good_run(name), name) for name in ("hot10", "indep")]
    assert main(["merge", *jobs, f"--out={tmp_path}"]) == 0
    assert [gate.workload for gate in record.load(tmp_path).gates] == ["hot10", "indep"]
    killed = write(replace(good_run("hot1"), state="running"), "killed")
    assert main(["merge", *jobs, killed, f"--out={tmp_path}"]) == 2


def test_merge_refuses_one_label_for_two_builds(write, tmp_path, capsys):
    jobs = [write(good_run(version=version), version) for version in ("17.1", "18.1")]
    assert main(["merge", *jobs, f"--out={tmp_path}"]) == 4
    assert "names two builds: version 17.1 and 18.1" in capsys.readouterr().err


@pytest.mark.parametrize(("setting", "status"), [("fsync", 4), ("max_worker_processes", 0)])
def test_merge_tells_a_builds_settings_from_a_jobs_limits(write, tmp_path, setting, status):
    jobs = [good_run("hot10"), good_run("indep")]
    for n, job in enumerate(jobs):
        job.builds[0].subscription = {"streaming": "parallel"}
        job.builds[0].subscriber_settings = {setting: str(n)}
    assert main(["merge", write(jobs[0], "a"), write(jobs[1], "b"), f"--out={tmp_path}"]) == status


def test_merge_refuses_a_cell_with_and_without_forced_streaming(saved, write, tmp_path, capsys):
    jobs = write(saved, "a"), write(replace(saved, force_streaming=not saved.force_streaming), "b")
    assert main(["merge", *jobs, f"--out={tmp_path}"]) == 4
    assert "both with and without --pa-force-streaming" in capsys.readouterr().err


def test_a_record_judged_again_has_the_command_for_its_new_verdict(write, tmp_path):
    run = write(replace(good_run(), commands=["pytest --pa-bin=a"]))
    assert main(["judge", run, "--min-speedup=hot*=2", f"--out={tmp_path}"]) == 1
    assert record.load(tmp_path).commands == ["pytest --pa-bin=a '--pa-min-speedup=hot*=2'"]


def test_a_bad_file_is_a_message(tmp_path, capsys):
    (tmp_path / "results.json").write_text('{"format": 1, "gat')
    assert main(["report", str(tmp_path)]) == 4
    assert "results.json is cut off" in capsys.readouterr().err
