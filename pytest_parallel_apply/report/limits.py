"""What limits apply: the rate that a subscriber sustains, and the ceiling on a speedup."""

from collections.abc import Iterator, Sequence
from statistics import median

from ..judging.figures import Figures
from ..judging.pairing import engaged
from ..judging.ratios import Row
from ..record import Arm, Sample
from . import numbers
from .table import Table

_BUSY = 0.6  # of the time, for a role to be what limits the rate
_MOST_SENTENCES = 6


def _costs(samples: Sequence[Sample]) -> dict[str, float]:
    """By role, the microseconds of CPU time for each transaction; of the workers, each one's."""
    timed = [sample for sample in samples if "apply_cpu" in sample.values]
    if not timed:
        return {}
    apply = median(sample.values["apply_cpu"] for sample in timed)
    share = median(sample.worker_share for sample in timed)
    found = {"walsender": median(sample.values["decode_cpu"] for sample in timed)}
    if not any(map(engaged, timed)):
        return found | {"apply worker": apply}
    return found | {
        "leader": apply * (1 - share),
        "parallel workers": apply * share / timed[0].workers,
    }


def _serial_time(samples: Sequence[Sample]) -> float:
    """In microseconds. On few CPUs its CPU time is the surer figure, unless it mostly waits."""
    whole = [sample for sample in samples if sample.method == "whole"] or samples
    clock, cpu = median(1e6 / sample.rate for sample in whole), _costs(samples)["apply worker"]
    return cpu if median(sample.busy_share for sample in whole) >= _BUSY else clock


def _ceilings(figures: Figures) -> Iterator[list[str]]:
    cpus = min((machine.cpus for machine in figures.record.machines), default=0)
    for row in figures.rows("drain"):
        for arm in (Arm(build, w) for build in figures.labels for w in figures.workers(row) if w):
            own = _costs(figures.samples(row, arm))
            every = (figures.samples(row, Arm(b, 0)) for b in (arm.build, *figures.labels))
            serial = next((samples for samples in every if _costs(samples)), None)
            if not (serial and any(s.workers_started for s in figures.samples(row, arm))):
                continue
            time = _serial_time(serial)
            measured = median(sample.rate for sample in figures.samples(row, arm)) * time / 1e6
            limits = {"walsender": time / max(1e-9, _costs(serial)["walsender"])}
            leader = time / max(1e-9, own.get("leader", 0))
            # Sharing a CPU inflates the leader's time, most of all where it has little to do.
            if "leader" in own and (cpus >= arm.workers + 2 or leader > max(1, measured)):
                limits["leader"] = leader
            role = min(limits, key=limits.__getitem__)
            yield [row.title(arm.workers), arm.build, numbers.ratio(limits[role]), role]


def ceilings(figures: Figures) -> list[Table]:
    title = "The ceiling: an estimate of the most that any number of workers could give"
    table = Table(title, ["cell", "build", "speedup", "set by"], list(_ceilings(figures)), keys=2)
    return [table] if table.rows else []


def sustained(figures: Figures) -> list[str]:
    """For each workload and build, its best rate."""
    told = [_sustained(figures, row, b) for row in figures.rows("drain") for b in figures.labels]
    told += [_copied(figures, row, b) for row in figures.rows("copy") for b in figures.labels]
    told = list(filter(None, told))
    rest = len(told) - _MOST_SENTENCES
    return told[:_MOST_SENTENCES] + ([f"The tables have {rest} more."] if rest > 0 else [])


def _copied(figures: Figures, row: Row, build: str) -> str:
    best = max(
        (Arm(build, w) for w in figures.workers(row)), key=lambda a: figures.value(row, a) or 0
    )
    names = ("copy_rate", "copy_rows", "copy_time")
    size, rows, time = (
        numbers.figure(figures.value(row, best, figures.metric(row, n))) for n in names
    )
    told = f"{build} copies {row.title()} in {time} s with {numbers.arm(best.workers)}"
    return f"{told}: {size} MB and {rows} rows a second." if size else ""


def _sustained(figures: Figures, row: Row, build: str) -> str:
    arms = (Arm(build, workers) for workers in figures.workers(row))
    rates = {arm: figures.value(row, arm) or 0 for arm in arms if _costs(figures.samples(row, arm))}
    rates = {
        a: r
        for a, r in rates.items()
        if not a.workers or any(map(engaged, figures.samples(row, a)))
    }
    if not rates:
        return ""
    best = max(rates, key=rates.__getitem__)
    costs = _costs(figures.samples(row, best))
    role = max(costs, key=costs.__getitem__)
    busy = min(1, costs[role] * rates[best] / 1e6)
    limit = f"The limit is the {role}, on a CPU {busy:.0%} of the time."
    if busy < _BUSY:
        limit = f"The limit is waiting: even the {role} is on a CPU only {busy:.0%} of the time."
    each = figures.rows_per_second(row, best)
    rows = f" ({numbers.figure(each)} rows/s)" if each and each > 1.5 * rates[best] else ""
    how = numbers.arm(best.workers) if best.workers else "serial apply"
    rate = f"{numbers.figure(rates[best])} transactions a second{rows}"
    return f"{build} sustains {rate} of {row.title()}, with {how}. {limit}"
