"""Replaying streams with one node under Callgrind, which dumps its counts at each marker.

A new session would cost that node seconds, as Valgrind translates its code anew. So all is made
ready beforehand, and from then on the replay is steered from the other node.
"""

import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import Error, Hang, InstrumentError, InvalidDrain
from ..postgres import processes, valgrind
from ..postgres.cluster import Cluster
from ..postgres.database import Database
from ..postgres.pair import Pair
from ..reach.changes import Changes
from ..record import Sample
from ..replication import markers
from ..replication.link import Link
from . import steadying, writers
from .facts import FACTS, Instrument
from .recording import Recording
from .runs import Reading
from .stream import Member

_BUSY_SHARE = 0.03  # of one CPU; idle processes under Valgrind use a little
_SMALLEST_SHARE = 2e-4  # of the total, for a function to be kept
_FIRST_STEP = 3  # the number of its dump; the first two hold the start of the process


def node_of(pair: Pair, instrument: Instrument) -> Cluster:
    return pair.subscriber if instrument == Instrument.APPLY else pair.publisher


def dumping_function(instrument: Instrument) -> str:
    return markers.RECEIVED_BY if instrument == Instrument.APPLY else markers.SENT_BY


class Count:
    """One stream's replay. It is made before the node is restarted under Callgrind."""

    def __init__(
        self, recording: Recording, instrument: Instrument, options: Mapping[str, str]
    ) -> None:
        self._recording, self._instrument = recording, instrument
        backlog = recording.backlog
        self._pair, self._node = backlog.pair, node_of(backlog.pair, instrument)
        self.link = Link(backlog.pair, instrument, backlog.template)
        self.link.read_from(backlog.source, backlog.database)
        options = {**options, "create_slot": "false", "enabled": "false"}
        self.link.create(backlog.database, backlog.publications, 0, options=options)
        self._hold: Database | None = None
        self._pid = ""  # of the counted process

    def hold(self) -> None:
        """Have its apply worker start with the server, and wait for `run`."""
        self._hold = markers.hold(self.link.sender, self._recording.backlog.database)
        self.link.enable_at_next_start()

    def run(self, patience: float) -> None:
        """Replay the stream. An error names the workload whose step was being counted."""
        steps, folder = self._recording.steps, self._node.folder
        earlier = {path.stem for path in folder.glob("[0-9]*.1")}
        if self._hold:
            self._hold.close()
        else:
            self.link.alter("ENABLE")
        used, moved = self._cpu_seconds(), time.monotonic()
        while not (self._pid and valgrind.is_complete(self._dump(len(steps) - 1))):
            if not self._pid:
                started = {path.stem for path in folder.glob("[0-9]*.1")} - earlier
                self._pid = next(iter(started), "")
            if trouble := self._pair.trouble():
                raise self._in_its_step(
                    InvalidDrain(f"replication failed under Callgrind; {trouble}")
                )
            if time.monotonic() - moved > patience:
                before, used, moved = used, self._cpu_seconds(), time.monotonic()
                if used < before + _BUSY_SHARE * patience:
                    raise self._standstill()
            time.sleep(0.05)
        if self._instrument == Instrument.DECODE:
            self._end_the_walsender(patience)

    def _cpu_seconds(self) -> float:
        usages = map(processes.usage, processes.children(self._node.pid))
        return sum(usage.cpu for usage in usages if usage)

    def _standstill(self) -> Error:
        if self._pid:
            return self._in_its_step(Hang("replication hangs under Callgrind (--pa-hang-time)"))
        return InstrumentError(
            f"it wrote no profile: it must find the symbols {markers.SENT_BY} and "
            f"{markers.RECEIVED_BY} in the server's program"
        )

    def _in_its_step(self, error: Error) -> Error:
        steps = self._recording.steps
        unfinished = (step for number, step in enumerate(steps) if not self._dump(number).exists())
        error.workload = next(unfinished, steps[-1]).member.name
        return error

    def _end_the_walsender(self, patience: float) -> None:
        """It would go on to read the WAL of every later stream."""
        self.link.alter("DISABLE")
        pid, deadline = int(self._pid), time.monotonic() + patience
        if pid in processes.children(self._node.pid):
            processes.send([pid], signal.SIGTERM)
        while pid in processes.children(self._node.pid) or self.link.workers():
            if time.monotonic() > deadline:
                raise InstrumentError("a walsender under Callgrind did not end")
            time.sleep(0.005)
        self._pair.mark_logs()

    def _dump(self, step: int) -> Path:
        return self._node.folder / f"{self._pid}.{_FIRST_STEP + step}"

    def last_dump(self, member: Member) -> Path:
        return self._dump(self._recording.of(member)[-1])

    def reading(self, member: Member, warm_ups: int, changes: Changes | None) -> Reading:
        """A sample of each of its steps but the first `warm_ups`, and the code that ran in all."""
        own, found = self._recording.of(member), Reading()
        # The process began before the first marker, in the service of the first workload.
        dumps = [*range(1 - _FIRST_STEP, 0), *own] if own[0] == 0 else own
        texts = {number: self._dump(number).read_text(errors="replace") for number in dumps}
        for number in own[warm_ups:]:
            seconds = self._dump(number).stat().st_mtime - self._dump(number - 1).stat().st_mtime
            found.samples.append(self._sample(member, number, texts[number], max(1e-6, seconds)))
        found.functions = set().union(*map(valgrind.names, texts.values()))
        if changes and self._node.install is self._pair.build.subscriber:
            ran, last = [changes.ran(text) for text in texts.values()], found.samples[-1]
            found.places = set().union(*ran)
            each = last.values[f"{self._instrument}_instructions"]
            found.share = min(1, ran[-1].total() / last.transactions / each)
        return found

    def _sample(self, member: Member, step: int, text: str, seconds: float) -> Sample:
        count, role = self._recording.steps[step].transactions, self._instrument
        named = self._node.install.has_symbols
        sample = counted([valgrind.read(text)], role, count, seconds, named)
        sample.build, sample.workload = self._pair.build.label, member.name
        return sample


