"""The servers of a run: they start on demand, and stay warm until a fault."""

import os
import re
import shutil
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar, cast

from ..errors import Error, MachineError, ServerError, UsageError
from ..postgres import initdb, machine, standby, workspace
from ..postgres.build import CHECKSUMS, Build
from ..postgres.cluster import Cluster
from ..postgres.install import Install
from ..postgres.pair import Pair
from ..postgres.relay import Relay
from ..postgres.runner import usable_cpus
from ..record import BuildFacts
from ..settings.model import Settings
from . import faults, threads
from .backlog_cache import BacklogCache
from .demands import MOST_RUNNING, Configurer, Demands, large_buffer_bytes

T = TypeVar("T")


class Pool:
    def __init__(
        self, settings: Settings, builds: list[Build], place: Path, say: Callable[[str], None]
    ) -> None:
        self.settings = settings
        self.builds = builds
        self.say = say
        self.workspace = workspace.Workspace(place, builds[0].subscriber.runner)
        self._place = place
        self._in_memory = workspace.in_memory(place)
        self.configuration = Configurer(settings, len(builds)).configuration
        self.machine = machine.describe(settings.cpus, "tmpfs" if self._in_memory else "disk")
        self.cpus = self.machine.cpus  # that we may keep busy
        self.abilities: dict[str, Literal["all", "streamed", "none"]] = {}
        self._cache = BacklogCache()
        self._fresh: dict[tuple[Path, bool], Path] = {}
        self._initdb_locks: dict[Path, threading.Lock] = {}
        self._pairs: dict[tuple[str, int], Pair] = {}

    def pairs(self, builds: Sequence[Build], demands: Demands, restart: bool = False) -> list[Pair]:
        """The running pairs of `builds`, restarted if they had other settings or lower limits."""
        pairs = self.claim(builds)
        unready = (p for p in pairs if restart or p.chores or not self._is_equipped(p, demands))
        self.together({pair: partial(self.equip, pair, demands, restart) for pair in unready})
        return pairs

    def claim(self, builds: Sequence[Build]) -> list[Pair]:
        """The pairs of `builds`, as they are. Others are stopped if too many would be running."""
        self.check_installs()
        known = [(self._pairs[_key(b)].build, b) for b in builds if _key(b) in self._pairs]
        if any(_checksums(old) != _checksums(new) for old, new in known):
            self.discard()
        wanted = set(map(_key, builds))
        idle = [p for key, p in self._pairs.items() if key not in wanted and p.publisher.running]
        for pair in idle[: max(0, len(idle) + len(wanted) - MOST_RUNNING)]:
            for node in reversed(pair.servers):
                node.stop()
        return list(map(self._pair, builds))

    def check_installs(self) -> None:
        for build in self.builds:
            build.subscriber.refuse_a_change()
            if build.publisher is not build.subscriber:
                build.publisher.refuse_a_change()

    def _wishes(
        self, pair: Pair, demands: Demands
    ) -> list[tuple[Cluster, dict[str, str], Sequence[str]]]:
        """Each node, with the settings and the wrapper that it is to run with."""
        configuration = self.configuration(pair.build, demands)
        pair.subscription = configuration.subscription
        both = zip(pair.nodes, configuration, strict=False)
        return [(node, settings, demands.wrapper(node)) for node, settings in both]

    def _is_equipped(self, pair: Pair, demands: Demands) -> bool:
        if demands.standby != bool(pair.standby) or (pair.standby and not pair.standby.running):
            return False
        return all(node.runs_with(own, by) for node, own, by in self._wishes(pair, demands))

    def equip(self, pair: Pair, demands: Demands, restart: bool = False) -> None:
        """Have a claimed pair running as `demands` say. Any thread may do this."""
        if dead := [node.name for node in pair.servers if node.died]:
            raise ServerError(f"{dead[0]} is not running")
        with pair.doing("starting the servers"):
            if pair.standby and (restart or not self._is_equipped(pair, demands)):
                standby.stop(pair.standby, pair.publisher)
            if pair.standby and not demands.standby:
                self._remove(pair.standby, pair.build.label)
                pair.standby = None
                pair.chores.append(partial(standby.drop_slot, pair.publisher))
            for node, settings, wrapper in reversed(self._wishes(pair, demands)):
                if not node.data.exists():
                    node.set_up(self._fresh_data(node.install, settings[CHECKSUMS] == "on"))
                if restart:
                    node.stop()
                node.configure(settings, wrapper)
            if pair.standby:
                standby.configure(pair.standby, pair.publisher)
        pair.start()
        if demands.standby and not pair.standby:
            pair.standby = pair.publisher.new_standby()
            standby.configure(pair.standby, pair.publisher)
            pair.start()

    def together(self, tasks: Mapping[Pair, Callable[[], T]]) -> list[T]:
        """The results, in order. If tasks fail, the first error is raised when all have ended."""
        results = self.attempt(tasks)
        if errors := [each for each in results if isinstance(each, Error)]:
            errors[0].also = errors[1:]
            raise errors[0]
        return cast(list[T], results)

    def attempt(self, tasks: Mapping[Pair, Callable[[], T]]) -> list[T | Error]:
        """Run the tasks at once. Each gives its result or its error."""
        # Clients that stay on CPUs of their own commit about twice as fast as ones that mingle.
        cpus = self.settings.cpus or usable_cpus()
        divided = 1 < len(tasks) <= len(cpus) and hasattr(os, "sched_setaffinity")
        for number, pair in enumerate(tasks):
            pair.own_cpus = tuple(cpus[number :: len(tasks)]) if divided else ()
        try:
            return threads.together(tasks, self.settings.hang_time, self.say)
        finally:
            for pair in tasks:
                pair.own_cpus = ()

    def _pair(self, build: Build) -> Pair:
        pair = self._pairs.get(_key(build))
        if not pair:
            publisher = Cluster(build.label, "publisher", build.publisher, self.workspace)
            subscriber = Cluster(build.label, "subscriber", build.subscriber, self.workspace)
            pair = self._pairs[_key(build)] = Pair(build, publisher, subscriber, self._in_memory)
            if (delay := self.settings.delay) is not None and not build.lane:
                pair.relay = Relay(self.workspace.new_socket_folder(), publisher.sockets, delay)
        pair.build = build
        return pair

    def _fresh_data(self, install: Install, checksums: bool) -> Path:
        with self._initdb_locks.setdefault(install.bindir, threading.Lock()):
            if not (found := self._fresh.get((install.bindir, checksums))) or not found.exists():
                found = initdb.template(install, checksums, self.workspace.new_folder("initdb"))
                self._fresh[install.bindir, checksums] = found
            return found

    def pairs_that_fit(self, each_bytes: int) -> int:
        """How many more pairs of that size the work folder and the memory have room for."""
        free = shutil.disk_usage(self._place).free
        return max(1, min(free, machine.available_memory()) // each_bytes)

    def owns(self, pair: Pair) -> bool:
        """False once a fault has made the pool discard `pair`."""
        return pair in self._pairs.values()

    def large_buffers(self) -> dict[str, str]:
        return {"shared_buffers": f"{large_buffer_bytes(len(self.builds)) >> 20}MB"}

    def facts(self) -> list[BuildFacts]:
        every = []
        for build in self.builds:
            facts, used = build.facts(), self.configuration(build, Demands())
            facts.publisher_settings, facts.subscriber_settings, facts.subscription = used
            facts.parallel = self.abilities.get(build.label)
            every.append(facts)
        return every

    def backlog_cache(self, key: object) -> BacklogCache:
        """The cache for `key`. Only one is kept, because its slots hold WAL back."""
        if self._cache.key != key:
            self._cache.drop()
            self._cache = BacklogCache(key)
        return self._cache

    @contextmanager
    def guard(self) -> Iterator[None]:
        """After any failure inside, start afresh. One that is the machine's is raised as such."""
        try:
            yield
        except BaseException as error:
            try:
                if isinstance(error, Error | OSError):
                    self._raise_other_causes(error)
            finally:
                self.discard()
            raise

    def _raise_other_causes(self, error: Error | OSError) -> None:
        """Raise if no build is to blame for `error`, but the machine or a new install."""
        self.check_installs()
        if cause := faults.of_the_machine(error, self.workspace):
            raise MachineError(cause) from None

    def raise_unless_of_a_build(self, error: Error) -> None:
        """For an error that `attempt` has returned."""
        self._raise_other_causes(error)
        if isinstance(error, MachineError | UsageError):
            raise error

    def discard(self, pairs: Iterable[Pair] | None = None) -> None:
        """Stop those pairs, or all, and remove their files. No other thread may be at work."""
        chosen = list(self._pairs.values() if pairs is None else filter(self.owns, pairs))
        if any(not pair.build.lane for pair in chosen):
            self._cache = BacklogCache()
        for pair in chosen:
            for node in pair.servers:
                node.abort()
        for pair in chosen:
            pair.end_helpers()
            for node in pair.servers:
                self._remove(node, pair.build.label)
            del self._pairs[_key(pair.build)]

    def _remove(self, node: Cluster, label: str) -> None:
        node.stop("immediate")
        self._save_log(node, f"{file_name(label)}-{node.role}.log")
        if not self.settings.keep:
            workspace.remove(node.folder, self.workspace.runner)
        shutil.rmtree(node.sockets, ignore_errors=True)

    def _save_log(self, node: Cluster, name: str) -> None:
        if self.settings.out and node.log.path.exists():
            with suppress(OSError):  # the findings matter more than a log
                (self.settings.out / "logs").mkdir(exist_ok=True)
                path = self.settings.out / "logs" / name
                with node.log.path.open("rb") as log, path.open("ab") as saved:
                    shutil.copyfileobj(log, saved)

    def close(self) -> None:
        try:
            self.discard()
        finally:
            self.workspace.close(self.settings.keep)


def _key(build: Build) -> tuple[str, int]:
    return build.label, build.lane


def _checksums(build: Build) -> list[str]:
    return [s.get(CHECKSUMS, "off") for s in (build.publisher_settings, build.subscriber_settings)]


def file_name(text: str) -> str:
    """`text` as a safe file name. Texts that differ get names that differ."""
    safe = re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII).lstrip(".")[:100]
    return safe if safe == text else f"{safe}-{zlib.crc32(text.encode(errors='replace')):08x}"
