"""The time of default comparisons, as ratios to another release of this plugin.

python benchmarks/whole.py PYTHON_OF_THE_OTHER_RELEASE harmless BASELINE PATCHED...
python benchmarks/whole.py PYTHON_OF_THE_OTHER_RELEASE parallel V23 V28
python benchmarks/whole.py PYTHON_OF_THE_OTHER_RELEASE first BUDGET_SECONDS GOOD BAD

`harmless` holds every patch to the time that the other release takes for the first of them.
"""

import argparse
import shutil
import sys
from pathlib import Path

from common import place, report, run

from pytest_parallel_apply.postgres import release


def empty_the_cache():
    """Of all that a run has measured or made. Downloads stay."""
    for entry in release.cache_folder().iterdir():
        if entry.name.partition("-")[0] in ("counts", "functions", "initdb"):
            shutil.rmtree(entry)


def compare(baseline, candidate, *options, python=sys.executable):
    builds = [f"--pa-bin={Path(each).name}={place(each)}" for each in (baseline, candidate)]
    found = run(*builds, *options, python=python, may_break=True)
    for each in found.get("findings", ()):
        if each.get("effect") in ("fails", "undecided"):
            print(f"  {each['effect']}: {each['key']} in {each['workload']}", flush=True)
    return found


def within(name, found, other, share, status=0):
    ratio = found["elapsed"] / other["elapsed"]
    figure = (
        f"{ratio:.2f}x ({found['elapsed']:.0f} s against {other['elapsed']:.0f} s), "
        f"status {found['status']}"
    )
    return report(name, figure, ratio <= share and found["status"] == status)


def harmless(python, baseline, *patched):
    other = compare(baseline, patched[0], python=python)
    for candidate in patched:
        empty_the_cache()
        for cache, share in (("empty", 0.4), ("warm", 0.2)):
            name = f"{candidate}, cache {cache}, at most {share:.2f}x"
            yield within(name, compare(baseline, candidate), other, share)


def parallel(python, slow, mended):
    other = compare(slow, mended, python=python)
    empty_the_cache()
    yield within("at most 0.4x", compare(slow, mended), other, 0.4)


def first(_, seconds, good, bad):
    empty_the_cache()
    found = compare(good, bad, "-x")
    figure = f"{found['elapsed']:.0f} s, status {found['status']}"
    met = found["elapsed"] <= float(seconds) and found["status"] == 1
    yield report(f"-x fails within {seconds} s", figure, met)


def main():
    parts = {each.__name__: each for each in (harmless, parallel, first)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("part", choices=parts)
    parser.add_argument("arguments", nargs="+")
    args = parser.parse_args()
    return not all([*parts[args.part](args.python, *args.arguments)])


if __name__ == "__main__":
    sys.exit(main())
