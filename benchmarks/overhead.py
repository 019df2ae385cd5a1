"""The time that a comparison spends outside timed drains, beside another release of this plugin.

python benchmarks/overhead.py WHERE PYTHON_OF_THE_OTHER_RELEASE
"""

import argparse
import sys

from common import pair, place, report, run

CELLS = ["--pa-workloads=hot10,indep,indepK100,tpcb", "--pa-workers=0"]


def outside(record):
    return 1 - sum(sample["seconds"] for sample in record["samples"]) / record["elapsed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", type=place)
    parser.add_argument("python")
    args = parser.parse_args()
    theirs, ours = (run(*pair(args.where), *CELLS, python=p) for p in (args.python, sys.executable))
    share = f"{outside(ours):.0%}, against {outside(theirs):.0%}"
    factor = ours["elapsed"] / theirs["elapsed"]
    times = f"{factor:.2f}x ({ours['elapsed']:.0f} s against {theirs['elapsed']:.0f} s)"
    met = [
        report("at most 40% outside timed drains", share, outside(ours) <= 0.4),
        report("at most half as long", times, factor <= 0.5),
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
