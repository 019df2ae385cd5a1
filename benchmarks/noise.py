"""How well a comparison sees through this machine's noise, on serial hot10.

python benchmarks/noise.py WHERE [spread] [same] [planted]
"""

import argparse
import math
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from common import place, report, run

SERIAL = ["--pa-workloads=hot10", "--pa-workers=0"]

# hot10 with a trigger in both builds, which does as much busy work as plant.spin says.
# Both do some, so that apply sets the pace: while the walsender does, more work costs no time.
BASE = 3000
PLANTED = '''
from pytest_parallel_apply import Hot, assert_no_regression

class Planted(Hot):
    def subscriber(self):
        return """
            CREATE FUNCTION spin() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                FOR i IN 1..current_setting('plant.spin')::int LOOP END LOOP;
                RETURN NEW;
            END $$;
            CREATE TRIGGER spin BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION spin();
            ALTER TABLE events ENABLE REPLICA TRIGGER spin;
        """

def test_planted(pa_drain):
    assert_no_regression(pa_drain(Planted(10), workers=0))
'''


def bursts():
    rng = random.Random(1)
    while True:
        until = time.monotonic() + rng.uniform(0.05, 0.6)
        while time.monotonic() < until:
            pass
        time.sleep(rng.uniform(0.05, 0.6))


@contextmanager
def neighbour(present):
    process = multiprocessing.Process(target=bursts, daemon=True)
    if present:
        process.start()
    try:
        yield
    finally:
        if present:
            process.kill()


def spread(builds):
    met = []
    for name, present in (("alone", False), ("beside a bursty neighbour", True)):
        with neighbour(present):
            deviations = []
            for method, options in (("sliced", []), ("whole", ["--pa-whole-drains"])):
                (gate,) = run(*builds, *SERIAL, "--pa-rounds=20", *options)["gates"]
                deviations.append(statistics.stdev(math.log(r["ratio"]) for r in gate[method]))
        figure = "{:.3f} sliced, {:.3f} whole".format(*deviations)
        met.append(report(f"deviation of the log ratio, {name}", figure, deviations[0] <= 0.05))
    return all(met)


def same(builds):
    runs = [run(*builds, *SERIAL, "--pa-tolerance=5%") for _ in range(20)]
    verdicts = Counter(record["gates"][0]["verdict"] for record in runs)
    figure = f"{dict(verdicts)}, {statistics.median(r['elapsed'] for r in runs):.0f} s a run"
    return report("20 runs at 5%", figure, not verdicts["fail"] and verdicts["pass"] >= 18)


def planted(builds):
    with tempfile.TemporaryDirectory() as folder:
        test = Path(folder, "test_planted.py")
        test.write_text(PLANTED)

        def compare(spin, *options):
            settings = [f"--pa-set=a:plant.spin={BASE}", f"--pa-set=b:plant.spin={BASE + spin}"]
            return run(*builds, *settings, *options, str(test))

        spin = 600
        for rounds in (6, 12):  # the time added is proportional to the spin
            (gate,) = compare(spin, f"--pa-rounds={rounds}", "--pa-tolerance=90%")["gates"]
            ratio = gate["ratio"]
            spin = max(1, round(spin * (1 / 0.9 - 1) / max(0.02, 1 / ratio - 1)))
        runs = [compare(spin, "--pa-tolerance=3%") for _ in range(10)]
    caught = sum(r["gates"][0]["verdict"] == "fail" and r["elapsed"] <= 60 for r in runs)
    ratios = sorted(r["gates"][0]["ratio"] for r in runs)
    read = f"{statistics.median(ratios):.3f}x ({ratios[0]:.3f} to {ratios[-1]:.3f})"
    slowest = max(r["elapsed"] for r in runs)
    figure = f"{caught} of 10 fail within a minute; it read {read}; at most {slowest:.0f} s"
    return report("a 10% slowdown at 3%", figure, caught >= 9)


def main():
    parts = {"spread": spread, "same": same, "planted": planted}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", type=place)
    parser.add_argument("parts", nargs="*", default=list(parts))
    args = parser.parse_args()
    builds = [f"--pa-bin={label}={args.where}" for label in "ab"]
    met = [parts[name](builds) for name in args.parts]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
