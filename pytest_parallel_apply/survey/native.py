"""Replaying a stream natively, step by step: leaks, memory, bytes, the log and time asleep."""

import time
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..errors import WorkloadError
from ..postgres import processes, wal
from ..postgres.processes import LEADER, WALSENDER
from ..record import Message, Sample
from ..replication import markers, messages, validity
from ..replication.link import Link
from ..replication.watchdog import Watchdog
from . import contexts
from .facts import FACTS
from .recording import Recording, Step, at_work
from .runs import Reading
from .stream import Member

ROLES = {"apply": LEADER, "decode": WALSENDER}
_BYTES = ("wal_bytes", "spill_bytes", "stream_bytes")


@dataclass(frozen=True)
class _After:
    """How things stood once a step was applied. Lists have an entry for each of ROLES."""

    memories: list[contexts.Memory]
    peaks: list[int]
    levels: list[int]  # of private memory, before the step
    counters: tuple[int, ...]
    runnable: float  # in this step
    cpu: list[float]


class _Replay:
    def __init__(self, recording: Recording, options: Mapping[str, str], patience: float) -> None:
        backlog = recording.backlog
        self._pair, self._patience = backlog.pair, patience
        self.link = Link(self._pair, "survey", backlog.template)
        self.holds = markers.Holds(self._pair.publisher, backlog.database)
        self.link.read_from(backlog.source, backlog.database)
        # Apply remembers each commit until it is flushed, which would look like a leak.
        options = {"synchronous_commit": "local", **options, "create_slot": "false"}
        self.link.create(backlog.database, backlog.publications, 0, options=options)
        self._wait(
            0, lambda: self.holds.is_reached() and len(self.link.workers()) + 1 == len(ROLES)
        )
        # For its first marker the walsender takes the lock more than once.
        sent = "SELECT sent_lsn - '0/0' FROM pg_stat_replication"
        while self._pair.publisher.admin.value(sent) <= backlog.start:
            self.holds.next()
            self._wait(backlog.end, self.holds.is_reached)
        by_role = {role: pid for pid, role in self.link.roles().items()}
        self._pids = [by_role[role] for role in ROLES.values()]

    def _wait(self, awaited: int, done: Callable[[], object]) -> None:
        watchdog, began = Watchdog(self.link, self._patience, awaited), time.monotonic()
        while not done():
            watchdog.look(waited := time.monotonic() - began)
            time.sleep(min(0.02, max(0.001, waited / 10)))

    def _usage(self) -> list[processes.Usage]:
        return [processes.usage(pid) or processes.Usage(0, 0, 0, 0, 0) for pid in self._pids]

    def step(self, step: Step) -> _After:
        pair, link, peaks = self._pair, self.link, [0] * len(ROLES)
        standstill, began = markers.Standstill(pair), time.monotonic()

        def applied() -> bool:
            sizes = (processes.private_bytes(pid) or 0 for pid in self._pids)
            peaks[:] = map(max, peaks, sizes)
            position = link.applied()
            return position > step.end or standstill.is_reached(position, time.monotonic() - began)

        before, levels = self._usage(), [processes.private_bytes(pid) or 0 for pid in self._pids]
        self.holds.next()
        self._wait(step.end, lambda: applied() and self.holds.is_reached())
        both = list(zip(before, self._usage(), strict=True))
        nodes = (pair.subscriber, pair.publisher)
        return _After(
            contexts.read(list(zip(nodes, self._pids, strict=True)), self._patience),
            peaks,
            levels,
            (wal.position(pair.subscriber), *link.decoding()[:2]),
            sum(b.cpu + b.waited_for_cpu - a.cpu - a.waited_for_cpu for a, b in both),
            [b.cpu - a.cpu for a, b in both],
        )


def replay(
    recording: Recording,
    members: Sequence[Member],
    options: Mapping[str, str],
    patience: float,
) -> dict[str, Reading]:
    """A reading of each member, by its name. Raises unless the replay is valid."""
    backlog, pair = recording.backlog, recording.backlog.pair
    run = _Replay(recording, options, patience)
    seen: dict[int, _After] = {}
    logged = {}
    for member in members:
        offsets = [node.log.size() for node in pair.nodes]
        with at_work(member), pair.doing("surveying the workloads"):
            seen |= {number: run.step(recording.steps[number]) for number in recording.of(member)}
        count = sum(recording.steps[number].transactions for number in recording.of(member))
        logged[member.name] = messages.read(pair, count, offsets)
    asked = "SELECT substring(query FROM '\\(.*') FROM pg_stat_activity WHERE pid = ANY(%s)"
    request = pair.publisher.admin.value(asked, [run.link.walsenders()]) or ""
    run.holds.close()
    with pair.doing("checking the rows"):
        run.link.wait_for_catchup(backlog.end, patience)
        commits = validity.validate(run.link, backlog.source, backlog.wanted)
        run.link.stop(patience)
        run.link.drop_database()
    samples = {
        member.name: _sample(
            pair.build.label,
            [(recording.steps[number], seen[number]) for number in recording.of(member)],
            commits,
            logged[member.name],
        )
        for member in members
    }
    return {name: Reading([sample], request=request) for name, sample in samples.items()}


def _sample(
    label: str, steps: list[tuple[Step, _After]], commits: wal.Commits, logged: list[Message]
) -> Sample:
    """The first of `steps` is the warm-up."""
    count, afters = steps[-1][0].transactions, [after for _, after in steps]
    total = sum(step.transactions for step, _ in steps[1:])
    edges = [[bisect_right(commits.remote_lsns, lsn) for lsn in (s.start, s.end)] for s, _ in steps]
    if all(last - first < 2 for first, last in edges) and not steps[0][0].member.schema:
        raise WorkloadError(
            f"{steps[0][0].member.recipe.transactions_source}: no replicated change in {total:,} "
            "transactions; a script must insert, update or delete rows of a published table"
        )
    seconds = [commits.times[last] - commits.times[first] for first, last in edges[1:]]
    # Time in which neither process could run. Waiting for a CPU is not part of it.
    asleep = min(max(0, s - a.runnable) for s, a in zip(seconds, afters[1:], strict=True))
    counters = zip(_BYTES, afters[0].counters, afters[-1].counters, strict=True)
    values = {name: (after - before) / total for name, before, after in counters}
    values["publisher_wal_bytes"] = sum(step.end - step.start for step, _ in steps[1:]) / total
    values["log_messages"] = messages.rate(logged, total + steps[0][0].transactions)
    leaks: dict[str, dict[str, float]] = {}
    for number, role in enumerate(ROLES):
        found = contexts.leaks([after.memories[number] for after in afters], count)
        leaks |= {f"{role}_leak": found} if found else {}
        values[f"{role}_leak"] = sum(found.values())
        if processes.HAS_PROCFS:
            values[f"{role}_memory"] = max(after.peaks[number] for after in afters) / 2**20
            values[f"{role}_rise"] = values[f"{role}_memory"] - afters[0].levels[number] / 2**20
            values["asleep"] = 1000 * asleep / count
        values[f"{role}_cpu"] = 1e6 * min(after.cpu[number] for after in afters[1:]) / count
    return Sample(
        build=label,
        workload=steps[0][0].member.name,
        workers=0,
        family=FACTS.family,
        round=0,
        seconds=max(1e-6, sum(seconds)),
        transactions=total,
        values=values,
        leaks=leaks,
        messages=logged,
    )
