"""The costs that every drain records."""

from ..postgres import processes
from ..postgres.processes import LEADER, WALSENDER, WORKERS, Usage
from ..record import Metric
from .meter import Meter

METRICS = (
    Metric(name="apply_cpu", title="apply CPU", unit="us/txn", noise=0.05),
    Metric(name="decode_cpu", title="walsender CPU", unit="us/txn", noise=0.05),
    Metric(name="apply_memory", title="apply memory", unit="MB", noise=1),
    Metric(name="decode_memory", title="walsender memory", unit="MB", noise=1),
    Metric(name="wal_bytes", title="subscriber WAL", unit="bytes/txn", noise=1),
    Metric(
        name="spill_bytes", title="spilled to disk", unit="bytes/txn", noise=16, may_be_zero=True
    ),
    Metric(name="stream_bytes", title="streamed", unit="bytes/txn", noise=16, may_be_zero=True),
    Metric(name="log_messages", title="log messages", unit="per txn", noise=1e-6, may_be_zero=True),
)
PUBLISHER_WAL = Metric(name="publisher_wal_bytes", title="publisher WAL", unit="bytes/txn", noise=1)
SENT = Metric(name="sent_bytes", title="sent", unit="bytes/txn", noise=1)
OF_THE_PUBLISHER = (PUBLISHER_WAL, SENT)
RETAINED_WAL = Metric(
    name="retained_wal", title="retained WAL", unit="bytes", noise=1 << 20, may_be_zero=True
)
REPLAY_RATE = Metric(name="replay_rate", title="standby replay", unit="txn/s", better="higher")


def of_cpu(usage: dict[str, Usage], transactions: int) -> dict[str, float]:
    return {
        "apply_cpu": (usage[LEADER].cpu + usage[WORKERS].cpu) * 1e6 / transactions,
        "decode_cpu": usage[WALSENDER].cpu * 1e6 / transactions,
    }


def of_memory(meter: Meter) -> dict[str, float]:
    if not processes.HAS_PROCFS:
        return {}
    return {
        "apply_memory": meter.peak_bytes["apply"] / 2**20,
        "decode_memory": meter.peak_bytes[WALSENDER] / 2**20,
    }
