"""Work on saved records: judging them again, deriving floors, and merging them."""

import glob
import math
from collections.abc import Sequence

from msgspec.structs import replace

from .errors import RecordError
from .parsing import Threshold, lookup
from .record import BuildFacts, Record
from .verdicts import judge

_FITTED = (
    "dynamic_shared_memory_type",
    "max_active_replication_origins",
    "max_logical_replication_workers",
    "max_replication_slots",
    "max_wal_senders",
    "max_wal_size",
    "max_worker_processes",
)


def rejudged(
    record: Record, floors: Sequence[Threshold], tolerances: Sequence[Threshold]
) -> Record:
    """`record` under other thresholds. A gate that no pattern matches keeps its own."""
    gates = []
    for gate in record.gates:
        chosen = lookup(floors if gate.by_floor else tolerances, gate.id)
        if chosen is not None:
            gate = replace(gate, threshold=chosen if gate.by_floor else round(1 - chosen, 12))
        if record.require_parallel and gate.unable:
            gate = replace(gate, verdict="fail")
        gates.append(judge(gate, record.require_parallel))
    exempt = record.labels[:1] if len(record.labels) > 1 else []
    oracles = [
        replace(run, verdict="fail")
        if record.require_parallel and run.verdict == "skipped" and run.build not in exempt
        else run
        for run in record.oracles
    ]
    return replace(record, gates=gates, oracles=oracles)


def floors(record: Record, margin: float) -> dict[str, float]:
    """For each cell in which workers did the work: the low end of its interval, less the margin."""
    found: dict[str, float] = {}
    for gate in record.gates:
        if gate.by_floor and gate.low and gate.engaged:
            value = gate.low * (1 - margin)
            scale = 10 ** max(2, 1 - math.floor(math.log10(value)))
            pattern = glob.escape(gate.id)
            found[pattern] = min(math.floor(value * scale) / scale, found.get(pattern, math.inf))
    if not found:
        raise RecordError("the record has no speedup gate in which parallel workers did the work")
    return found


def merged(records: Sequence[Record]) -> Record:
    """One record from several jobs. Each gate keeps its own rounds and verdict."""
    first = records[0]
    total = Record(date=first.date, profile=first.profile, seed=first.seed)
    baselines = {record.labels[0] for record in records if len(record.labels) > 1}
    if len(baselines) > 1:
        raise RecordError(f"the records have different baselines: {', '.join(sorted(baselines))}")
    for number, record in enumerate(records):
        if record in records[:number]:
            raise RecordError("one record was given twice")
        _check_builds(total, record)
        for other in records[:number]:
            _check_streaming(other, record)
        total.absorb(record)
        total.wall_seconds += record.wall_seconds
        total.strict |= record.strict
        total.require_parallel |= record.require_parallel
        total.force_streaming |= record.force_streaming
        if record.state != "finished":
            total.state = "interrupted"
    total.builds.sort(key=lambda build: build.label not in baselines)
    return total


def _check_streaming(one: Record, other: Record) -> None:
    first, second = ({s.title for s in r.samples if s.workers} for r in (one, other))
    if one.force_streaming != other.force_streaming and (shared := first & second):
        raise RecordError(f"{min(shared)} was run both with and without --pa-force-streaming")


def _check_builds(total: Record, record: Record) -> None:
    known = {build.label: build for build in total.builds}
    for build in record.builds:
        earlier = known.get(build.label, build)
        other, own = _traits(earlier), _traits(build)
        # A job that was stopped before its first test knows only the settings that were typed.
        complete = earlier.subscription and build.subscription
        for name in {**other, **own} if complete else ("version", "commit"):
            if other.get(name) != own.get(name):
                both = " and ".join(traits.get(name) or "unset" for traits in (other, own))
                raise RecordError(f"the label {build.label!r} names two builds: {name} {both}")


def _traits(build: BuildFacts) -> dict[str, str]:
    """What makes a build, but for the settings that we fit to each job's grid and machine."""
    nodes = {"pub.": build.publisher_settings, "sub.": build.subscriber_settings}
    return {
        "version": build.version,
        "commit": build.commit,
        "publisher": build.publisher_version,
        "assertions": "on" if build.assertions else "off",
        **build.subscription,
        **{n + k: v for n, found in nodes.items() for k, v in found.items() if k not in _FITTED},
    }
