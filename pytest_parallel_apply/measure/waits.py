"""Where the time of a drain goes. The sampler costs CPU, so these drains are never timed."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec.structs import asdict

from ..postgres import processes
from ..postgres.processes import LEADER, WALSENDER, WORKERS
from ..record import ASLEEP, RUNNING, Attribution, Cell, Role
from .drain import Drain
from .lab import file_name
from .perf import Perf

_INTERVAL = 0.004
_RESCAN_SECONDS = 0.05
_EVENTS = "SELECT pid, wait_event_type || '/' || wait_event FROM pg_stat_activity"

State = tuple[str, str] | None


def classify(before: State, event: str | None, after: State) -> str | None:
    """Join a wait event with the process's state on either side of it. None if they disagree.

    `pg_usleep` reports no wait event, so the server alone would call it running.
    """
    if before is None or after is None:
        return event or "no wait event"
    if before[0] == "R":
        return RUNNING
    if "nanosleep" in before[1]:
        return event if event and event.startswith("Timeout/") else ASLEEP
    if event:
        return event
    return ASLEEP if after == before else None


def attribute(drain: Drain, cell: Cell, seconds: float, perf_folder: Path | None) -> Attribution:
    """Sample a held drain for at most `seconds`."""
    pair = drain.pair
    roles = pair.roles()
    seen = dict(roles)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    peaks: dict[str, int] = defaultdict(int)
    perf = None
    if perf_folder:
        name = file_name(f"{cell.title}-{cell.build}")
        perf = Perf(perf_folder / "perf" / f"{name}.data", [*roles, pair.subscriber.pid])
    sender_before = processes.cpu_seconds(pair.publisher.pid)[WALSENDER]
    scanned = time.monotonic()
    try:
        drain.start()
        while not drain.wait(_INTERVAL):
            if time.monotonic() - scanned > _RESCAN_SECONDS:
                roles, scanned = pair.roles(), time.monotonic()
                seen |= roles
                _note_memory(roles, peaks)
            for node in pair.nodes:
                pids = [p for p, r in roles.items() if (r == WALSENDER) == (node is pair.publisher)]
                before = {pid: processes.state(pid) for pid in pids}
                events = dict(node.admin.execute(_EVENTS))
                for pid in events.keys() & before.keys():
                    if state := classify(before[pid], events[pid], processes.state(pid)):
                        counts[roles[pid]][state] += 1
            if drain.seconds >= seconds:
                drain.cut_short()
    finally:
        if perf:
            perf.stop()
    _note_memory(pair.roles(), peaks)
    sender = processes.cpu_seconds(pair.publisher.pid)[WALSENDER] - sender_before
    drain.check()
    cpu = drain.cpu | {WALSENDER: sender}
    functions = perf.hottest(seen) if perf else {}
    notes = [perf.note] if perf else []
    if not processes.HAS_PROCFS:
        notes.append("without procfs, running and sleeping outside a wait event look the same")
    found = [
        Role(role, _shares(counts[role]), max(0, cpu[role]), peaks[role], functions.get(role, {}))
        for role in (LEADER, WORKERS, WALSENDER)
        if counts[role]
    ]
    return Attribution(
        **asdict(cell),
        roles=found,
        seconds=drain.seconds,
        worker_share=drain.worker_share,
        notes=notes,
    )


def _note_memory(roles: dict[int, str], peaks: dict[str, int]) -> None:
    for pid, role in roles.items():
        with suppress(psutil.Error):
            peaks[role] = max(peaks[role], psutil.Process(pid).memory_info().rss)


def _shares(counts: Counter[str]) -> dict[str, float]:
    return {state: round(count / counts.total(), 4) for state, count in counts.most_common()}
