"""How well instruction counts repeat, and how small a cost they find, on serial hot10.

python benchmarks/instructions.py WHERE [same] [busy] [planted]
"""

import os
import tempfile
from pathlib import Path

from common import main, neighbours, pair, report, run, spin

LIMITS = {"apply_instructions": 0.001, "decode_instructions": 0.003}
BOTH = f"""
from pytest_parallel_apply import assert_cost

def test_it(pa_drain):
    result = pa_drain("hot10", 0)
    for metric in {list(LIMITS)}:
        assert_cost(result, metric, 0.5)
"""
# A CHECK costs more than 1% by itself, so both builds have one, and b's repeats for longer.
PLANTED = """
from pytest_parallel_apply import Hot, assert_cost

class Planted(Hot):
    def subscriber(self):
        return '''SELECT CASE :'pa_build' WHEN 'b' THEN {length} ELSE 1 END AS length \\\\gset
            ALTER TABLE events ADD CHECK (repeat('x', c * 0 + :length) IS NOT NULL)'''

def test_it(pa_drain):
    assert_cost(pa_drain(Planted(10), 0), "apply_instructions", at_most=0.005)
"""


def compare(where, source, *options):
    with tempfile.TemporaryDirectory() as folder:
        test = Path(folder, "test_counts.py")
        test.write_text(source)
        return run(*pair(where), *options, str(test))


def same(where, name="alone"):
    met = []
    for gate in compare(where, BOTH, "--pa-rounds=10")["gates"]:
        gaps, limit = [abs(ratio - 1) for ratio in gate["ratios"]], LIMITS[gate["metric"]]
        within = sum(gap <= limit for gap in gaps)
        figure = f"{within} of {len(gaps)} counts within {limit:.1%}; at most {max(gaps):.3%}"
        met.append(report(f"{gate['metric']} against itself, {name}", figure, within == 10))
    return all(met)


def busy(where):
    with neighbours(spin, os.cpu_count()):
        return same(where, "with every CPU busy")


def planted(where):
    (gate,) = compare(where, PLANTED.format(length=101))["gates"]
    length = 1 + round(100 * 0.01 / (1 / gate["ratio"] - 1))
    runs = [compare(where, PLANTED.format(length=length)) for _ in range(10)]
    named = [" repeat (" in record["tests"][0]["message"] for record in runs]
    caught = sum(
        r["status"] == 1 and r["elapsed"] <= 90 and n for r, n in zip(runs, named, strict=True)
    )
    read = sorted(1 / record["gates"][0]["ratio"] - 1 for record in runs)
    figure = (
        f"{caught} of 10 fail within 90 s and name the function; read {read[0]:.2%} to "
        f"{read[-1]:.2%}; at most {max(record['elapsed'] for record in runs):.0f} s"
    )
    return report("1% more instructions, at a limit of 0.5%", figure, caught == 10)


if __name__ == "__main__":
    main(__doc__, {f.__name__: f for f in (same, busy, planted)})
