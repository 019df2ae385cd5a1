"""Running a workload's text with the build's own psql and pgbench."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import ServerError, WorkloadError
from .cluster import Cluster

_SERVER_AT_FAULT = re.compile(
    r"connection to server|closed the connection|No space left|PANIC:|FATAL:|the backend died"
)


def run_sql(node: Cluster, dbname: str, text: str, name: str) -> None:
    """Run a file's worth of SQL. An error gives `name` and the line."""
    if not text.strip():
        return
    path = _write(node.folder / "script.sql", text)
    options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", f"--file={path}"]
    command = [str(node.install.bindir / "psql"), *options, node.conninfo(dbname)]
    env = {**node.install.env, "PGOPTIONS": "-c client_min_messages=error"}
    answer = node.install.runner.run(command, env)
    if answer.returncode:
        cause = answer.stderr.strip().replace(f"psql:{path}", name)
        kind = ServerError if _SERVER_AT_FAULT.search(cause) else WorkloadError
        raise kind(f"{cause}\n  (on {node.name})")


def _write(path: Path, text: str) -> Path:
    path.write_text(text + "\n", encoding="utf-8")
    path.chmod(0o644)
    return path


def commit(
    node: Cluster,
    dbname: str,
    scripts: Mapping[str, str],
    options: Sequence[str],
    *,
    clients: int,
    each: int,
    seed: int,
) -> None:
    """Have `clients` commit `each` transactions. An error names the script by its key."""
    files = {node.folder / f"script{n}.pgbench": name for n, name in enumerate(scripts)}
    for path, name in files.items():
        _write(path, scripts[name])
    command = [
        str(node.install.bindir / "pgbench"),
        *(f"--file={path}@1" for path in files),  # with a weight, an @ in the path is harmless
        "--no-vacuum",
        "--max-tries=100",  # for deadlocks and serialization failures
        f"--client={clients}",
        f"--jobs={clients}",
        f"--transactions={each}",
        f"--random-seed={seed}",
        *options,
        node.conninfo(dbname),
    ]
    # Scripts that lock random rows deadlock often, and by default each time would cost a second.
    env = {**node.install.env, "PGOPTIONS": "-c synchronous_commit=off -c deadlock_timeout=5ms"}
    answer = node.install.runner.run(command, env)
    if not answer.returncode:
        return
    lines = [line for line in answer.stderr.splitlines() if "setting random seed" not in line]
    # All clients report the same error; the first will do.
    cause = re.split(r"\n(?=pgbench: error)", "\n".join(lines))[0]
    if _SERVER_AT_FAULT.search(cause):
        raise ServerError(f"pgbench on {node.name}: {cause}")
    names = list(scripts)
    numbered = re.search(r"script (\d+)", cause)
    blamed = [name for path, name in files.items() if str(path) in cause]
    if numbered and int(numbered[1]) < len(names):
        blamed = [names[int(numbered[1])]]
    for path, name in files.items():
        cause = cause.replace(str(path), name)
    raise WorkloadError(f"{', '.join(blamed or names) or 'pgbench'}: {cause}")
