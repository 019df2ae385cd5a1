"""What a run will take of disk and memory, so that one that cannot fit is refused up front."""

from collections.abc import Sequence

from ..postgres.workspace import Needs
from ..replication.demands import MOST_RUNNING, SHARED_BUFFERS, WORKER_QUEUE, large_buffer_bytes
from ..settings.model import Settings
from .base import GridCell

_EMPTY_PAIR = 280 << 20  # two clusters and their spare WAL segments


def estimate(settings: Settings, cells: Sequence[GridCell], pools: int) -> Needs:
    """Cells run one at a time, so the largest decides. Each xdist worker has a pool."""
    builds = len(settings.bin)
    largest = max((cell.file_bytes for cell in cells), default=0)
    files = _EMPTY_PAIR + largest + settings.most_workers * WORKER_QUEUE
    large = any(cell.large_buffers for cell in cells)
    buffers = 2 * large_buffer_bytes(builds) if large else SHARED_BUFFERS
    memory = buffers + settings.most_workers * (8 << 20)
    return Needs(files * builds * pools, memory * min(builds, MOST_RUNNING) * pools)
