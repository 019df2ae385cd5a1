"""What a measurement needs of the servers, and the settings that follow from it."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..postgres import machine, workspace
from ..postgres.build import CHECKSUMS, Build, Configuration
from ..postgres.cluster import Cluster
from ..settings.model import Settings

SHARED_BUFFERS = 256 << 20
WORKER_QUEUE = 16 << 20
MOST_RUNNING = 4  # pairs; those that are not in use beyond it are stopped
# A timeout of 0 would take the server off the path that it takes in production.
_TIMERS = {
    "wal_retrieve_retry_interval": "10ms",
    "wal_sender_timeout": "1d",
    "wal_receiver_timeout": "1d",
}


@dataclass(frozen=True)
class Demands:
    """What a measurement needs of the servers beyond the run's settings."""

    workers: int = 0
    settings: Mapping[str, str] = field(default_factory=dict)
    tables: int = 0  # in a table sync
    wrapper: Callable[[Cluster], Sequence[str]] = lambda node: ()
    on_subscriber: Mapping[str, str] = field(default_factory=dict)  # settings for that node alone
    standby: bool = False
    default_timers: bool = False  # ours would hide a wait for one of them


class Configurer:
    """Works out the settings of each build's nodes, in a run with so many builds."""

    def __init__(self, settings: Settings, builds: int) -> None:
        self._settings, self._builds = settings, builds
        shared = workspace.SHARED_MEMORY
        self._shared_room = shutil.disk_usage(shared).free if shared.exists() else math.inf

    def configuration(self, build: Build, demands: Demands) -> Configuration:
        workers = max(demands.workers, self._settings.most_workers)
        common = {**self._common(workers), **({} if demands.default_timers else _TIMERS)}
        common |= demands.settings
        found = build.configuration(common, workers, self._settings.durable, demands.tables)
        own = {k: v for k, v in demands.on_subscriber.items() if k not in build.subscriber_settings}
        return found._replace(subscriber=found.subscriber | own)

    def _common(self, workers: int) -> dict[str, str]:
        common = {
            "shared_buffers": f"{SHARED_BUFFERS >> 20}MB",
            "autovacuum": "off",
            "checkpoint_timeout": "1d",
            "max_wal_size": "24GB" if self._settings.profile.full else "4GB",
            "max_prepared_transactions": "128",
            CHECKSUMS: "off",
        }
        if not self._settings.durable:
            common |= {"fsync": "off"}
        queues = (workers + 2) * WORKER_QUEUE * min(self._builds, MOST_RUNNING)
        if self._shared_room < 2 * queues:
            common["dynamic_shared_memory_type"] = "mmap"  # files in our own folder
        return common


def large_buffer_bytes(builds: int) -> int:
    """For the mails that used a large server: their 40 GB, or what this machine can give."""
    share = machine.total_memory() // (8 * min(builds, MOST_RUNNING))
    return max(SHARED_BUFFERS, min(40 << 30, share))
