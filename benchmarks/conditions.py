"""Apply that waits, and the relay of --pa-delay.

python benchmarks/conditions.py WHERE [waiting commit lag bulk]

For `waiting`, WHERE is a sound build of Parallel Apply, and SLEEPY names one with the 1 ms sleep.
"""

import os
from statistics import median

from common import main, place, report, run

RUNS = 10
LIVE = ["--pa-live", "--pa-workloads=hot10", "--pa-workers=0", "--pa-measure-only"]


def figure(found, metric):
    return median(sample["values"][metric] for sample in found["samples"])


def waiting(where):
    met = True
    for build, verdict in ((where, "pass"), (place(os.environ["SLEEPY"]), "fail")):
        options = f"--pa-bin={build}", "--pa-workloads=waiting1", "--pa-workers=4"
        gates = [run(*options)["gates"][0] for _ in range(RUNS)]
        right = sum(gate["verdict"] == verdict for gate in gates)
        ratios = sorted(gate["ratio"] for gate in gates)
        found = f"{right} of {RUNS}, at {ratios[0]:.2f}x to {ratios[-1]:.2f}x"
        met &= report(f"{build} gets a {verdict}", found, right == RUNS)
    return met


def commit(where):
    test = "pa/test_live.py::test_sync_commit"
    found = run(f"--pa-bin={where}", *LIVE, "--pa-live-clients=1", "--pa-delay=20ms", test)
    tps = figure(found, "tps")
    return report("45 to 50 TPS at 20 ms", f"{tps:.1f}", 45 <= tps <= 50)


def lag(where):
    options = f"--pa-bin={where}", *LIVE, "--pa-live-rate=500", "pa/test_live.py::test_lag"
    near, far = (figure(run(*options, *delay), "lag") for delay in ([], ["--pa-delay=20ms"]))
    return report("the lag rises by 8 to 12 ms", f"{far - near:.2f} ms", abs(far - near - 10) <= 2)


def bulk(where):
    options = f"--pa-bin={where}", "--pa-workloads=bulk_insert", "--pa-workers=0", "--pa-rounds=9"
    options += ("--pa-measure-only", "--pa-drain-time=0.5")
    direct, relayed = run(*options), run(*options, "--pa-delay=0ms")
    ratio = figure(relayed, "rate") / figure(direct, "rate")
    refused = relayed["status"] == 5
    found = f"{ratio:.2f}x{', refused' if refused else ''}"
    return report("0.9x through the relay, or refused", found, ratio >= 0.9 or refused)


if __name__ == "__main__":
    parts = {"commit": commit, "lag": lag, "bulk": bulk}
    main(__doc__, ({"waiting": waiting} if "SLEEPY" in os.environ else {}) | parts)
