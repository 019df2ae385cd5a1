"""A small language of steps on a publisher and a subscriber.

A script is a Python function that takes a `Stage` and calls its methods. Each step is also noted
as a line of shell, so that anyone can repeat the script with psql alone.
"""

import re
import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from psycopg import sql

from ..errors import Hang, InvalidDrain, QueryError
from ..postgres import processes, standby
from ..postgres.cluster import Cluster
from ..postgres.database import Database
from ..postgres.pair import Pair

Node = Literal["pub", "sub", "standby"]

_VARIABLE = re.compile(r"(?<!:):'(\w+)'")
_WAITS = """
    SELECT backend_type, coalesce(wait_event, 'no wait event') FROM pg_stat_activity
    WHERE backend_type ~ 'logical replication|walsender' ORDER BY 1"""
_LONG_WAIT = 0.3  # seconds, after which it is noted where the processes wait
_A_STOP = "the server to stop"
_STOPPED = 0.1  # seconds between the turns of a process that is slowed


class Stage:
    """In SQL, `:'name'` stands for a value that `note` has kept, as it does in psql."""

    def __init__(self, pair: Pair, database: str, patience: float, strict: bool = False) -> None:
        """With `strict`, an error in a server's log ends a wait, unless that wait expects one."""
        self.pair, self._database, self._patience, self._strict = pair, database, patience, strict
        self._sessions: dict[tuple[Node, str], Database] = {}
        self._variables = {"publisher": pair.publisher.conninfo(database)}
        self._timing = ""
        self._promoted = False
        self.seconds: dict[str, float] = {}  # of the timed spans, by name
        self.waited_in: dict[str, list[str]] = {}  # where each process was in a long one
        self.transcript: list[str] = []

    def node(self, node: Node) -> Cluster:
        """After a promotion, "pub" is the former standby."""
        if node == "standby" or (node == "pub" and self._promoted):
            return self.pair.sender
        return self.pair.publisher if node == "pub" else self.pair.subscriber

    def session(self, node: Node, name: str = "") -> Database:
        """One with a name is the script's own, and keeps its open transaction between steps."""
        if not name:
            return self.node(node).session(self._database)
        if (node, name) not in self._sessions or self._sessions[node, name].connection.closed:
            self._sessions[node, name] = self.node(node).connect(self._database)
        return self._sessions[node, name]

    def has_session(self, node: Node, name: str) -> bool:
        """False once a stop of its node has ended it."""
        return (node, name) in self._sessions and not self._sessions[node, name].connection.closed

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()

    def _filled(self, text: str) -> sql.SQL:
        def value(found: re.Match[str]) -> str:
            return sql.Literal(self._variables[found[1]]).as_string()

        return sql.SQL(_VARIABLE.sub(value, text))

    def _noted(self, *words: object) -> None:
        quoted = (re.sub(r"\s+", " ", str(word)) for word in words)
        self.transcript.append(" ".join(map(_quoted, quoted)))

    def peek(self, node: Node, text: str) -> Any:
        """A value that only we need, so the transcript leaves it out."""
        return self.session(node).value(self._filled(text))

    def sql(self, node: Node, text: str, session: str = "") -> Any:
        """Run SQL. Returns the first value of its last statement."""
        self._noted(*(["in_session", node, session] if session else ["sql", node]), text)
        return self.session(node, session).value(self._filled(text))

    def note(self, name: str, node: Node, text: str) -> None:
        self._noted("note", name, node, text)
        self._variables[name] = str(self.peek(node, text))

    def begin(self, node: Node, text: str, session: str) -> None:
        """Send SQL that will take long, and go on."""
        self._noted("begin", node, session, text)
        self.session(node, session).begin(sql.Composed([self._filled(text)]))

    def finish(self, what: str, node: Node, session: str, fails: bool = False) -> None:
        """Wait for the SQL that was begun. With `fails`, an error is its expected end."""
        self._noted("finish", session)
        running = self.session(node, session)
        try:
            self.until(what, running.has_finished)
            running.finish()
        except QueryError:
            if not fails:
                raise
            running.close()

    def wait(
        self, what: str, node: Node, query: str, nudge: str = "", errors: bool = False
    ) -> None:
        """Wait until the query gives true. `nudge` is SQL for the publisher, before each look."""
        self._noted("wait_for", node, query, *filter(None, [nudge]))

        def done() -> object:
            if nudge:
                self.peek("pub", nudge)
            return self.peek(node, query)

        self.until(what, done, errors)

    def expect_error(self, node: Node, pattern: str, name: str, offset: int) -> None:
        """Wait until the log has the pattern beyond `offset`, and note its group as `name`."""
        self._noted("logged", name, node, pattern)
        log = self.node(node).log
        found = self.until("an error", lambda: re.search(pattern, log.text(offset)), errors=True)
        self._variables[name] = found[1]

    def until(self, what: str, done: Callable[[], Any], errors: bool = False) -> Any:
        """Every wait ends here. `what` completes "waiting for"."""
        began = time.monotonic()
        while not (result := done()):
            waited = time.monotonic() - began
            if self._strict and not errors and (trouble := self.pair.trouble()):
                raise InvalidDrain(f"replication failed while we waited for {what}; {trouble}")
            if dead := [node for node in self.pair.servers if node.died and what != _A_STOP]:
                raise InvalidDrain(f"replication failed; {dead[0].trouble()}")
            if waited > _LONG_WAIT and self._timing not in self.waited_in:
                self.waited_in[self._timing] = self._waits()
            if waited > self._patience:
                raise Hang(f"we waited {waited:.0f} s in vain for {what}")
            time.sleep(min(0.1, max(0.005, waited / 6)))
        return result

    def _waits(self) -> list[str]:
        found = []
        for node in (node for node in reversed(self.pair.servers) if node.running):
            try:
                waits = node.admin.execute(_WAITS)
            except QueryError:  # it is shutting down
                found += [f"its {title}" for title in processes.titles(node.pid)]
                continue
            found += [f"the {w.removeprefix('logical replication ')} in {e}" for w, e in waits]
        return list(dict.fromkeys(found))

    def sleep(self, seconds: float) -> None:
        self._noted("sleep", seconds)
        time.sleep(seconds)

    def reload(self, node: Node, name: str, value: str) -> None:
        self._noted("reload", node, name, value)
        self.node(node).reload_with(name, value)

    def signal(self, node: Node, pid: str, number: signal.Signals) -> None:
        """`pid` is a query for the process."""
        self._noted("signal", node, pid, number.name.removeprefix("SIG"))
        processes.send([self._process(node, pid)], number)

    def _process(self, node: Node, query: str) -> int:
        """It is only ever a child of our own server."""

        def own() -> int | None:
            pid = self.peek(node, query)
            return pid if pid in processes.children(self.node(node).pid) else None

        return int(self.until("a process to signal", own))

    def slowed(self, node: Node, pid: str, seconds: float, first: str) -> None:
        """Let a process run only now and then, which stretches a little work to a lot.

        `first` is SQL for the publisher's session `writer`, which gives it that work.
        """
        self._noted("slowed", node, pid, seconds, first)
        process, deadline = [self._process(node, pid)], time.monotonic() + seconds
        try:
            processes.send(process, signal.SIGSTOP)
            self.session("pub", "writer").begin(sql.Composed([self._filled(first)]))
            while time.monotonic() < deadline and process[0] in processes.children(
                self.node(node).pid
            ):
                processes.let_run_briefly(process[0])
                time.sleep(_STOPPED)
        finally:
            processes.send(process, signal.SIGCONT)
        self.session("pub", "writer").finish()

    @contextmanager
    def frozen(self, node: Node, pids: str) -> Iterator[None]:
        """Stop the processes that a query gives. Their peers see a network that has failed."""
        self._noted("freeze", node, pids)
        own = processes.children(self.node(node).pid)
        stopped = [pid for (pid,) in self.session(node).execute(pids) if pid in own]
        try:
            processes.send(stopped, signal.SIGSTOP)
            yield
        finally:
            processes.send(stopped, signal.SIGCONT)
        self._noted("thaw")

    def stop(self, node: Node, mode: Literal["fast", "immediate"] = "fast") -> None:
        self._noted("stop", node, mode)
        server = self.node(node)
        if mode == "fast":
            server.begin_to_stop()
            self.until(_A_STOP, lambda: not server.running, errors=True)
        server.stop("immediate")

    def start(self, node: Node) -> None:
        self._noted("start", node)
        self.node(node).start()

    def add_standby(self, *settings: str) -> None:
        """Each of `settings` is NAME=VALUE. `:'standby'` is then its connection string."""
        self._noted("add_standby", *settings)
        node = self.pair.standby = self.pair.publisher.new_standby()
        standby.configure(node, self.pair.publisher, dict(each.split("=") for each in settings))
        node.start()
        self._variables["standby"] = node.conninfo(self._database)

    def promote(self) -> None:
        self._noted("promote")
        self.peek("standby", "SELECT pg_promote(false)")
        self.until("the promotion", lambda: self.peek("standby", "SELECT NOT pg_is_in_recovery()"))
        self._promoted = True

    @contextmanager
    def timed(self, name: str = "event_time") -> Iterator[None]:
        self._noted("start_the_clock")
        began, self._timing = time.monotonic(), name
        yield
        self.seconds[name], self._timing = time.monotonic() - began, ""
        self._noted("stop_the_clock", name)

    @property
    def span(self) -> str:
        """The name of the timed span that it is in, if any."""
        return self._timing


def _quoted(word: str) -> str:
    """SQL is full of single quotes, and so reads better between double ones."""
    if "'" in word and not re.search(r'["$`\\]', word):
        return f'"{word}"'
    return shlex.quote(word)
