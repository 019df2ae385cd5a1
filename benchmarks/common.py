"""Running the plugin as a user would, for the benchmarks beside this file."""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil


def run(*options, watch_memory=False, python=sys.executable, may_break=False):
    """The results.json of one run in an empty folder, with `status` and `elapsed` added.

    With `watch_memory`, also the peaks in bytes: `own_memory` of the pytest process, and
    `server_memory` of its servers, with shared pages counted once. If KEEP_RESULTS names a folder,
    each run's reports are copied there.
    """
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "pytest", "-q", "--pa-out=out", *options]
        began = time.monotonic()
        with (printed := Path(folder, "printed")).open("w") as output:
            process = subprocess.Popen(command, cwd=folder, stdout=output)
        peaks = _watch(process) if watch_memory else {}
        status = process.wait()
        elapsed = time.monotonic() - began
        if status not in (0, 1, 5):
            sys.exit(f"{printed.read_text()}\npytest exited with {status}")
        record = json.loads(Path(folder, "out", "results.json").read_text())
        if kept := os.environ.get("KEEP_RESULTS"):
            shutil.copytree(Path(folder, "out"), Path(kept, Path(folder).name))
    broken = [test["message"] for test in record["tests"] if test["outcome"] == "error"]
    if broken and not may_break:
        sys.exit(broken[0])
    return record | peaks | {"status": status, "elapsed": elapsed}


def _watch(process):
    peaks = {"own_memory": 0, "server_memory": 0}
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        try:
            own = watched.memory_info().rss
            servers = sum(p.memory_full_info().pss for p in watched.children(recursive=True))
            peaks["own_memory"] = max(peaks["own_memory"], own)
            peaks["server_memory"] = max(peaks["server_memory"], servers)
        except psutil.Error:
            pass  # a process ended while it was being read
        time.sleep(1)
    return peaks


def place(where):
    """`--pa-bin`'s WHERE, made independent of the working folder."""
    return str(Path(where).resolve()) if Path(where).exists() else where


def pair(where):
    """The options that compare a build, as `b`, with itself, as `a`."""
    return [f"--pa-bin={label}={where}" for label in "ab"]


def planted_test(folder, plant, body):
    """A test file whose `HOT10` has more SQL on the subscriber of build `b`.

    Build `a` and the transactions are those of plain hot10.
    """
    path = Path(folder, "test_planted.py")
    sql = f"SELECT :'pa_build' = 'b' AS b \\gset\n\\if :b\n{plant}\n\\endif"
    path.write_text(
        "from pytest_parallel_apply import *\n"
        f"class Planted(Hot):\n    def subscriber(self): return {sql!r}\n"
        f"HOT10 = Planted(10)\ndef test_planted(pa_drain, pa_live): {body}\n"
    )
    return str(path)


def spin():
    while True:
        pass


@contextmanager
def neighbours(work, count):
    processes = [multiprocessing.Process(target=work, daemon=True) for _ in range(count)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()


def main(description, parts):
    """Run the parts that the command line names, each of which takes WHERE."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("where", type=place)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar=" ".join(parts))
    args = parser.parse_args()
    met = [parts[name](args.where) for name in args.parts]
    sys.exit(not all(met))


def report(name, figure, met):
    print(f"{'ok    ' if met else 'MISSED'}  {name}: {figure}", flush=True)
    return met
