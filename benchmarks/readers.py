"""Decoding alone: our own time and memory grow no faster than the readers do.

python benchmarks/readers.py WHERE [scaling]
"""

from common import main, report, run

FEW, MANY = 3, 30


def scaling(where):
    options = [f"--pa-bin={where}", "--pa-decode=test_decoding", "--pa-workloads=hot10"]
    options += ["--pa-measure-only", "--pa-rounds=3", "--pa-transactions=5000"]
    few, many = (run(*options, f"--pa-readers={n}", watch_memory=True) for n in (FEW, MANY))
    met = []
    for title, key in (("time", "elapsed"), ("memory", "own_memory")):
        ratio = many[key] / few[key]
        name = f"{title} with {MANY} readers, against {FEW}"
        met.append(report(name, f"{ratio:.2f}x", ratio <= MANY / FEW))
    return all(met)


if __name__ == "__main__":
    main(__doc__, {"scaling": scaling})
