"""Replaying a stream natively, step by step, and looking at its processes after each step."""

import time
from collections.abc import Callable, Mapping, Sequence

from ..postgres import processes, wal
from ..postgres.processes import LEADER, WALSENDER
from ..replication import markers, messages, validity
from ..replication.backlog import sent_bytes
from ..replication.link import Link
from ..replication.watchdog import Watchdog
from ..settings.model import Settings
from . import holdings, readings
from .facts import WORKERS, Instrument
from .readings import After
from .recording import Recording, Step, at_work
from .runs import Reading
from .stream import Member

_NOTHING = processes.Usage(0, 0, 0, 0, 0)
_IDLE_PATIENCE = 4  # seconds
_DOING = {
    Instrument.NATIVE: "surveying the workloads",
    Instrument.WORKERS: "surveying with parallel workers",
    Instrument.LARGE: "surveying large transactions",
    Instrument.LONG: "surveying a long run",
}


class _Replay:
    def __init__(
        self, recording: Recording, how: Instrument, options: Mapping[str, str], settings: Settings
    ) -> None:
        backlog = recording.backlog
        self._pair, self._patience, self._how = backlog.pair, settings.hang_time, how
        self._backlog = backlog
        # Our own workloads never make apply wait for long. A user's may.
        is_ours = all(step.member.original.needs.listed for step in recording.steps)
        self._idle_patience = _IDLE_PATIENCE if is_ours else settings.hang_time
        self.link = Link(self._pair, "survey", backlog.template)
        self.holds = markers.Holds(self._pair.publisher, backlog.database)
        self.link.read_from(backlog.source, backlog.database)
        # Apply remembers each commit until it is flushed, which would look like a leak.
        options = {"synchronous_commit": "local", **options, "create_slot": "false"}
        workers = WORKERS if how == Instrument.WORKERS else 0
        self.link.create(
            backlog.database, backlog.publications, workers, settings.force_streaming, options
        )
        self._wait_for_the_start()
        self._let_pass(recording.past_the_first_marker)
        self._roles = self.link.roles()

    def _wait_for_the_start(self) -> None:
        self._wait(0, lambda: self.holds.is_reached() and LEADER in self.link.workers().values())

    def _let_pass(self, position: int) -> None:
        """Hold the walsender at the next marker. At its first one, it takes the lock repeatedly."""
        # A leader that has failed has no walsender, or a second one that has sent nothing yet.
        sent = "SELECT coalesce(max(sent_lsn - '0/0'), 0) FROM pg_stat_replication"
        while self._pair.publisher.admin.value(sent) <= position:
            self.holds.next()
            self._wait(self._backlog.end, self.holds.is_reached)

    def replace_a_leader_that_gave_up(self) -> None:
        """It may never use its workers again, and then no later workload would meet them."""
        if self.link.suspension:
            validity.check_for_lost_changes(self.link, self._backlog.source, self._backlog.wanted)
            self.link.restart(self._patience)
            self._wait_for_the_start()
            self._roles = self.link.roles()

    def _wait(self, awaited: int, done: Callable[[], object]) -> None:
        watchdog, began = (
            Watchdog(self.link, self._patience, awaited, self._idle_patience),
            time.monotonic(),
        )
        while not done():
            watchdog.look(waited := time.monotonic() - began)
            time.sleep(min(0.02, max(0.002, waited / 4)))

    def _usage(self) -> dict[int, processes.Usage]:
        return {pid: usage for pid in self._roles if (usage := processes.usage(pid))}

    def _private_bytes(self) -> dict[str, int]:
        own = ((pid, role) for pid, role in self._roles.items() if role in (LEADER, WALSENDER))
        return {role: processes.private_bytes(pid) or 0 for pid, role in own}

    def step(self, step: Step) -> After:
        link, levels = self.link, self._private_bytes()
        peaks = dict.fromkeys(levels, 0)
        standstill, began = markers.Standstill(self._pair), time.monotonic()

        def applied() -> bool:
            for role, size in self._private_bytes().items():
                peaks[role] = max(peaks[role], size)
            position = link.applied()
            return position > step.end or standstill.is_reached(position, time.monotonic() - began)

        before = self._usage()
        if self._how == Instrument.WORKERS:  # the walsender may be a new one
            self._let_pass(step.end)
        else:  # the peaks must be watched from the start
            self.holds.next()
        self._wait(step.end, lambda: applied() and self.holds.is_reached())
        if self._how == Instrument.WORKERS:  # they come and go
            sender = {pid: role for pid, role in self._roles.items() if role == WALSENDER}
            self._roles = link.workers() | sender
        both = {pid: (before.get(pid, _NOTHING), now) for pid, now in self._usage().items()}
        held = {}
        if self._how != Instrument.LARGE:
            held = holdings.of_a_link(link, self._roles, self._patience)
        if self._how == Instrument.WORKERS:
            held[holdings.NODE] = holdings.in_shared_memory(link.receiver)
        return After(
            roles=self._roles,
            held=held,
            peaks=peaks,
            levels=levels,
            counters=(wal.position(link.receiver), *link.decoding()[:2]),
            cpu={pid: now.cpu - then.cpu for pid, (then, now) in both.items()},
            waited_for_cpu=sum(b.waited_for_cpu - a.waited_for_cpu for a, b in both.values()),
        )


def replay(
    recording: Recording,
    members: Sequence[Member],
    how: Instrument,
    options: Mapping[str, str],
    settings: Settings,
) -> dict[str, Reading]:
    """A reading of each member, by its name. Raises unless the replay is valid."""
    backlog, pair = recording.backlog, recording.backlog.pair
    run = _Replay(recording, how, options, settings)
    seen: dict[int, After] = {}
    logged = {}
    # On a patch set with races, each further hang that this brings out takes a minute to settle.
    insists_on_workers = settings.profile.name != "quick" or bool(settings.workloads)
    for member in members:
        if insists_on_workers:
            with pair.doing(_DOING[how]):
                run.replace_a_leader_that_gave_up()
        offsets = [node.log.size() for node in pair.nodes]
        with at_work(member), pair.doing(_DOING[how]):
            seen |= {number: run.step(recording.steps[number]) for number in recording.of(member)}
        count = sum(recording.steps[number].transactions for number in recording.of(member))
        logged[member.name] = messages.read(pair, count, offsets)
    asked = "SELECT substring(query FROM '\\(.*') FROM pg_stat_activity WHERE pid = ANY(%s)"
    request = pair.publisher.admin.value(asked, [run.link.walsenders()]) or ""
    run.holds.close()
    with pair.doing("checking the rows"):
        run.link.wait_for_catchup(backlog.end, settings.hang_time)
        commits = validity.validate(run.link, backlog.source, backlog.wanted)
        run.link.stop(settings.hang_time)
        run.link.drop_database()
    found = {}
    for member in members:
        steps = [(recording.steps[number], seen[number]) for number in recording.of(member)]
        sample = readings.sample(pair.build.label, how, steps, commits, logged[member.name])
        found[member.name] = Reading([sample], request=request)
    if how == Instrument.NATIVE:
        edges = [lsn for m in members for lsn in recording.measured_span(m)]
        with pair.doing("adding up what is sent"):
            sent = sent_bytes(backlog, edges, options)[::2]
        for reading, size in zip(found.values(), sent, strict=True):
            reading.samples[0].values["sent_bytes"] = size / reading.samples[0].transactions
    return found
