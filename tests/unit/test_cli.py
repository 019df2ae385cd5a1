import subprocess
import sys
import tomllib

import pytest
from msgspec.structs import replace

from pytest_parallel_apply import record
from pytest_parallel_apply.cli import main
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.record import BuildFacts, Gate, Outcome, Record
from pytest_parallel_apply.report import files
from pytest_parallel_apply.settings import parsing
from pytest_parallel_apply.workloads import catalog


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
    assert [g.verdict for g in judge(saved).gates] == [g.verdict for g in saved.gates]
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


def test_a_threshold_that_reaches_no_gate_is_not_passed_over(saved, write, capsys):
    assert main(["judge", write(saved), "--min-speedup=hot10-w0=50"]) == 4
    assert "--pa-min-speedup=hot10-w0=50 reached no gate" in capsys.readouterr().err
    assert main(["judge", write(good_run()), "--min-speedup=indep=50"]) == 0
    assert "Passed, but a threshold reached no gate" in capsys.readouterr().out


def test_merge_refuses_other_binaries_under_one_label(write, tmp_path, capsys):
    jobs = [good_run("hot10"), good_run("indep")]
    jobs[0].builds[0].binary, jobs[1].builds[0].binary = "aaa", "bbb"
    assert main(["merge", write(jobs[0], "a"), write(jobs[1], "b"), f"--out={tmp_path}"]) == 4
    assert "names two builds: binary aaa and bbb" in capsys.readouterr().err


def test_a_file_merged_with_its_own_merge_is_counted_once(saved, write, tmp_path):
    other = replace(good_run("tpcb"), builds=[], date="another day", wall_seconds=7)
    other.gates[0].build = "pg18"
    jobs = write(saved, "a"), write(other, "b")
    main(["merge", *jobs, f"--out={tmp_path / 'once'}"])
    main(["merge", jobs[0], str(tmp_path / "once"), f"--out={tmp_path / 'again'}"])
    again = record.load(tmp_path / "again")
    assert (len(again.samples), len(again.gates)) == (len(saved.samples), len(saved.gates) + 1)
    assert again.wall_seconds == saved.wall_seconds + 7


def test_merge_keeps_two_workloads_of_one_name_apart(write, tmp_path):
    jobs = [replace(good_run("mine"), fingerprints={"mine": {"": mark}}) for mark in ("a1", "b2")]
    main(["merge", write(jobs[0], "a"), write(jobs[1], "b"), f"--out={tmp_path}"])
    assert [gate.title for gate in record.load(tmp_path).gates] == ["mine-w4", "mine-w4 [#b2]"]


def test_a_threshold_that_another_job_used_is_not_unused_in_their_merge(write, tmp_path):
    other = replace(
        good_run("indep"), unused_thresholds=["--pa-min-speedup=hot10=0.6", "--pa-tolerance=5%"]
    )
    main(["merge", write(good_run(), "a"), write(other, "b"), f"--out={tmp_path}"])
    assert record.load(tmp_path).unused_thresholds == ["--pa-tolerance=5%"]


def test_floors_leave_out_failed_cells(write, capsys):
    run = good_run()
    run.gates.append(replace(run.gates[0], workload="indep", low=0.02, verdict="fail"))
    assert main(["floors", write(run)]) == 0
    said = capsys.readouterr()
    assert said.out.split() == ["pa_min_speedup", "=", "hot10-w4=0.8"]
    assert "this run failed, so no floor is given for indep-w4" in said.err


@pytest.mark.parametrize(
    ("fault", "threshold", "status"),
    [
        (None, "0.6", 0),
        (None, "2", 1),
        (None, "1.15", 125),
        ("candidate", "0.6", 1),
        ("baseline", "0.6", 125),
        ("workload", "0.6", 125),
        ("machine", "2", 125),
        (None, "nonsense", 125),
    ],
)
def test_bisect_blames_a_commit_only_on_evidence_against_it(write, fault, threshold, status):
    tests = [Outcome("t", "error", "it broke", fault)] if fault else []
    run = replace(good_run(), tests=tests)
    assert (
        main(["judge", "--bisect", "--strict", write(run), f"--min-speedup={threshold}"]) == status
    )


@pytest.mark.parametrize("spelling", ["--bisect", "--bis", "--b"])
def test_bisect_skips_a_run_that_left_no_results(tmp_path, spelling):
    assert main(["judge", spelling, str(tmp_path)]) == 125


def test_a_closed_pipe_is_quiet_and_keeps_the_verdict(saved, write):
    script = "import sys; from pytest_parallel_apply.cli import main; sys.exit(main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, "judge", write(saved)], **pipes) as done:
        done.stdout.close()
        assert (done.stderr.read(), done.wait()) == (b"", 1)


def test_a_label_that_the_terminal_cannot_encode(write):
    run = good_run()
    run.builds[0].label = run.gates[0].build = "补丁"
    script = "import sys; from pytest_parallel_apply.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "judge", write(run), "--min-speedup=2"]
    done = subprocess.run(command, capture_output=True, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (1, b"")
    assert rb"\u8865\u4e01" in done.stdout


def test_workloads_lists_every_name_and_prints_its_sql(capsys):
    assert main(["workloads"]) == 0
    listing = capsys.readouterr().out
    for workload in catalog.catalog():
        assert workload.name in listing
        assert main(["workloads", workload.name]) == 0
        assert "CREATE TABLE" in capsys.readouterr().out
    assert main(["workloads", "mixed"]) == 0
    assert "TRUNCATE" in capsys.readouterr().out
    assert main(["workloads", "bulk_isnert5"]) == 4
    assert "did you mean bulk_insert5?" in capsys.readouterr().err


def test_a_bad_file_is_a_message(tmp_path, capsys):
    (tmp_path / "results.json").write_text('{"format": 1, "gat')
    assert main(["report", str(tmp_path)]) == 4
    assert "results.json is cut off" in capsys.readouterr().err


@pytest.mark.parametrize(("state", "warns"), [("finished", False), ("interrupted", True)])
def test_accept_says_when_the_run_was_not_complete(write, capsys, state, warns):
    assert main(["accept", write(replace(good_run(), state=state))]) == 0
    assert ("this run is not complete" in capsys.readouterr().err) == warns
