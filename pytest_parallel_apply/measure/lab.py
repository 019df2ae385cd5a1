"""The servers of a run: one pair per build, started on demand and replaced after a fault."""

import math
import re
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..errors import InvalidDrain, ServerError
from ..postgres import cluster, machine, workspace
from ..postgres.build import Build, Configuration
from ..postgres.cluster import Cluster
from ..postgres.install import Install
from ..postgres.pair import Pair
from ..record import BuildFacts
from ..settings import Settings
from .backlog import Backlog

SHARED_BUFFERS = 256 << 20
WORKER_QUEUE = 16 << 20


@dataclass
class Shelf:
    """The backlogs of one workload, by build, which its cells share."""

    key: object = None
    size: int = 0
    serial_seconds: float = 0.0
    backlogs: dict[str, Backlog] = field(default_factory=dict)

    def drop(self) -> None:
        while self.backlogs:
            self.backlogs.popitem()[1].drop()


class Lab:
    def __init__(self, settings: Settings, builds: list[Build], place: Path) -> None:
        self.settings = settings
        self.builds = builds
        self.workspace = workspace.Workspace(place, builds[0].subscriber.runner)
        self._in_memory = workspace.in_memory(place)
        shared = workspace.SHARED_MEMORY
        self._shared_room = shutil.disk_usage(shared).free if shared.exists() else math.inf
        self.machine = machine.describe(settings.cpus, "tmpfs" if self._in_memory else "disk")
        self.abilities: dict[str, Literal["all", "streamed", "none"]] = {}
        self._shelf = Shelf()
        self._seeds: dict[Path, Path] = {}
        self._pairs: dict[str, Pair] = {}

    def pair(self, build: Build, workers: int, extra: Mapping[str, str] | None = None) -> Pair:
        """The running pair of `build`, restarted if it had other settings or lower limits."""
        if build.label not in self._pairs:
            publisher = self._cluster(f"{build.label}'s publisher", build.publisher)
            subscriber = self._cluster(f"{build.label}'s subscriber", build.subscriber)
            self._pairs[build.label] = Pair(build, publisher, subscriber)
        self._pairs[build.label].configure(build, self._configuration(build, workers, extra or {}))
        return self._pairs[build.label]

    def _configuration(self, build: Build, workers: int, extra: Mapping[str, str]) -> Configuration:
        workers = max(workers, self.settings.most_workers)
        return build.configuration(
            {**self._common(workers), **extra}, workers, self.settings.durable
        )

    def owns(self, pair: Pair) -> bool:
        """False once a fault has made the lab discard `pair`."""
        return pair in self._pairs.values()

    def _cluster(self, name: str, install: Install) -> Cluster:
        if install.bindir not in self._seeds:
            self._seeds[install.bindir] = cluster.initdb(install, self.workspace)
        return Cluster(name, install, self._seeds[install.bindir], self.workspace)

    def _common(self, workers: int) -> dict[str, str]:
        common = {
            "shared_buffers": f"{SHARED_BUFFERS >> 20}MB",
            "autovacuum": "off",
            "checkpoint_timeout": "1d",
            "max_wal_size": "24GB" if self.settings.profile.full else "4GB",
            "max_prepared_transactions": "32",
            "wal_retrieve_retry_interval": "10ms",
            "wal_sender_timeout": "0",
            "wal_receiver_timeout": "0",
            "jit": "off",
        }
        if not self.settings.durable:
            common |= {"fsync": "off"}
        queues = (workers + 2) * WORKER_QUEUE * len(self.builds)
        if self._in_memory or self._shared_room < queues:
            common["dynamic_shared_memory_type"] = "mmap"  # files in our own folder
        return common

    def large_buffers(self) -> dict[str, str]:
        return {"shared_buffers": f"{large_buffer_bytes(len(self.builds)) >> 20}MB"}

    def facts(self) -> list[BuildFacts]:
        every = []
        for build in self.builds:
            facts, used = build.facts(), self._configuration(build, 0, {})
            facts.publisher_settings, facts.subscriber_settings, facts.subscription = used
            facts.parallel = self.abilities.get(build.label)
            every.append(facts)
        return every

    def shelf(self, key: object) -> Shelf:
        """The shelf for `key`. Only one is kept, because its slots hold WAL back."""
        if self._shelf.key != key:
            self._shelf.drop()
            self._shelf = Shelf(key)
        return self._shelf

    @contextmanager
    def guard(self) -> Iterator[None]:
        """After any failure inside, add the servers' account and start afresh."""
        for pair in self._pairs.values():
            pair.mark_logs()
        try:
            yield
        except (ServerError, InvalidDrain, OSError) as error:
            message = self._diagnose(error)
            self._discard_pairs()
            raise (InvalidDrain if isinstance(error, InvalidDrain) else ServerError)(
                message
            ) from None
        except BaseException:
            self._discard_pairs()
            raise

    def _diagnose(self, error: Exception) -> str:
        lines = [str(error)]
        if not isinstance(error, InvalidDrain):
            time.sleep(0.2)  # a client hears of a crash before the postmaster logs it
            lines += filter(None, (pair.trouble() for pair in self._pairs.values()))
        if self.workspace.is_full() or "No space left" in "".join(lines):
            full = f"the disk of {self.workspace.root.parent} is full: free it or set --pa-work-dir"
            lines.insert(0, full)
        return "\n".join(lines)

    def _discard_pairs(self) -> None:
        self._shelf = Shelf()
        for label, pair in list(self._pairs.items()):
            for node, role in zip(pair.nodes, ("publisher", "subscriber"), strict=True):
                node.stop("immediate")
                self._save_log(node, f"{file_name(label)}-{role}.log")
                if not self.settings.keep:
                    workspace.remove(node.folder)
                shutil.rmtree(node.sockets, ignore_errors=True)
            del self._pairs[label]

    def _save_log(self, node: Cluster, name: str) -> None:
        if self.settings.out and node.log.exists():
            with suppress(OSError):  # the findings matter more than a log
                (self.settings.out / "logs").mkdir(exist_ok=True)
                path = self.settings.out / "logs" / name
                with node.log.open("rb") as log, path.open("ab") as saved:
                    shutil.copyfileobj(log, saved)

    def close(self) -> None:
        try:
            self._discard_pairs()
        finally:
            self.workspace.close(self.settings.keep)


def large_buffer_bytes(builds: int) -> int:
    """For the mails that used a large server: their 40 GB, or what this machine can give."""
    return max(SHARED_BUFFERS, min(40 << 30, machine.total_memory() // (8 * builds)))


def file_name(text: str) -> str:
    """`text` as a safe file name. Texts that differ get names that differ."""
    safe = re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII).lstrip(".")[:100]
    return safe if safe == text else f"{safe}-{zlib.crc32(text.encode(errors='replace')):08x}"
