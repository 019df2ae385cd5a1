"""Events: that a build against itself has no finding, and the time that they take.

python benchmarks/events.py WHERE [quiet busy time]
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


def time(where):
    """Against the scripts' own seconds, it shows how many of them run at once."""
    found = run(*pair(where), "-k", "test_event")
    in_turn = sum(sample["seconds"] for sample in found["samples"])
    figure = f"{found['elapsed']:.0f} s, {found['elapsed'] / in_turn:.2f}x of the scripts' sum"
    return report("all the events take at most 40 s", figure, found["elapsed"] <= 40)


if __name__ == "__main__":
    main(__doc__, {"quiet": quiet, "busy": busy, "time": time})
