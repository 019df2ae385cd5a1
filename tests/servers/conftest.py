import os
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from pytest_parallel_apply.errors import UsageError
from pytest_parallel_apply.postgres import valgrind, workspace

# Every defect is a replica trigger that the setting plant.defect switches on.
_TRIGGER = """
CREATE FUNCTION plant() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CASE current_setting('plant.defect', true)
    WHEN 'worker_sleep' THEN
        IF (SELECT backend_type FROM pg_stat_get_activity(pg_backend_pid())) ~ 'parallel' THEN
            PERFORM pg_sleep(0.001);
        END IF;
    WHEN 'burn' THEN PERFORM count(*) FROM generate_series(1, 4000);
    WHEN 'naps' THEN IF NEW.id % 100 = 0 THEN PERFORM pg_sleep(0.04); END IF;
    WHEN 'silent_sleep' THEN COPY (SELECT WHERE false) TO PROGRAM 'sleep 0.02';
    WHEN 'error' THEN IF NEW.id = 700 THEN RAISE unique_violation USING MESSAGE = 'planted'; END IF;
    WHEN 'hang' THEN IF NEW.id = 700 THEN PERFORM pg_sleep(600); END IF;
    WHEN 'crash' THEN
        IF NEW.id = 700 THEN
            EXECUTE format('COPY (SELECT) TO PROGRAM ''kill -9 %s''', pg_backend_pid());
        END IF;
    WHEN 'cancelling' THEN NEW.n := NEW.n + CASE NEW.id WHEN 5 THEN 1 WHEN 6 THEN -1 ELSE 0 END;
    WHEN 'slow_and_wrong' THEN
        IF (SELECT backend_type FROM pg_stat_get_activity(pg_backend_pid())) ~ 'parallel' THEN
            PERFORM pg_sleep(0.001);
            NEW.n := 0;
        END IF;
    WHEN 'worker_drop' THEN
        IF (SELECT backend_type FROM pg_stat_get_activity(pg_backend_pid())) ~ 'parallel'
            AND NEW.id = 3000 THEN RETURN NULL;
        END IF;
    WHEN 'drop' THEN IF NEW.id = 9 THEN RETURN NULL; END IF;
    ELSE NULL;
    END CASE;
    RETURN NEW;
END $$;
CREATE TRIGGER plant BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION plant();
ALTER TABLE t ENABLE REPLICA TRIGGER plant;
"""


@pytest.fixture
def folder(pytester):
    """Write a workload folder, and return the option that runs it. A `defect` is always on."""

    def folder(name="planted", defect=None, **files):
        if defect:
            switch = f"ALTER FUNCTION plant SET plant.defect = '{defect}';"
            files["subscriber_sql"] = _TRIGGER + switch
        defaults = {
            "schema_sql": "CREATE TABLE t (id bigserial PRIMARY KEY, n int);",
            "add_pgbench": "INSERT INTO t (n) VALUES (1);",
        }
        path = pytester.mkdir(name)
        for key, text in (defaults | files).items():
            (path / key.replace("_", ".")).write_bytes(text.encode())
        return f"--pa-workloads={path}"

    return folder


@pytest.fixture
def planted(folder):
    return folder(subscriber_sql=_TRIGGER)


def _traces(prefix):
    found = set()
    for process in psutil.process_iter(["name", "status", "cwd", "cmdline"]):
        facts = process.info
        program = facts["name"] in ("postgres", "pgbench", "psql", "initdb")
        if (
            program
            and facts["status"] != "zombie"
            and prefix in f"{facts['cwd']} {facts['cmdline']}"
        ):
            found.add(f"process {process.pid}")
    for place in ("/dev/shm", "/tmp"):
        found |= {f"folder {path}" for path in Path(place).glob(f"{prefix}*")}
    found |= {f"segment {path}" for path in Path("/dev/shm").glob("PostgreSQL.*")}
    segments = Path("/proc/sysvipc/shm").read_text().splitlines()[1:]
    return found | {f"segment {line.split()[1]}" for line in segments}


@pytest.fixture(autouse=True)
def leftovers(beside_others, monkeypatch):
    """What servers have left since the test began. Every test must end with none."""
    if beside_others:
        monkeypatch.setattr(workspace, "PREFIX", f"{workspace.PREFIX}{beside_others}-")
    prefix = workspace.PREFIX
    before = _traces(prefix)

    def left():
        # Nothing says whose a segment is, so only tests that run alone answer for them.
        return {t for t in _traces(prefix) - before if not (beside_others and "segment" in t)}

    yield left
    assert not left()


@pytest.fixture(autouse=True)
def no_watch_for_gross_rounds(monkeypatch):
    """tests/policy covers that. Here it would only triple the rounds of each pass."""
    monkeypatch.setattr("pytest_parallel_apply.engine.budget.WATCHED_ROUNDS", 0)


@pytest.fixture
def as_user():
    """What subprocess needs to run a program that refuses root."""
    return {"user": "nobody"} if os.geteuid() == 0 else {}


@pytest.fixture
def no_valgrind(monkeypatch):
    def missing(_):
        raise UsageError("counting instructions needs Valgrind")

    monkeypatch.setattr(valgrind, "find", missing)


@pytest.fixture(scope="session")
def library(pg18):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        source, headers = Path(__file__).parents[1] / "data/plant.c", pg18 / "include/server"
        command = ["cc", "-shared", "-fPIC", "-O1", f"-I{headers}", f"-I{headers.parent}", source]
        Path(folder, "xlocale.h").touch()  # the release was built with a C library that had it
        subprocess.run([*command, f"-I{folder}", "-o", f"{folder}/plant.so"], check=True)
        yield f"{folder}/plant.so"


@pytest.fixture
def plant(library):
    def plant(**defects):
        """Both builds load the library. A key is a build and a role, such as bad_apply."""
        settings = [f"{key.replace('_', ':plant.')}={value}" for key, value in defects.items()]
        return [f"--pa-set={each}" for each in (f"shared_preload_libraries={library}", *settings)]

    return plant


@pytest.fixture(autouse=True)
def no_long_run(request, monkeypatch):
    """It would add seconds to each survey of hot10, so only the tests of the parts have it."""
    if "test_survey_parts" not in request.node.nodeid:
        monkeypatch.setattr("pytest_parallel_apply.engine.parts._OF_A_LONG_RUN", ())
