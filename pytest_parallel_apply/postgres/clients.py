"""Running a workload's text with the build's own psql and pgbench."""

import re
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import Killed, ServerError, WorkloadError
from .cluster import Cluster

_SERVER_AT_FAULT = re.compile(
    r"connection to server|closed the connection|No space left|PANIC:|FATAL:|the backend died"
    r"|terminating connection|out of memory"
)
_READS_FILES = re.compile(r"\\(i|ir|include|include_relative|copy)\s")
_WATCH_SECONDS = 0.1


def run_sql(
    node: Cluster,
    dbname: str,
    text: str,
    name: str,
    variables: Mapping[str, str],
    folder: Path | None,
) -> None:
    """Run a file's worth of SQL, as psql would in `folder`. An error gives `name` and the line."""
    options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file=-"]
    options += [f"--set={key}={value}" for key, value in variables.items()]
    command = [str(node.install.bindir / "psql"), *options, node.conninfo(dbname)]
    env = {**node.install.env, "PGOPTIONS": "-c client_min_messages=error"}
    runner = node.install.runner
    if not _READS_FILES.search(text):
        folder = None
    elif folder:  # the servers' user may not be able to read the user's files
        runner = replace(runner, user=None, ids=None)
    answer = runner.run(command, env, text + "\n", folder)
    if answer.returncode:
        _refuse_a_signal("psql", answer.returncode)
        cause = answer.stderr.strip().replace("psql:<stdin>", name)
        cause = cause.replace("psql:", f"{folder}/") if folder else cause
        kind = ServerError if _SERVER_AT_FAULT.search(cause) else WorkloadError
        raise kind(f"{cause}\n  (on {node.name})")


def _refuse_a_signal(program: str, status: int) -> None:
    if status < 0:
        raise Killed(f"{program} was ended by signal {-status} ({signal.strsignal(-status)})")


@dataclass(frozen=True)
class Summary:
    """What pgbench says of its run. Times are in seconds."""

    transactions: int
    failed: int
    tps: float
    latency: float
    schedule_lag: float


@dataclass(frozen=True)
class Pgbench:
    scripts: Mapping[str, tuple[str, int]]  # the text and the weight, by the name that errors give
    options: Sequence[str] = field(default_factory=list)

    def run(
        self,
        node: Cluster,
        dbname: str,
        options: Sequence[str],
        settings: str,
        watch: Callable[[], None] = lambda: None,
        cpus: tuple[int, ...] = (),
    ) -> Summary:
        """`watch` is called meanwhile, and may end the run by raising."""
        return self.finish(node, self.start(node, dbname, options, settings, cpus), watch)

    def _files(self, node: Cluster) -> dict[Path, str]:
        return {node.folder / f"script{n}.pgbench": name for n, name in enumerate(self.scripts)}

    def start(
        self,
        node: Cluster,
        dbname: str,
        options: Sequence[str],
        settings: str,
        cpus: tuple[int, ...] = (),
    ) -> subprocess.Popen[str]:
        files = self._files(node)
        for path, name in files.items():
            path.write_text(self.scripts[name][0] + "\n", encoding="utf-8")
            path.chmod(0o644)
        command = [
            str(node.install.bindir / "pgbench"),
            # With a weight, an @ in the path is harmless.
            *(f"--file={path}@{self.scripts[name][1]}" for path, name in files.items()),
            "--no-vacuum",
            "--max-tries=100",  # for deadlocks and serialization failures
            *options,
            *self.options,
            node.conninfo(dbname),
        ]
        runner = replace(node.install.runner, cpus=cpus or node.install.runner.cpus)
        return runner.start_client(command, {**node.install.env, "PGOPTIONS": settings})

    def finish(
        self, node: Cluster, process: subprocess.Popen[str], watch: Callable[[], None]
    ) -> Summary:
        status, output, errors = _watched(process, watch)
        if status:
            _refuse_a_signal("pgbench", status)
            raise self._error(node, errors, self._files(node))

        def figure(label: str) -> float:
            found = re.search(rf"^{label} ([0-9.]+)", output, re.MULTILINE)
            return float(found[1]) if found else 0.0

        return Summary(
            int(figure("number of transactions actually processed:")),
            int(figure("number of failed transactions:")),
            figure("tps ="),
            figure("latency average =") / 1000,
            figure("rate limit schedule lag: avg") / 1000,
        )

    def _error(self, node: Cluster, errors: str, files: Mapping[Path, str]) -> Exception:
        lines = [line for line in errors.splitlines() if "setting random seed" not in line]
        # All clients report the same error; the first will do.
        cause = re.split(r"\n(?=pgbench: error)", "\n".join(lines))[0]
        if _SERVER_AT_FAULT.search(cause) and "timeout" not in cause:
            return ServerError(f"pgbench on {node.name}: {cause}")
        names = list(self.scripts)
        numbered = re.search(r"script (\d+)", cause)
        blamed = [name for path, name in files.items() if str(path) in cause]
        if numbered and int(numbered[1]) < len(names):
            blamed = [names[int(numbered[1])]]
        for path, name in files.items():
            cause = cause.replace(str(path), name)
        return WorkloadError(f"{', '.join(blamed or names) or 'pgbench'}: {cause}")


def _watched(process: subprocess.Popen[str], watch: Callable[[], None]) -> tuple[int, str, str]:
    with process:
        try:
            while True:
                try:
                    output, errors = process.communicate(timeout=_WATCH_SECONDS)
                except subprocess.TimeoutExpired:
                    watch()
                else:
                    return process.returncode, output, errors
        finally:
            process.kill()
