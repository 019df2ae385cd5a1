"""Events: that a build against itself has no finding, and what they add to a comparison.

python benchmarks/events.py WHERE [quiet busy share]
"""

import os

from common import main, neighbours, pair, report, run, spin

RUNS = 10


def is_clean(where):
    found = run(*pair(where), "-k", "test_event", may_break=True)
    told = [each["key"] for each in found["findings"]]
    print(f"  {found['elapsed']:.0f} s, status {found['status']} {' '.join(told)}", flush=True)
    return not told and not found["status"]


def clean(name, where):
    count = sum(is_clean(where) for _ in range(RUNS))
    return report(f"no finding {name}", f"{count} of {RUNS}", count == RUNS)


def quiet(where):
    return clean("on a quiet machine", where)


def busy(where):
    with neighbours(spin, os.cpu_count()):
        return clean("with every CPU kept busy", where)


def share(where):
    alone, whole = (run(*pair(where), *options)["elapsed"] for options in (["-k=test_event"], []))
    figure = f"{alone:.0f} s of {whole:.0f} s"
    return report("the events take at most a fifth of a comparison", figure, alone <= whole / 5)


if __name__ == "__main__":
    main(__doc__, {"quiet": quiet, "busy": busy, "share": share})
