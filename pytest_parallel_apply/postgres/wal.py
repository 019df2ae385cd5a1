"""The commits that a subscriber has applied, read from its WAL files.

Only one kind of record matters, and its layout has not changed since PostgreSQL 9.5, so it is
searched for directly. That is several times quicker than pg_waldump, which a build may lack.
"""

import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from ..errors import MachineError, ServerError
from .cluster import Cluster

_EPOCH = 946_684_800  # PostgreSQL's, in Unix time
_PAGE_HEADER, _SEGMENT_HEADER = 24, 40
_PAGE_FLAGS = struct.Struct("=2xH")
_CONTINUES_A_RECORD = 0x0001  # XLP_FIRST_IS_CONTRECORD
# The tag of an origin, after the transaction manager's xl_rmid, padding and xl_crc, and before the
# tag of the main data. It starts with the rarest of those bytes, which makes the search quick.
_SIGNATURE = re.compile(rb"\xfd(?<=\x01\0\0.....)..[\xfe\xff]", re.DOTALL)
_SIGNATURE_AT = 24
# xl_tot_len, xl_xid, xl_prev and xl_info, and then the main data's tag, length and commit time.
_SHORT, _LONG = struct.Struct("=IIQB11xBq"), struct.Struct("=IIQB11xIq")
_ORIGIN = struct.Struct("=Qq")  # the publisher's LSN and time, which end the record
_HAS_INVALIDATIONS = 0x08  # XACT_XINFO_HAS_INVALS, in the flags that follow the commit time
_ALIGNMENT = 8
_ORIGIN_ID = struct.Struct("=H")
_RECENT = 300  # commits; more than there can be workers
_COMMITS = (0x80, 0xB0)  # XLOG_XACT_COMMIT and XLOG_XACT_COMMIT_PREPARED, with XLOG_XACT_HAS_INFO


@dataclass
class Commits:
    """In the order of the subscriber's WAL. Times are Unix times."""

    xids: "array[int]" = field(default_factory=lambda: array("I"))
    times: "array[float]" = field(default_factory=lambda: array("d"))
    remote_lsns: "array[int]" = field(default_factory=lambda: array("Q"))
    remote_times: "array[float]" = field(default_factory=lambda: array("d"))


def joined(every: Sequence[Commits]) -> Commits:
    """Of subscriptions that each apply a part of the same transactions, as far as all have come.

    A transaction's time is that by which all of it, and all before it, had been applied.
    """
    if len(every) == 1:
        return every[0]
    reached = min(max(each.remote_lsns, default=0) for each in every)
    rows = sorted(
        row
        for each in every
        for row in zip(each.remote_lsns, each.times, each.remote_times, each.xids, strict=True)
    )
    found, latest = Commits(), 0.0
    for lsn, parts in groupby(rows, key=lambda row: row[0]):
        if lsn <= reached:
            *_, (_, time, remote_time, xid) = parts
            latest = max(latest, time)
            found.remote_lsns.append(lsn)
            found.times.append(latest)
            found.remote_times.append(remote_time)
            found.xids.append(xid)
    return found


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def position(node: Cluster) -> int:
    return int(node.admin.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))


def flush(node: Cluster) -> None:
    node.admin.execute("SELECT pg_logical_emit_message(true, 'flush', '')")


def _since(node: Cluster, start: int) -> tuple[Iterator[bytes], int]:
    """The payloads from `start` to now, and the LSN at which they end."""
    flush(node)
    end, page, segment, alignment = node.admin.execute(
        """SELECT pg_current_wal_flush_lsn() - '0/0', wal_block_size, bytes_per_wal_segment,
           max_data_alignment FROM pg_control_init()"""
    )[0]
    if alignment != _ALIGNMENT:
        raise MachineError(
            f"{node.name} aligns its WAL to {alignment} bytes, as 32-bit builds do; only "
            f"{_ALIGNMENT} can be read"
        )
    return _payloads(node.data / "pg_wal", start, int(end), page, segment), int(end)


