"""Readers that only decode: several copies of a backlog's slot, read at once and to nowhere."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from psycopg import sql

from ..errors import Hang, InvalidDrain, Killed, QueryError, UsageError
from ..postgres import processes, wal
from ..postgres.database import Database, compose
from ..settings.parsing import Plugin
from .backlog import Backlog

_COPY = "SELECT pg_copy_logical_replication_slot(%s, %s, false, %s)"
_READ = """SELECT count(*), coalesce(sum(length(data)), 0)
           FROM pg_logical_slot_get_binary_changes(
               {slot}, {end}, NULL, VARIADIC {options}::text[])"""
_SLOTS = """SELECT slot_name, active_pid, total_txns, spill_bytes
            FROM pg_replication_slots JOIN pg_stat_replication_slots USING (slot_name)
            WHERE slot_name = ANY(%s)"""
_WAITS = """SELECT coalesce(wait_event_type || '/' || wait_event, '') FROM pg_stat_activity
            WHERE pid = ANY(%s)"""
_POLL_SECONDS, _LOOK_SECONDS = 0.002, 0.05
_REFUSED_OPTION = ("22", "42")  # classes of SQLSTATE


class Output(NamedTuple):
    """All that a plugin makes of a backlog."""

    messages: int
    bytes: int
    transactions: int  # that were decoded for it


class Readers:
    """`run` times them, and `finish` checks that each has read the whole backlog."""

    def __init__(self, backlog: Backlog, plugin: Plugin, count: int, by_sql: bool) -> None:
        self._backlog, self._by_sql = backlog, by_sql
        self._pair, self._node = backlog.pair, backlog.pair.sender
        self._slots = [self._pair.new_name("reader") for _ in range(count)]
        self._options = plugin.options_for(backlog.publications)
        self._end = wal.format_lsn(backlog.last)
        for slot in self._slots:
            backlog.at_the_slot.execute(_COPY, [backlog.database, slot, plugin.name])
        self._sessions: list[Database] = []
        self._programs: list[subprocess.Popen[str]] = []
        if by_sql:
            self._sessions = [self._node.connect(backlog.database) for _ in self._slots]
        self.peak_bytes = 0  # of one reader
        self.waits: Counter[str] = Counter()

    def _query(self, slot: str) -> sql.Composed:
        options = [word for pair in self._options.items() for word in pair]
        literals = {"slot": slot, "end": self._end, "options": options}
        return compose(_READ, **{name: sql.Literal(value) for name, value in literals.items()})

    def output(self) -> Output:
        """Read the one slot by SQL, untimed."""
        try:
            ((messages, size),) = self._sessions[0].execute(self._query(self._slots[0]))
        except QueryError as error:
            if "option" in error.cause or (error.sqlstate or "").startswith(_REFUSED_OPTION):
                raise UsageError(f"the output plugin refuses to start: {error.cause}") from None
            raise
        transactions = self._node.admin.execute(_SLOTS, [self._slots])[0][2]
        self._drop()
        return Output(messages, int(size), transactions)

    def run(self, patience: float, sample_waits: bool = False) -> float:
        """The seconds until the last has ended."""
        began = time.monotonic()
        at_work = self._start()
        looked, moved, used = began, began, 0.0
        while at_work := [is_done for is_done in at_work if not is_done()]:
            time.sleep(_POLL_SECONDS)
            if sample_waits or time.monotonic() - looked > _LOOK_SECONDS:
                looked = time.monotonic()
                if (now := self._look(sample_waits)) != used:
                    moved, used = looked, now
                elif looked - moved > patience:
                    raise Hang(f"decoding hangs: no progress for {patience:g} s (--pa-hang-time)")
        return time.monotonic() - began

    def _start(self) -> list[Callable[[], bool]]:
        """For each reader, whether it has ended."""
        if self._by_sql:
            for session, slot in zip(self._sessions, self._slots, strict=True):
                session.begin(self._query(slot))
            return [session.has_finished for session in self._sessions]
        install = self._node.install
        for slot in self._slots:
            command = [
                str(install.bindir / "pg_recvlogical"),
                *("--start", "--no-loop", "--fsync-interval=0", f"--file={os.devnull}"),
                *(f"--slot={slot}", f"--endpos={self._end}"),
                *(f"--option={name}={value}" for name, value in self._options.items()),
                f"--dbname={self._node.conninfo(self._backlog.database)}",
            ]
            self._programs.append(install.runner.start_client(command, install.env))
            self._pair.clients.append(self._programs[-1])
        return [partial(_has_ended, program) for program in self._programs]

    def _look(self, sample_waits: bool) -> float:
        """Note their memory. Returns the CPU time that they have used."""
        pids = [row[1] for row in self._node.admin.execute(_SLOTS, [self._slots]) if row[1]]
        self.peak_bytes = max(
            [self.peak_bytes, *(processes.private_bytes(pid) or 0 for pid in pids)]
        )
        if sample_waits:
            self.waits.update(wait for (wait,) in self._node.admin.execute(_WAITS, [pids]))
        return round(sum(usage.cpu for pid in pids if (usage := processes.usage(pid))), 2)

    def finish(self, wanted: Output, patience: float) -> int:
        """Raise for a reader that failed or fell short. Returns the bytes that one has spilled."""
        for session in self._sessions:
            session.finish()
        for program in self._programs:
            errors = program.communicate()[1].strip()
            self._pair.clients.remove(program)
            if program.returncode < 0:
                raise Killed(f"pg_recvlogical was ended by signal {-program.returncode}")
            if program.returncode:
                raise InvalidDrain(f"a reader failed: {errors}\n{self._pair.trouble()}".strip())
        deadline = time.monotonic() + patience
        while any(row[1] for row in self._node.admin.execute(_SLOTS, [self._slots])):
            if time.monotonic() > deadline:
                raise Hang("a walsender outlived its reader")
            time.sleep(0.001)
        slots = self._node.admin.execute(_SLOTS, [self._slots])
        for _, _, transactions, _ in slots:
            if transactions < wanted.transactions:
                raise InvalidDrain(
                    f"a reader ended after {transactions:,} of {wanted.transactions:,} transactions"
                )
        self._drop()
        return int(max(row[3] for row in slots))

    def _drop(self) -> None:
        for session in self._sessions:
            session.close()
        for slot in self._slots:
            self._node.admin.execute("SELECT pg_drop_replication_slot(%s)", [slot])


def _has_ended(program: subprocess.Popen[str]) -> bool:
    return program.poll() is not None
