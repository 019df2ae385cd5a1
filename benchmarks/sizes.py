"""Time and memory at ten times the usual backlog, and of each `full` workload's serial arm.

python benchmarks/sizes.py WHERE [tenfold] [WORKLOAD ...]
"""

import argparse
import sys

from common import place, report, run

from pytest_parallel_apply.settings.model import PROFILES

ONCE = ["--pa-workers=0", "--pa-rounds=1"]


def tenfold(build):
    options = [build, "--pa-workloads=hot10", *ONCE]
    small, large = (
        run(*options, f"--pa-transactions={size}", watch_memory=True) for size in (16_000, 160_000)
    )
    memory, time = (large[key] / small[key] for key in ("own_memory", "elapsed"))
    drain = large["samples"][0]["seconds"] / small["samples"][0]["seconds"]
    figure = f"our memory {memory:.2f}x, the run {time:.1f}x, the drain {drain:.1f}x"
    return report("ten times the backlog", figure, memory < 1.1 and time <= 10)


def full(build, workload):
    record = run(build, "--pa-profile=full", f"--pa-workloads={workload}", *ONCE, watch_memory=True)
    (sample,) = record["samples"]
    print(
        f"{workload}: {sample['transactions']:,} transactions, drain {sample['seconds']:.1f} s, "
        f"run {record['elapsed']:.0f} s, pytest {record['own_memory'] >> 20} MB, "
        f"servers {record['server_memory'] >> 20} MB, data on {record['machines'][0]['storage']}",
        flush=True,
    )
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", type=place)
    parser.add_argument("parts", nargs="*", default=["tenfold", *PROFILES["full"].workloads])
    args = parser.parse_args()
    build = f"--pa-bin={args.where}"
    met = [tenfold(build) if part == "tenfold" else full(build, part) for part in args.parts]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
