"""What the survey measures."""

from enum import StrEnum, auto

from ..record import Finding, MeasurementFacts, Metric


class Instrument(StrEnum):
    """A way to run a stream, and to look at it meanwhile."""

    NATIVE = auto()
    WORKERS = auto()  # natively, with parallel workers
    LARGE = auto()  # natively, with large transactions
    LONG = auto()  # natively, with thousands of transactions
    APPLY = auto()  # the subscriber is under Callgrind
    DECODE = auto()  # the publisher is
    SYNC = auto()  # both are, while tables are copied
    WRITE = auto()  # the publisher is, while a session writes
    TRACE = auto()  # both are, only to see which code runs


COUNTING = (Instrument.DECODE, Instrument.APPLY, Instrument.SYNC, Instrument.WRITE)
NATIVELY = (Instrument.NATIVE, Instrument.WORKERS, Instrument.LARGE, Instrument.LONG)
ONLY_POINT = ("apply_cpu", "decode_cpu")  # a limit on these is for timed runs
WORKERS = 4  # of which a release keeps two between transactions


def _count(name: str, title: str, unit: str, noise: float, agreement: float = 0.05) -> Metric:
    return Metric(
        name=name, title=title, unit=unit, noise=noise, agreement=agreement, may_be_zero=bool(noise)
    )


FACTS = MeasurementFacts(
    family="survey",
    title="survey",
    metrics=(
        _count("apply_instructions", "apply instructions", "per txn", 0, 0.005),
        _count("decode_instructions", "walsender instructions", "per txn", 0, 0.005),
        _count("write_instructions", "instructions of a writer", "per txn", 0, 0.005),
        _count("apply_syscalls", "system calls in apply", "per txn", 0.25),
        _count("decode_syscalls", "system calls in the walsender", "per txn", 0.25),
        _count("apply_leak", "leak in apply", "bytes/txn", 8),
        _count("decode_leak", "leak in the walsender", "bytes/txn", 8),
        _count("sync_leak", "leak in a sync worker", "bytes/row", 8),
        _count("launcher_leak", "leak in the launcher", "bytes/start", 8),
        _count("apply_cpu", "apply CPU", "us/txn", 0.05),
        _count("decode_cpu", "walsender CPU", "us/txn", 0.05),
        _count("apply_memory", "apply memory", "MB", 1),
        _count("decode_memory", "walsender memory", "MB", 1),
        _count("wal_bytes", "subscriber WAL", "bytes/txn", 1),
        _count("spill_bytes", "spilled to disk", "bytes/txn", 16),
        _count("stream_bytes", "streamed", "bytes/txn", 16),
        _count("log_messages", "log messages", "per txn", 1e-6),
        _count("asleep", "time asleep", "ms/txn", 0.05),
        _count("publisher_wal_bytes", "publisher WAL", "bytes/txn", 1),
        _count("sent_bytes", "sent", "bytes/txn", 1),
        _count("sync_instructions", "instructions of a table sync", "per table", 0),
        _count("sync_syscalls", "system calls of a table sync", "per table", 1),
    ),
    method=(
        "The survey replays a few transactions of each workload with serial apply: natively, for "
        "leaks, memory, bytes and the log, and under Valgrind's Callgrind, for instructions and "
        "system calls. It replays them again with parallel workers and with large transactions, "
        "and a few for thousands of transactions. Whatever differs is measured again with that "
        "workload alone. Counts do not see cache misses or contention."
    ),
    screening=True,
)


def instrument_of(metric: str) -> Instrument:
    role, _, what = metric.partition("_")
    return Instrument(role) if what in ("instructions", "syscalls") else Instrument.NATIVE


def part_of(instrument: Instrument) -> Instrument:
    """The native instrument that stands for its part of the survey. Counts are of the first."""
    return instrument if instrument in NATIVELY else Instrument.NATIVE


def instrument_for(finding: Finding) -> Instrument:
    """The one that can show it again."""
    seen_by = finding.failure.instrument if finding.failure else finding.instrument
    return Instrument(seen_by) if seen_by else instrument_of(finding.metric)
