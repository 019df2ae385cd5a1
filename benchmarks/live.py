"""Lag and synchronous commit on serial hot10: what they find, and how true their figures are.

python benchmarks/live.py WHERE [same] [planted] [delay]
"""

import statistics
import tempfile
from pathlib import Path

from common import main, pair, planted_test, report, run

CELL = ["--pa-live", "--pa-workloads=hot10", "--pa-workers=0"]
# Every transaction of hot10 changes one row. It spins, since a sleep overruns by an unknown time.
PAUSE = """
    CREATE FUNCTION pause() RETURNS bool LANGUAGE plpgsql AS $$
    DECLARE due timestamptz := clock_timestamp() + interval '3 ms';
    BEGIN WHILE clock_timestamp() < due LOOP END LOOP; RETURN true; END $$;
    ALTER TABLE events ADD CHECK (public.pause());
    ALTER TABLE counters ADD CHECK (public.pause()) NOT VALID;
"""


def same(where):
    runs = [run(*pair(where), *CELL) for _ in range(20)]
    good = sum(record["status"] == 0 and record["elapsed"] <= 120 for record in runs)
    times = sorted(record["elapsed"] for record in runs)
    figure = f"{good} of 20 exit 0 within 2 minutes; {times[0]:.0f} to {times[-1]:.0f} s"
    return report("a build against itself", figure, good >= 19)


def planted(where):
    met = []
    for builds, wanted in ((pair(where), "fail"), (pair(where)[::-1], "pass")):
        with tempfile.TemporaryDirectory() as folder:
            test = Path(planted_test(folder, PAUSE, "assert_gates(pa_live.lag(HOT10, 0))"))
            more = "def test_sync(pa_live): assert_gates(pa_live.sync_commit(HOT10, 0))\n"
            test.write_text(test.read_text() + more)
            gates = run(*builds, str(test))["gates"]
        figure = ", ".join(f"{g['metric']} {g['ratio']:.3g}x {g['verdict']}" for g in gates)
        role = "candidate" if wanted == "fail" else "baseline"
        met.append(
            report(
                f"3 ms at each commit of the {role}",
                figure,
                {g["verdict"] for g in gates} == {wanted},
            )
        )
    return all(met)


def delay(where):
    with tempfile.TemporaryDirectory() as folder:
        test = planted_test(folder, PAUSE, "pa_live.lag(HOT10, 0, rate=30, seconds=2).measure(3)")
        samples = run(*pair(where), test)["samples"]
    a, b = (statistics.median(s["values"]["lag"] for s in samples if s["build"] == x) for x in "ab")
    figure = f"the median lag rose by {b - a:.2f} ms, from {a:.2f}"
    return report("a delay of 3 ms, to within 20%", figure, abs(b - a - 3) <= 0.6)


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (same, planted, delay)})
