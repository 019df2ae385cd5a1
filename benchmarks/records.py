"""How the time of `report`, `judge` and `merge` grows with a results file.

python benchmarks/records.py RESULTS
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import report
from msgspec.structs import replace

from pytest_parallel_apply.record import dumps, load

COMMAND = Path(sys.executable).with_name("pytest-parallel-apply")


def grown(record, size):
    """With its cells repeated under new names, until it has `size` bytes."""

    def copies(cells, count):
        return [
            replace(cell, workload=f"{cell.workload}_{n}", test=f"{cell.test}{n}")
            for n in range(count)
            for cell in cells
        ]

    count = max(1, round(size / len(dumps(record))))
    names = ("gates", "samples", "attributions")
    return dumps(replace(record, **{name: copies(getattr(record, name), count) for name in names}))


def main():
    record, times = load(Path(sys.argv[1])), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        for megabytes in (2, 20):
            path.write_bytes(grown(record, megabytes * 10**6))
            for name in ("report", "judge", "merge"):
                began = time.monotonic()
                command = [COMMAND, name, path, f"--out={folder}/out"]
                done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
                if done.stderr:
                    sys.exit(done.stderr.decode())
                times.setdefault(name, []).append(time.monotonic() - began)
    met = [
        report(name, f"{small:.1f} s at 2 MB, {large:.1f} s at 20 MB", large <= min(20, 15 * small))
        for name, (small, large) in times.items()
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
