"""The time of a whole default comparison: beside another release of this plugin, and with reach.

python benchmarks/whole.py WHERE PATCHED PYTHON_OF_THE_OTHER_RELEASE

PATCHED is WHERE with a change to code that replication never runs, so that all of reach is paid
for. Its functions must not be in the cache yet.
"""

import argparse
import sys

from common import pair, place, report, run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", type=place)
    parser.add_argument("patched", type=place)
    parser.add_argument("python")
    args = parser.parse_args()
    runs = {
        "itself": run(*pair(args.where)),
        "patched": run(f"--pa-bin=a={args.where}", f"--pa-bin=b={args.patched}"),
        "the other release": run(*pair(args.where), python=args.python),
    }
    for name, found in runs.items():
        print(f"  {name}: {found['elapsed']:.0f} s, status {found['status']}")
    own, patched, other = (found["elapsed"] for found in runs.values())
    met = [
        report("at most 0.6 of the other's time", f"{own / other:.2f}x", own <= 0.6 * other),
        report("reach adds at most a tenth", f"{patched / own:.2f}x", patched <= 1.1 * own),
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
