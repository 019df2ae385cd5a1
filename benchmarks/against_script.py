"""Time to verdicts, against Manu's repro_parallel_apply.sh from pgsql-hackers.

python benchmarks/against_script.py BIN_FOLDER SCRIPT
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import report, run

POINTS = ["--pa-workloads=hot10,indep,indepK1000", "--pa-workers=4"]


def time_script(bindir, script):
    """With its defaults, which are the same three points. It refuses root."""
    user = "nobody" if os.geteuid() == 0 else None
    shared = "/dev/shm" if Path("/dev/shm").is_dir() else None  # where ours runs too
    with tempfile.TemporaryDirectory(dir=shared) as folder:
        copy = shutil.copy(script, folder)
        if user:
            shutil.chown(folder, user)
        env = {"PATH": os.environ["PATH"], "PGBIN": str(bindir), "WORKDIR": f"{folder}/work"}
        began = time.monotonic()
        output = subprocess.check_output(["bash", copy], env=env, user=user, cwd=folder, text=True)
        elapsed = time.monotonic() - began
    print(output[output.index("# summary") :])
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bindir", type=lambda text: Path(text).resolve())
    parser.add_argument("script", type=Path)
    args = parser.parse_args()
    theirs = time_script(args.bindir, args.script)
    points = run(f"--pa-bin={args.bindir}", *POINTS)
    for gate in points["gates"]:
        print(
            f"{gate['workload']}: {gate['ratio']} {gate['verdict']}, {len(gate['ratios'])} rounds"
        )
    ours = points["elapsed"]
    figure = f"{theirs / ours:.1f}x ({ours:.0f} s against {theirs:.0f} s)"
    return not report("15x sooner", figure, theirs >= 15 * ours)


if __name__ == "__main__":
    sys.exit(main())
