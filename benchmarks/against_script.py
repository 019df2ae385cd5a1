"""Time to verdicts, against Manu's repro_parallel_apply.sh from pgsql-hackers, and our overhead.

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
    drains = [float(word[5:]) for word in output.split() if word.startswith("secs=")]
    print(output[output.index("# summary") :])
    return elapsed, (elapsed - sum(drains)) / len(drains)


def overhead(record):
    timed = sum(sample["seconds"] for sample in record["samples"])
    return (record["elapsed"] - timed) / len(record["samples"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bindir", type=lambda text: Path(text).resolve())
    parser.add_argument("script", type=Path)
    args = parser.parse_args()
    theirs, their_overhead = time_script(args.bindir, args.script)
    points = run(f"--pa-bin={args.bindir}", *POINTS)
    for gate in points["gates"]:
        print(
            f"{gate['workload']}: {gate['ratio']} {gate['verdict']}, {len(gate['ratios'])} rounds"
        )
    sweep = run(f"--pa-bin={args.bindir}", "pa/test_drain.py")
    whole = [sample for sample in sweep["samples"] if not sample["cut"]]
    cpu = max(sample["harness_cpu_seconds"] / sample["seconds"] for sample in whole)
    ours = points["elapsed"]
    print(f"the script, outside its drains: {their_overhead:.2f} s per drain")
    met = [
        report(
            "5x sooner", f"{theirs / ours:.1f}x ({ours:.0f} s, {theirs:.0f} s)", theirs >= 5 * ours
        ),
        *(
            report(
                f"0.3 s per drain outside drains, {name}",
                f"{overhead(record):.2f} s over {len(record['samples'])} drains",
                overhead(record) <= 0.3,
            )
            for name, record in (("the quick sweep", sweep), ("the three points", points))
        ),
        report("under 1% of a CPU during a drain", f"{cpu:.2%} at most", cpu < 0.01),
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
