"""What a run will take of disk and memory, so that one that cannot fit is refused up front."""

from collections.abc import Sequence

from ..postgres.workspace import Needs
from ..settings import Settings
from ..workloads.base import Workload
from ..workloads.builtin import Tpcb, fitted, table_bytes
from ..workloads.names import SyncLoad
from .lab import SHARED_BUFFERS, WORKER_QUEUE, large_buffer_bytes
from .tablesync import wal_limit

_EMPTY_PAIR = 280 << 20  # the seed, two clusters and their spare WAL segments
_ROWS_PER_SECOND = 300_000
_BYTES_PER_CHANGE = 500  # the new row, its index entry and its WAL, on both nodes


def estimate(
    settings: Settings, workloads: Sequence[Workload], syncs: Sequence[SyncLoad], labs: int
) -> Needs:
    """Workloads run one at a time, so the largest decides. Each xdist worker has a lab."""
    largest = max(
        [0, *(_drain(settings, w) for w in workloads), *(_sync(settings, s) for s in syncs)]
    )
    files = _EMPTY_PAIR + largest + settings.most_workers * WORKER_QUEUE
    large = settings.profile.full and (syncs or any(isinstance(w, Tpcb) for w in workloads))
    buffers = 2 * large_buffer_bytes(len(settings.bin)) if large else SHARED_BUFFERS
    memory = buffers + settings.most_workers * (8 << 20)
    pairs = len(settings.bin) * labs
    return Needs(files * pairs, memory * pairs)


def _drain(settings: Settings, workload: Workload) -> int:
    workload, transactions = fitted(workload, settings.profile)
    transactions = settings.transactions or transactions
    rows = (transactions or 0) * workload.rows_per_transaction
    changes = rows or int(settings.drain_seconds * _ROWS_PER_SECOND)
    # The publisher, the template, the drain's copy, and on both nodes the WAL of the load and of
    # a first change to every page.
    return table_bytes(workload) * 8 + changes * _BYTES_PER_CHANGE


def _sync(settings: Settings, load: SyncLoad) -> int:
    return load.tables * load.rows * 200 + (3 * wal_limit(settings, load) if load.busy else 0)
