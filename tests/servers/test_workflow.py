"""The workflow for GitHub Actions in examples/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pytest_parallel_apply import record
from pytest_parallel_apply.postgres import release

WORKFLOW = Path(__file__).parents[2] / "examples/github-workflow.yml"
pytestmark = pytest.mark.soak


def test_actionlint_accepts_it():
    subprocess.run(
        [release.download("actionlint", "actionlint") / "bin/actionlint", WORKFLOW], check=True
    )


def take_steps(job, folder, **variables):
    """Returns the exit status of each command. All is already installed here."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, **variables}
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"][job]["steps"]
    commands = [s["run"] for s in steps if "run" in s and not s["name"].startswith("Install")]
    return [
        subprocess.run(["bash", "-ec", each], cwd=folder, env=env).returncode for each in commands
    ]


def test_its_commands_are_green_only_with_every_shard(open_folder, pg18):
    for name in ("baseline", "candidate"):
        (open_folder / name).symlink_to(pg18)
    subprocess.run(["tar", "-cf", "installs.tar", "baseline", "candidate"], cwd=open_folder)
    (open_folder / "known.toml").touch()
    (open_folder / "replication-tests").mkdir()
    (open_folder / "replication-tests/test_own.py").write_text(
        "def test_own(pa_event):\n    pa_event('enable_when_new')\n"
    )
    narrowed = "-k 'test_own or when_new and (enable or disable or drop or rename or create)'"
    for shard in "1234":
        assert take_steps("shard", open_folder, SHARD=shard, PYTEST_ADDOPTS=narrowed) == [0, 0]
    summary = open_folder / "step-summary.md"
    assert take_steps("verdict", open_folder, GITHUB_STEP_SUMMARY=str(summary)) == [0, 0]
    assert len(record.load(open_folder / "results").tests) == 6
    shutil.rmtree(open_folder / "shard3")
    assert take_steps("verdict", open_folder, GITHUB_STEP_SUMMARY=str(summary)) == [5, 0]
    assert "these are missing: 3" in summary.read_text()
