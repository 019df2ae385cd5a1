"""The survey: that it does not cry wolf, and the time that it saves.

python benchmarks/survey.py WHERE [quiet busy speed]

For `twins`, set TWIN to a copy of the build under a path of another length.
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
    """The surveys also run beside each other, since they time nothing."""
    with neighbours(spin, os.cpu_count()), ThreadPoolExecutor(5) as pool:
        runs = list(pool.map(lambda _: findings(*pair(where)), range(RUNS)))
    return clean("with every CPU kept busy", runs)


def widest_gap(where):
    """Between any two counts that should be equal, as a fraction."""
    builds = f"--pa-bin=a={where}", f"--pa-bin=b={place(os.environ['TWIN'])}"
    gates = run(*builds, "--pa-survey=only", "--pa-cache=off")["gates"]
    gap, name = max((abs(g["ratio"] - 1), g["workload"]) for g in gates if g.get("ratio"))
    print(f"  {gap:.2%} in {name}, of {len(gates)} counts", flush=True)
    return gap


def twins(where):
    gaps = [widest_gap(where) for _ in range(RUNS // 2)]
    with neighbours(spin, os.cpu_count()):
        gaps += [widest_gap(where) for _ in range(RUNS // 2)]
    return report("twins' counts are within 0.3%", f"{max(gaps):.2%}", max(gaps) <= 0.003)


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