def commits(node: Cluster, start: int, origin: int | None = None) -> Commits:
    """Every replicated commit from `start` to now: of `origin`, or of any."""
    payloads, end = _since(node, start)
    found, rest = Commits(), b""
    for data in payloads:
        rest = _scan(rest + data, end, found, origin) if data else b""
    return found


def has_replicated(node: Cluster, start: int) -> bool:
    """Whether some record since `start` has an origin, as each row that apply writes has."""
    origins = node.admin.execute("SELECT roident::int FROM pg_replication_origin")
    ids = b"|".join(re.escape(struct.pack("=H", number)) for (number,) in origins)
    tagged = re.compile(b"\xfd(?:%b)[\xfc\xfe\xff]" % ids)
    return bool(ids) and any(map(tagged.search, _since(node, start)[0]))


def _payloads(folder: Path, start: int, end: int, page: int, segment: int) -> Iterator[bytes]:
    """The WAL without its page headers, a segment at a time.

    An empty piece says that a record starts next. An unfinished one before it was torn by a crash.
    """
    for base in range(start - start % segment, end, segment):
        path = folder / f"{1:08X}{base >> 32:08X}{(base & 0xFFFFFFFF) // segment:08X}"
        first, last = max(0, start - base), min(segment, end - base)
        offset = first - first % page
        try:
            with path.open("rb") as file:
                file.seek(offset)
                raw = memoryview(file.read(last - offset))
        except FileNotFoundError:
            raise ServerError(f"the clock needs {path}, which the server has removed") from None
        pieces: list[memoryview] = []
        for at in range(offset, last, page):
            if not _PAGE_FLAGS.unpack_from(raw, at - offset)[0] & _CONTINUES_A_RECORD:
                yield from (b"".join(pieces), b"")
                pieces = []
            begin = max(first, at + (_PAGE_HEADER if at else _SEGMENT_HEADER))
            pieces.append(raw[begin - offset : at + page - offset])
        yield b"".join(pieces)


def _scan(data: bytes, end_lsn: int, found: Commits, origin: int | None = None) -> bytes:
    """Add the commits in `data`, which begins aligned. Returns what may be the start of another."""
    size = len(data)
    rows: list[tuple[int, int, int, int]] = []
    rest = max(0, size - _LONG.size + 8 & ~7)  # the first record whose start is not all here
    for match in _SIGNATURE.finditer(data, _SIGNATURE_AT, size - _LONG.size + _SIGNATURE_AT + 4):
        at = match.start() - _SIGNATURE_AT
        start = _SHORT if data[at + _SIGNATURE_AT + 3] == 0xFF else _LONG
        length, xid, previous, info, main_length, local_time = start.unpack_from(data, at)
        is_commit = info & 0xF0 in _COMMITS and length == start.size - 8 + main_length
        if is_commit and not at & 7 and previous < end_lsn:
            if at + length > size:
                rest = at
                break
            lsn, remote_time = _ORIGIN.unpack_from(data, at + length - _ORIGIN.size)
            # The apply worker also commits changes of its own to the catalog, such as its
            # retention status. They carry no LSN, or that of a transaction already applied.
            own = data[at + start.size] & _HAS_INVALIDATIONS and (
                not lsn
                or any(row[2] == lsn for row in rows[-_RECENT:])
                or lsn in found.remote_lsns[-_RECENT:]
            )
            if not own and origin in (None, *_ORIGIN_ID.unpack_from(data, at + _SIGNATURE_AT + 1)):
                rows.append((xid, local_time, lsn, remote_time))
    if rows:
        xids, times, lsns, remote_times = zip(*rows, strict=True)
        found.xids.extend(xids)
        found.remote_lsns.extend(lsns)
        found.times.extend([time / 1e6 + _EPOCH for time in times])
        found.remote_times.extend([time / 1e6 + _EPOCH for time in remote_times])
    return data[rest:]
