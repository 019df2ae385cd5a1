"""A run of the plugin in this checkout loads this file too, so it needs no test extra."""

import functools
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

import pytest_parallel_apply.plugin.start  # noqa: F401 (an in-process run would forget it)
from pytest_parallel_apply import record
from pytest_parallel_apply.postgres import install, machine, release

with suppress(ImportError):
    from hypothesis import HealthCheck, settings

    seeded = {"derandomize": True, "database": None, "max_examples": 60, "deadline": None}
    settings.register_profile("seeded", **seeded, suppress_health_check=list(HealthCheck))
    settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def release_cache():
    """pytester moves HOME, so the place of the downloads is fixed first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_PARALLEL_APPLY_CACHE", str(release.cache_folder()))
        yield


@pytest.fixture(scope="session", autouse=True)
def ask_each_release_once():
    """Asking takes eight programs, and a release's answers do not change."""
    ask, remembered = install.find, functools.cache(install.find)

    def find(where, runner):
        return (remembered if release.is_release(where) else ask)(where, runner)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(install, "find", find)
        yield


@pytest.fixture(autouse=True)
def beside_others(monkeypatch, tmp_path_factory):
    """Tests that time nothing run two at a time, and their runs need not take turns."""
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if worker:
        monkeypatch.delenv("PYTEST_XDIST_WORKER")
        monkeypatch.setattr(machine, "_TURN", tmp_path_factory.getbasetemp() / "turn")
    return worker


@pytest.fixture(scope="session")
def pg18(release_cache):
    """The install prefix."""
    return release.fetch("pg18")


@pytest.fixture
def open_folder():
    """A folder that the servers' user can enter, which pytest's own are not."""
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def run(pytester, pg18, monkeypatch):
    """Run pytest as a user would, with short drains. The result has the saved `.record`.

    A process of its own costs a second, so only a run that changes its process gets one.
    """
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # it costs a second a run

    def run(*args, status, own_process=False):
        out = pytester.path / "out"
        shutil.rmtree(out, ignore_errors=True)
        defaults = [f"--pa-out={out}", "--pa-seed=7", "--pa-drain-time=0.1"]
        words = ["-p", "no:hypothesispytest", *defaults, *map(os.fspath, args)]
        if own_process:
            result = pytester.run(sys.executable, "-m", "pytest", *words, timeout=240)
        else:
            result = pytester.runpytest_inprocess(*words)
        assert result.ret == status
        result.record = record.load(out) if (out / "results.json").exists() else None
        result.text = f"{result.stdout}\n{result.stderr}"
        return result

    return run


@pytest.fixture
def saved():
    """A real comparison of three builds, with failures, as format 1 saved it."""
    return record.load(Path(__file__).parent / "data" / "results-format-1.json")
