"""Replaying streams with one node under Callgrind, which dumps its counts at each marker.

A new session would cost that node seconds, as Valgrind translates its code anew. So all is made
ready beforehand, and from then on the replay is steered from the other node.
"""

import time
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from ..errors import InvalidDrain, MachineError
from ..postgres import processes, valgrind
from ..postgres.cluster import Cluster
from ..postgres.database import Database, compose
from ..postgres.pair import Pair
from ..record import Sample
from ..replication import markers
from ..replication.subscription import Subscription
from .facts import Instrument
from .recording import Recording

_BUSY_SECONDS = 0.5  # of CPU time; idle processes under Valgrind use a little
_SMALLEST_SHARE = 2e-4  # of the total, for a function to be kept


def node_of(pair: Pair, instrument: Instrument) -> Cluster:
    return pair.subscriber if instrument == Instrument.APPLY else pair.publisher


def wrapper(
    program: Path, instrument: Instrument, by_address: Container[str], pair: Pair, node: Cluster
) -> Sequence[str]:
    """The builds `by_address` have their counts kept for each instruction."""
    at_marker = markers.RECEIVED_BY if instrument == Instrument.APPLY else markers.SENT_BY
    counted = node is node_of(pair, instrument)
    addresses = pair.build.label in by_address
    return valgrind.wrapper(program, node.folder, at_marker, True, addresses) if counted else ()


class Count:
    """One stream's replay, from before the node is restarted under Callgrind."""

    def __init__(
        self, recording: Recording, instrument: Instrument, options: Mapping[str, str]
    ) -> None:
        self.recording, self._instrument = recording, instrument
        backlog = recording.backlog
        self._pair, self._hold = backlog.pair, list[Database]()
        self._subscription = subscription = Subscription(backlog.pair, instrument, backlog.template)
        subscription.read_from(backlog.source, backlog.database)
        options = {**options, "create_slot": "false", "enabled": "false"}
        subscription.create(backlog.database, backlog.publications, 0, options=options)
        if instrument == Instrument.APPLY:
            self._hold.append(markers.hold(backlog.pair.publisher, backlog.database))

    def run(self, patience: float) -> list[Path]:
        """The profile of each step."""
        pair, node = self._pair, node_of(self._pair, self._instrument)
        earlier = {path.stem for path in node.folder.glob("[0-9]*.1")}
        if self._hold:
            self._hold.pop().close()
        else:
            enable = compose("ALTER SUBSCRIPTION {name} ENABLE", name=self._subscription.name)
            self._subscription.target.execute(enable)
        last, used, moved = len(self.recording.steps) + 2, 0.0, time.monotonic()
        while True:
            done = [p for p in node.folder.glob(f"[0-9]*.{last}") if p.stem not in earlier]
            if done and valgrind.is_complete(done[0]):
                return [done[0].with_suffix(f".{n}") for n in range(3, last + 1)]
            if trouble := pair.trouble():
                raise InvalidDrain(f"replication failed; {trouble}")
            usages = map(processes.usage, processes.children(node.pid))
            if (now := sum(usage.cpu for usage in usages if usage)) > used + _BUSY_SECONDS:
                used, moved = now, time.monotonic()
            elif time.monotonic() - moved > patience:
                raise MachineError(
                    f"it wrote no profile: it must find the symbols {markers.SENT_BY} and "
                    f"{markers.RECEIVED_BY} in the server's program"
                )
            time.sleep(0.03)


def fill(sample: Sample, path: Path, instrument: Instrument, named: bool) -> None:
    """Give it the counts of a step. `named`: whether the build has symbols."""
    profile, count = valgrind.read(path.read_text(errors="replace")), sample.transactions
    total = profile.instructions.total()
    sample.values = {
        f"{instrument}_instructions": total / count,
        f"{instrument}_syscalls": profile.syscalls.total() / count,
        f"{instrument}_unfreed": profile.unfreed / count,
    }
    sample.syscalls = {name: round(n / count, 2) for name, n in profile.syscalls.items()}
    sample.functions = {
        name: round(n / count, 2)
        for name, n in profile.instructions.most_common()
        if named and n >= _SMALLEST_SHARE * total
    }


def get_ready(pair: Pair, instrument: Instrument) -> None:
    """After its Counts are made. Under Callgrind, the apply workers start at once, and are held."""
    if instrument == Instrument.APPLY:
        pair.subscriber.admin.execute("UPDATE pg_subscription SET subenabled = subname ^@ 'apply'")
        pair.subscriber.stop()
        end = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_replication"
        pair.publisher.admin.execute(end)


def tidy(pair: Pair, instrument: Instrument) -> None:
    """The walsenders are counted first, and their subscriptions must not start again."""
    if instrument == Instrument.DECODE:
        pair.subscriber.admin.execute("UPDATE pg_subscription SET subenabled = false")
