"""The survey: that it does not cry wolf, and the time that it saves.

python benchmarks/survey.py WHERE [quiet busy speed]

To survey two builds of one source, set TWIN to the second's folder; `twins` then runs too.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import msgspec
from common import main, neighbours, pair, place, report, run, spin

from pytest_parallel_apply.judging.differences import of_record
from pytest_parallel_apply.judging.grouping import by_cause
from pytest_parallel_apply.record import Record

RUNS = 10


def findings(*builds):
    found = run(*builds, "--pa-survey=only")
    groups = by_cause(of_record(msgspec.convert(found, Record)))
    told = [f"{g[0].metric} in {g[0].workload}" for g in groups if g[0].side != "shared"]
    print(f"  {found['elapsed']:.0f} s, status {found['status']} {' '.join(told)}", flush=True)
    return bool(told or found["status"])


def clean(name, runs):
    return report(f"no finding {name}", f"{runs.count(False)} of {len(runs)}", not any(runs))


def quiet(where):
    return clean("on a quiet machine", [findings(*pair(where)) for _ in range(RUNS)])


def busy(where):
    """The surveys also run beside each other, since they take no lock."""
    with neighbours(spin, os.cpu_count()), ThreadPoolExecutor(5) as pool:
        runs = list(pool.map(lambda _: findings(*pair(where)), range(RUNS)))
    return clean("with every CPU kept busy", runs)


def twins(where):
    builds = f"--pa-bin=a={where}", f"--pa-bin=b={place(os.environ['TWIN'])}"
    return clean("between two builds of one source", [findings(*builds)])


def speed(where):
    seconds = {}
    for mode in ("only", "on", "off"):
        found = run(*pair(where), *([f"--pa-survey={mode}"] if mode != "on" else []))
        seconds[mode] = found["elapsed"]
        print(f"  {mode}: {seconds[mode]:.0f} s, status {found['status']}", flush=True)
    on, only = (seconds[mode] / seconds["off"] for mode in ("on", "only"))
    met = report("the default takes at most half of --pa-survey=off", f"{on:.2f}x", on <= 1 / 2)
    return report("--pa-survey=only takes at most a sixth", f"{only:.3f}x", only <= 1 / 6) and met


if __name__ == "__main__":
    parts = {"quiet": quiet, "busy": busy, "speed": speed}
    main(__doc__, parts | ({"twins": twins} if "TWIN" in os.environ else {}))