def of_a_session(node: Cluster, pid: int, seconds: float, changes: Changes | None) -> Reading:
    """Of the writer, whose first dump holds its start and its warm-up."""
    paths = [node.folder / f"{pid}.{number}" for number in (1, 2)]
    if not all(map(valgrind.is_complete, paths)):
        raise InstrumentError(f"it wrote no profile: it must find the symbol {markers.SENT_BY}")
    texts, count = (
        [path.read_text(errors="replace") for path in paths],
        writers.TURNS * len(writers.STATEMENTS),
    )
    sample = counted(
        [valgrind.read(texts[1])], Instrument.WRITE, count, seconds, node.install.has_symbols
    )
    found = Reading([sample], set().union(*map(valgrind.names, texts)))
    if changes:
        found.places = set().union(*map(changes.ran, texts))
    return found


def counted(
    profiles: Sequence[valgrind.Profile], role: str, count: int, seconds: float, named: bool
) -> Sample:
    """The sum of the profiles for each of `count`. `named`: whether the build has symbols."""
    profile = valgrind.Profile.sum(profiles)
    total, functions = steadying.steady(profile, seconds)
    return Sample(
        build="",
        workload="",
        workers=0,
        family=FACTS.family,
        round=0,
        seconds=seconds,
        transactions=count,
        values={
            f"{role}_instructions": total / count,
            f"{role}_syscalls": profile.syscalls.total() / count,
            f"{role}_unfreed": profile.unfreed / count,
        },
        own_costs=_own_costs(profile, count) if named else {},
        syscalls={name: round(n / count, 2) for name, n in profile.syscalls.items()},
        functions={
            name: round(n / count, 2)
            for name, n in functions.most_common()
            if named and n >= _SMALLEST_SHARE * total
        },
    )


def _own_costs(profile: valgrind.Profile, count: int) -> dict[str, tuple[float, float]]:
    """Where the compiler has split a function, its dearest part includes the others."""
    return {
        valgrind.base_name(name): (round(cost / count, 1), round(profile.calls[name] / count, 3))
        for name, cost in reversed(profile.inclusive.most_common())
        if profile.calls[name]
    }
