"""A link: one subscription from one node to another, from its creation to its removal.

It has a database of its own on the receiving node. Its processes, its progress and its commits are
told from those of any other link between the same nodes.
"""

import re
import time
from collections.abc import Callable, Mapping, Sequence

from psycopg import sql

from ..errors import Hang
from ..postgres import processes, wal
from ..postgres.build import is_on
from ..postgres.database import Database, compose
from ..postgres.pair import Pair
from ..postgres.processes import WALSENDER
from ..record.model import SUSPENDED
from .watchdog import Watchdog, check_health

_WORKERS = "max_parallel_apply_workers_per_subscription"
_STARTED = re.compile(rb"apply worker for [^\n]* has started")
_SUSPENDED = re.compile(SUSPENDED.encode())
_ORIGIN = "SELECT roident::int FROM pg_replication_origin WHERE roname = %s"
_APPLIED = "SELECT remote_lsn - '0/0' FROM pg_replication_origin_status WHERE external_id = %s"
# The walsender of a table sync is named after its slot.
_WALSENDERS = """SELECT pid FROM pg_stat_activity WHERE backend_type = 'walsender'
                 AND (application_name = %s OR application_name ^@ %s)"""


class Link:
    """After an exception nothing is tidied here: the pool discards the whole pair."""

    def __init__(self, pair: Pair, stem: str, template: str = "template0", into: str = "") -> None:
        """With `into` it shares that database, and makes none."""
        self.pair = pair
        self.sender, self.receiver = pair.sender, pair.subscriber
        self.name = pair.new_name(stem)  # also of its slot
        self.database = into or self.name
        self.oid = 0
        self.forced = False
        self.at = ""  # its workers, in words
        if not into:
            self.receiver.wait_until_unused(template)
            self.receiver.create_database(self.database, template)
        self.connect()
        if not into:
            self._open_transactions()

    @property
    def names(self) -> list[str]:
        """Of its subscriptions."""
        return [self.name]

    def _open_transactions(self) -> None:
        """Those that a workload asks for. Prepared ones outlast a restart, as no session does."""
        wanted = self.target.value("SELECT current_setting('pa.open_transactions', true)")
        for number in range(int(wanted or 0)):
            prepare = "BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION {gid}"
            self.target.execute(compose(prepare, gid=sql.Literal(f"{self.name} {number}")))

    def connect(self) -> None:
        self.target = self.receiver.connect(self.database)

    def read_from(self, source: Database, slot: str) -> None:
        """Give it a copy of that slot. Create it with `create_slot` off."""
        source.execute("SELECT pg_copy_logical_replication_slot(%s, %s)", [slot, self.name])

    def create(
        self,
        source: str,
        publications: Sequence[str],
        workers: int | None = None,
        force_streaming: bool = False,
        options: Mapping[str, str] = {},
    ) -> None:
        """Subscribe to the database `source`. The first error disables the subscription."""
        pair = self.pair
        if workers is not None and pair.build.subscriber.has_parallel_apply:
            self.receiver.reload_with(_WORKERS, workers)
        self.at = "" if workers is None else f" at {workers} workers"
        self.forced = bool(force_streaming and workers and pair.can_force_streaming())
        role = pair.sending_role(self.forced)
        # This slot keeps the WAL that the clock will read.
        keep = "SELECT lsn - '0/0' FROM pg_create_physical_replication_slot(%s, true)"
        self.receiver.admin.execute(keep, [self.name])
        self._first_lsn = wal.position(self.receiver)
        every = {**pair.subscription, "disable_on_error": "true", "copy_data": "false", **options}
        if workers == 0 and every["streaming"] == "parallel":
            # Otherwise the leader makes and drops a 16 MB queue for each streamed transaction,
            # though it may start no worker. That can take 100 times as long as applying it.
            every["streaming"] = "on"
        pair.wait_for_the_standby()  # which so has the role, and any lock that is to hold it
        if pair.standby and "create_slot" not in every:
            pair.create_slot(source, self.name, is_on(every.get("two_phase", "off")))
            every["create_slot"] = "false"
        pair.mark_logs()
        self.target.execute(
            compose(
                "CREATE SUBSCRIPTION {name} CONNECTION {to} PUBLICATION {pubs} WITH ({options})",
                name=self.name,
                to=sql.Literal(pair.source_conninfo(source, role)),
                pubs=sql.SQL(", ").join(map(sql.Identifier, publications)),
                options=sql.SQL(", ").join(
                    compose("{k} = {v}", k=k, v=_value(v)) for k, v in every.items()
                ),
            )
        )
        own = "SELECT oid::bigint FROM pg_subscription WHERE subname = %s"
        self.oid = self.target.value(own, [self.name])

    def alter(self, how: str) -> None:
        self.target.execute(compose(f"ALTER SUBSCRIPTION {{name}} {how}", name=self.name))

    @property
    def _origin(self) -> str:
        return f"pg_{self.oid}"

    @property
    def _sync_slots(self) -> str:
        """How the names of the slots of its table syncs begin."""
        return f"{self._origin}_sync_"

    def workers(self) -> dict[int, str]:
        """The roles of its processes on the receiving node. They may be stopped meanwhile."""
        return self.receiver.workers(self.oid)

    def walsenders(self) -> list[int]:
        return [p for (p,) in self.sender.admin.execute(_WALSENDERS, [self.name, self._sync_slots])]

    def roles(self) -> dict[int, str]:
        return self.workers() | dict.fromkeys(self.walsenders(), WALSENDER)

    def enable_at_next_start(self) -> None:
        """Nothing tells the launcher of a change that is made in the catalog itself."""
        enable = "UPDATE pg_subscription SET subenabled = true WHERE subname = %s"
        self.target.execute(enable, [self.name])

    def applied(self) -> int:
        """The publisher's LSN at the end of the last transaction that has committed here."""
        return int(self.receiver.admin.value(_APPLIED, [self._origin]) or 0)

    def wait_for_catchup(
        self,
        marker: int,
        patience: float,
        give_up: Callable[[int, float], bool] = lambda applied, waited: False,
    ) -> bool:
        """Whether the marker was applied before `give_up` said so."""
        watchdog, began = Watchdog(self, patience, marker), time.monotonic()
        while (applied := self.applied()) <= marker:
            waited = time.monotonic() - began
            watchdog.look(waited)
            if give_up(applied, waited):
                return False
            time.sleep(min(0.1, max(0.002, waited / 10)))
        return True

    def commits(self) -> wal.Commits:
        """The publisher's transactions that it has committed. Table syncs have other origins."""
        node = self.receiver
        return wal.commits(node, self._first_lsn, node.admin.value(_ORIGIN, [self._origin]))

    def commits_of_each(self) -> list[wal.Commits]:
        """Of each of its subscriptions."""
        return [self.commits()]

    def decoding(self) -> tuple[int, int, int]:
        """The bytes that the walsender has spilled and streamed, and the transactions streamed."""
        query = """SELECT spill_bytes, stream_bytes, stream_txns
                   FROM pg_stat_replication_slots WHERE slot_name = %s"""
        spilled, streamed, count = self.sender.admin.execute(query, [self.name])[0]
        return spilled, streamed, count

    @property
    def workers_started(self) -> int:
        """A parallel worker announces itself in the same words as its leader."""
        return max(0, self.receiver.log.count(_STARTED) - len(self.names))

    @property
    def suspension(self) -> str:
        """The log's words, if the build has suspended parallel apply."""
        lines = self.receiver.log.first(_SUSPENDED)
        return lines[0][lines[0].index(SUSPENDED) :] if lines else ""

    def restart(self, patience: float) -> None:
        """Give it new processes. What the logs hold until then is not searched again."""
        check_health(self)
        left = set(self.roles())
        self.alter("DISABLE")
        left |= self._end_walsenders()
        self._wait_until_gone(left, patience, "ALTER SUBSCRIPTION ... DISABLE")
        self.pair.mark_logs()  # they have logged their end as FATAL
        self.alter("ENABLE")

    def _end_walsenders(self) -> set[int]:
        """One that is busy decoding, or held, would not notice that its subscriber has gone."""
        walsenders = set(self.walsenders())
        for pid in walsenders:
            self.sender.admin.execute("SELECT pg_terminate_backend(%s)", [pid])
        return walsenders

    def _wait_until_gone(self, pids: set[int], patience: float, after: str) -> None:
        """A process leaves the views a moment before it ends, so both are watched."""
        nodes, deadline = (self.sender, self.receiver), time.monotonic() + patience
        while (
            pids & {pid for node in nodes for pid in processes.children(node.pid)} or self.roles()
        ):
            if time.monotonic() > deadline:
                raise Hang(f"still there after {after}: {self.roles()}")
            time.sleep(0.001)

    def stop(self, patience: float) -> None:
        """Drop the subscription and its slots, and wait until its processes are gone."""
        self.target.execute("SELECT set_config('statement_timeout', %s, false)", [f"{patience:f}s"])
        drop = """ALTER SUBSCRIPTION {name} DISABLE;
                  ALTER SUBSCRIPTION {name} SET (slot_name = NONE);
                  DROP SUBSCRIPTION {name}"""
        left = set(self.roles())
        self.target.execute(compose(drop, name=self.name))
        left |= self._end_walsenders()
        prepared = "SELECT gid FROM pg_prepared_xacts WHERE database = %s"
        for (gid,) in self.target.execute(prepared, [self.database]):
            self.target.execute(compose("ROLLBACK PREPARED {gid}", gid=sql.Literal(gid)))
        self._wait_until_gone(left, patience, "DROP SUBSCRIPTION")
        # With those of any table sync that was cut.
        slots = """SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
                   WHERE slot_name = %s OR slot_name::text ^@ %s"""
        for node in (self.sender, self.receiver):
            node.admin.execute(slots, [self.name, self._sync_slots])
        self.pair.mark_logs()

    def remove(self, patience: float) -> None:
        """Stop it and drop its database, after its servers were restarted."""
        self.connect()
        self.stop(patience)
        self.drop_database()

    def drop_database(self) -> None:
        self.target.close()
        self.receiver.drop_database(self.database)


def enable_together(target: Database, subscriptions: Sequence[str]) -> None:
    """Enable them in one transaction, which wakes the launcher only once.

    The launcher of older releases, such as 17.3, misses a wake-up that comes while it starts a
    worker, and then sleeps for three minutes.
    """
    enable = (compose("ALTER SUBSCRIPTION {name} ENABLE", name=name) for name in subscriptions)
    target.execute(sql.SQL("; ").join(enable))


def _value(text: str) -> sql.Literal:
    """An option that takes an integer refuses a quoted one."""
    return sql.Literal(int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text)
