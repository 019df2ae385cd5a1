"""From what was seen after each step of a native replay to a sample."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from ..errors import WorkloadError
from ..postgres import processes, wal
from ..postgres.processes import LEADER, WALSENDER, WORKERS
from ..record import DESCRIPTORS, Message, Sample
from ..replication import messages
from . import holdings
from .facts import FACTS, Instrument
from .holdings import Held
from .recording import Step

ROLES = {"apply": LEADER, "decode": WALSENDER}
_BYTES = ("wal_bytes", "spill_bytes", "stream_bytes")
_DESCRIPTORS_OF_WORKERS = 0.1  # for each transaction
# Seconds. A turn of the scheduler is shorter, but on a busy machine a process waits for several.
_SHORTEST_STALL, _MOST_TURNS = 0.008, 5


@dataclass(frozen=True)
class After:
    """How things stood once a step was applied."""

    roles: dict[int, str]  # by process
    held: dict[int, Held]
    peaks: dict[str, int]  # of private memory, by role
    levels: dict[str, int]  # the same, before the step
    counters: tuple[int, ...]
    cpu: dict[int, float]  # in this step, by process
    waited_for_cpu: float

    def cpu_of(self, *roles: str) -> float:
        return sum(seconds for pid, seconds in self.cpu.items() if self.roles[pid] in roles)


def sample(
    label: str,
    how: Instrument,
    steps: Sequence[tuple[Step, After]],
    commits: wal.Commits,
    logged: list[Message],
) -> Sample:
    """The first of `steps` is the warm-up, unless the transactions are large."""
    first, afters = steps[0][0], [after for _, after in steps]
    measured = steps if how == Instrument.LARGE else steps[1:]
    count, total = steps[-1][0].transactions, sum(step.transactions for step, _ in measured)
    times = [_commit_times(step, commits) for step, _ in steps]
    if all(len(each) < 3 for each in times) and not first.member.schema:
        raise WorkloadError(
            f"{first.member.recipe.transactions_source}: no replicated change in {total:,} "
            "transactions; a script must insert, update or delete rows of a published table"
        )
    times = times[-len(measured) :]
    found = Sample(
        build=label,
        workload=first.member.name,
        workers=0,
        family=FACTS.family,
        round=0,
        seconds=max(1e-6, sum(each[-1] - each[0] for each in times)),
        transactions=total,
        messages=logged,
    )
    for role, own in (("apply", (LEADER, WORKERS)), ("decode", (WALSENDER,))):
        found.values[f"{role}_cpu"] = 1e6 * min(after.cpu_of(*own) for _, after in measured) / count
    if how == Instrument.LARGE:
        return found
    _add_leaks(found, afters, count)
    found.values["log_messages"] = messages.rate(logged, total + first.transactions)
    if how == Instrument.WORKERS:
        in_workers = sum(after.cpu_of(WORKERS) for after in afters[1:])
        in_all = sum(after.cpu_of(LEADER, WORKERS) for after in afters[1:])
        found.worker_share = round(in_workers / in_all, 3) if in_all else 0
        found.workers_started = max([*a.roles.values()].count(WORKERS) for a in afters)
        return found
    for name, before, after in zip(_BYTES, afters[0].counters, afters[-1].counters, strict=True):
        found.values[name] = (after - before) / total
    found.values["publisher_wal_bytes"] = sum(s.end - s.start for s, _ in measured) / total
    if processes.HAS_PROCFS:
        _add_peaks(found, afters)
        found.values["asleep"] = 1000 * min(map(_asleep, times, afters[1:])) / count
        if how == Instrument.LONG:
            _add_stalls(found, times, count, _shortest_stall(afters[1:]))
    return found


def _commit_times(step: Step, commits: wal.Commits) -> Sequence[float]:
    """From that of its first marker to that of its last."""
    first, last = (bisect_right(commits.remote_lsns, lsn) for lsn in (step.start, step.end))
    return commits.times[first : last + 1]


def _add_leaks(found: Sample, afters: Sequence[After], count: int) -> None:
    """Only a process that was there after every step can show a leak."""
    lasting = set.intersection(*(set(after.held) for after in afters))

    def leaks_of(*roles: str) -> dict[str, float]:
        pids = [pid for pid in lasting if afters[0].roles.get(pid, LEADER) in roles]
        return holdings.leaks([holdings.together(a.held[p] for p in pids) for a in afters], count)

    # The leader and its workers are summed, so that a leak is the same whichever of them applies.
    by_metric = {"apply_leak": leaks_of(LEADER, WORKERS), "decode_leak": leaks_of(WALSENDER)}
    if WORKERS in afters[-1].roles.values():  # each opens a file when it first meets it
        applied = by_metric["apply_leak"]
        if applied.get(DESCRIPTORS, 1) < _DESCRIPTORS_OF_WORKERS:
            del applied[DESCRIPTORS]
    for metric, leaks in by_metric.items():
        holdings.note_leaks(found, metric, leaks)
    if WORKERS in afters[-1].roles.values():
        found.growth = _growth(afters, count)
    found.leaks_in_workers = [
        name
        for name, size in leaks_of(WORKERS).items()
        if 2 * size > by_metric["apply_leak"].get(name, 0)
    ]


def _growth(afters: Sequence[After], count: int) -> dict[str, float]:
    """The most that anything of apply's grew in one step, however unsteadily."""
    found: dict[str, float] = {}
    for before, after in pairwise(afters):
        pids = [
            pid for pid in after.held if pid in before.held and after.roles.get(pid) != WALSENDER
        ]
        then, now = (holdings.together(each.held[pid] for pid in pids) for each in (before, after))
        for name, size in now.items():
            if size > then.get(name, 0):
                found[name] = max(found.get(name, 0), round((size - then.get(name, 0)) / count, 2))
    return found


def _add_peaks(found: Sample, afters: Sequence[After]) -> None:
    for name, role in ROLES.items():
        peak = max(after.peaks[role] for after in afters) / 2**20
        found.values[f"{name}_memory"] = peak
        found.values[f"{name}_rise"] = peak - afters[0].levels[role] / 2**20


def _asleep(times: Sequence[float], after: After) -> float:
    """Seconds in which neither process could run. Waiting for a CPU is not part of it."""
    return max(0, times[-1] - times[0] - sum(after.cpu.values()) - after.waited_for_cpu)


def _shortest_stall(afters: Sequence[After]) -> float:
    waited = sum(after.waited_for_cpu for after in afters)
    ran = sum(sum(after.cpu.values()) for after in afters)
    return _SHORTEST_STALL * min(_MOST_TURNS, 1 + waited / max(ran, 1e-6))


def _add_stalls(
    found: Sample, times: Sequence[Sequence[float]], count: int, shortest: float
) -> None:
    """A rare sleep hides behind the work that both processes do at once, but leaves a long gap."""
    gaps = ([b - a for a, b in pairwise(each) if b - a >= shortest] for each in times)
    if calmest := min(gaps, key=sum):
        found.stalls = round(1000 * median(calmest), 1), round(count / len(calmest))
        found.values["asleep"] = max(found.values["asleep"], 1000 * sum(calmest) / count)
