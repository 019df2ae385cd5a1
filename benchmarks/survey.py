"""That the survey does not cry wolf: a build against its own copy, under a longer path.

python benchmarks/survey.py WHERE [quiet busy]

WHERE is an install's prefix. Each part takes five surveys. The copy is counted anew in each, and
is held to counts from the cache as soon as that has any.
"""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from common import main, report, run

RUNS = 5
WIDEST_GAP = 0.003


@contextmanager
def twins(where):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        copy = shutil.copytree(where, Path(folder, "the-same-under-a-longer-path"), symlinks=True)
        yield [f"--pa-bin=a={where}", f"--pa-bin=b={copy}"]


def survey(builds):
    """Whether it found nothing, and the widest gap between two counts, as a fraction."""
    found = run(*builds, "--pa-survey=only", may_break=True)
    counts = [gate for gate in found["gates"] if gate.get("ratio")]
    gaps = sorted((abs(g["ratio"] - 1), g["workload"], g["metric"]) for g in counts)
    told = [each for each in found.get("findings", ()) if each["side"] in ("worse", "better")]
    told = [each for each in told if each.get("confirmed", True)]
    print(f"  {found['elapsed']:.0f} s, status {found['status']}, {len(counts)} counts")
    for gap, workload, metric in [each for each in gaps[:-1] if each[0] > WIDEST_GAP] + gaps[-1:]:
        print(f"    {gap:.2%} apart: {metric} in {workload}")
    for each in told:
        print(f"    {each['side']}: {each['key']} in {each['workload']}")
    print(end="", flush=True)
    return not told and not found["status"], gaps[-1][0]


def judged(name, surveys):
    clean, widest = sum(is_clean for is_clean, _ in surveys), max(gap for _, gap in surveys)
    met = report(f"no finding {name}", f"{clean} of {RUNS}", clean == RUNS)
    return report(f"counts within 0.3% {name}", f"{widest:.2%}", widest <= WIDEST_GAP) and met


def quiet(where):
    with twins(where) as builds:
        return judged("on a quiet machine", [survey(builds) for _ in range(RUNS)])


def busy(where):
    """One survey keeps every CPU busy, so those that run at once are each other's load."""
    with twins(where) as builds, ThreadPoolExecutor(3) as pool:
        return judged("on a busy machine", list(pool.map(survey, [builds] * RUNS)))


if __name__ == "__main__":
    main(__doc__, {"quiet": quiet, "busy": busy})
