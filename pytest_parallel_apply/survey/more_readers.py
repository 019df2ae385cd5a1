"""The workloads by which the survey meets several subscriptions at once, and a standby."""

import time
from collections.abc import Mapping
from itertools import pairwise

from ..errors import WrongRows
from ..postgres import processes
from ..postgres.build import OLDEST_WITH_A_STANDBY
from ..postgres.cluster import Cluster
from ..postgres.pair import Pair
from ..record import Sample
from ..replication import messages, rows
from ..replication.link import Link, enable_together
from ..replication.steps import Node, Stage
from ..settings.model import Profile
from ..workloads.base import Needs, Portable, Workload
from . import holdings, sizes
from .facts import FACTS

_DATABASE = "readers"
_STEPS, _TRANSACTIONS = 4, 1000  # in each; the first step is the warm-up
_STOCK = 50  # rows in each table
_SENDERS = "SELECT active_pid FROM pg_replication_slots WHERE slot_type = 'logical'"
_WORKERS = "SELECT pid FROM pg_stat_subscription"


class MoreReaders(Workload):
    """Each subscription has a table of its own, and each transaction updates a row of one."""

    subscriptions: int
    from_a_standby: bool
    _pa_has_a_backlog = False

    @property
    def tables(self) -> list[str]:
        return [f"t{number}" for number in range(self.subscriptions)]

    def schema(self) -> str:
        return "".join(
            f"""CREATE TABLE {name} (id int PRIMARY KEY, n int DEFAULT 0);
                INSERT INTO {name} SELECT generate_series(0, {_STOCK - 1});"""
            for name in self.tables
        )

    def scripts(self) -> Mapping[str, str]:
        return {name: f"UPDATE {name} SET n = n + 1 WHERE id = 0;" for name in self.tables}

    def _pa_portable(self) -> Portable:
        return Portable(is_whole=False)

    def _pa_needs(self, profile: Profile) -> Needs:
        return Needs(
            oldest_version=OLDEST_WITH_A_STANDBY if self.from_a_standby else 15,
            parameters={"subscriptions": self.subscriptions},
            listed=True,
            countable=False,
            exact_rows=True,
        )


class SeveralSubscriptions(MoreReaders):
    """Four subscriptions read one publisher, each for the updates of its own table."""

    name = "four_subscriptions"
    subscriptions, from_a_standby = 4, False


class FromAStandby(MoreReaders):
    """Two subscriptions read a physical standby, each for the updates of its own table."""

    name = "from_a_standby"
    subscriptions, from_a_standby = 2, True


class _Readers:
    def __init__(self, pair: Pair, workload: MoreReaders, patience: float) -> None:
        self._pair, self._workload, self._patience = pair, workload, patience
        self._s = Stage(pair, _DATABASE, patience, strict=True)
        self._sender: Node = "standby" if workload.from_a_standby else "pub"

    def subscribe(self) -> None:
        s = self._s
        for node in self._pair.nodes:
            node.create_database(_DATABASE)
            node.session(_DATABASE).execute(self._workload.schema())
        for name in self._workload.tables:
            s.sql("pub", f"CREATE PUBLICATION {name} FOR TABLE {name}")
        if self._workload.from_a_standby:
            s.add_standby()
        # Apply remembers each commit until it is flushed, which would look like a leak.
        options = {"synchronous_commit": "local", "enabled": "false"}
        links = {name: Link(self._pair, "reader", into=_DATABASE) for name in self._workload.tables}
        for name, link in links.items():
            link.create(_DATABASE, [name], 0, options=options)
        enable_together(s.session("sub"), [link.name for link in links.values()])
        streaming = """SELECT count(*) FROM pg_stat_replication
                       WHERE state = 'streaming' AND application_name ^@ 'reader'"""
        count = self._workload.subscriptions
        s.wait("every walsender", self._sender, f"SELECT ({streaming}) = {count}")

    def roles(self) -> dict[str, tuple[Cluster, list[int]]]:
        workers = self._s.session("sub").execute(_WORKERS)
        senders = self._s.session(self._sender).execute(_SENDERS)
        return {
            "apply": (self._pair.subscriber, [pid for (pid,) in workers]),
            "decode": (self._pair.sender, [pid for (pid,) in senders]),
        }

    def step(self) -> None:
        """The walsenders stand still meanwhile. Otherwise their CPU time would be for waking up."""
        s, tables = self._s, self._workload.tables
        turns = _TRANSACTIONS // len(tables)
        updates = (f"UPDATE {t} SET n = n + 1 WHERE id = i % {_STOCK}; COMMIT;" for t in tables)
        with s.frozen(self._sender, _SENDERS):
            s.sql(
                "pub", f"DO $$ BEGIN FOR i IN 1..{turns} LOOP {' '.join(updates)} END LOOP; END $$"
            )
            self._pair.wait_for_the_standby()
        s.note("lsn", "pub", "SELECT pg_current_wal_flush_lsn()")
        passed = "SELECT bool_and(replay_lsn >= :'lsn') FROM pg_stat_replication"
        s.wait("every subscription to catch up", self._sender, passed)

    def check_the_rows(self) -> None:
        source, target = self._s.session("pub"), self._s.session("sub")
        if table := rows.first_that_differs(source, target, self._workload.tables):
            raise WrongRows(f"wrong rows on {self._pair.subscriber.name}, in {table}")


def take(pair: Pair, workload: MoreReaders, patience: float, confirming: bool) -> Sample:
    """Of all the apply workers together, and of all the walsenders. It uses the servers up."""
    readers, began = _Readers(pair, workload, patience), time.monotonic()
    readers.subscribe()
    roles = readers.roles()
    held: dict[str, list[holdings.Held]] = {role: [] for role in roles}
    cpu: dict[str, list[float]] = {role: [] for role in roles}
    steps = 1 + sizes.STEPS_FOR_BURSTS if confirming else _STEPS
    for _ in range(steps):
        readers.step()
        for role, (node, pids) in roles.items():
            cpu[role].append(sum(used.cpu for used in map(processes.usage, pids) if used))
            held[role].append(
                holdings.together(holdings.of_processes(node, pids, patience).values())
            )
    readers.check_the_rows()
    sample = Sample(
        build=pair.build.label,
        workload=workload.name,
        workers=0,
        family=FACTS.family,
        round=0,
        seconds=time.monotonic() - began,
        transactions=(steps - 1) * _TRANSACTIONS,
        messages=messages.read(pair, steps * _TRANSACTIONS),
    )
    for role in roles:
        least = min(after - before for before, after in pairwise(cpu[role]))
        sample.values[f"{role}_cpu"] = 1e6 * least / _TRANSACTIONS
        holdings.note_leaks(sample, f"{role}_leak", holdings.leaks(held[role], _TRANSACTIONS))
    return sample
