"""Joining the observations of several tests, or of several runs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ..errors import RecordError
from . import reach
from .cells import Cell, unique
from .model import BuildFacts, Record, Shard
from .repeats import numbered

FITTED = (
    "dynamic_shared_memory_type",
    "max_active_replication_origins",
    "max_logical_replication_workers",
    "max_replication_slots",
    "max_wal_senders",
    "max_wal_size",
    "max_worker_processes",
)
C = TypeVar("C", bound=Cell)
T = TypeVar("T")


def absorb(total: Record, part: Record) -> None:
    """Add what `part` has observed to `total`, which must then be judged again."""
    part = kept_apart(total, part)
    total.machines = list({m.name: m for m in total.machines + part.machines}.values())
    builds = {build.label: build for build in total.builds}
    for build in part.builds:
        if _known_of(build) >= _known_of(builds.get(build.label, build)):
            builds[build.label] = build
    total.builds = list(builds.values())
    total.workloads |= part.workloads
    total.sources |= part.sources
    total.attachments |= part.attachments
    total.measurements |= part.measurements
    for name, variants in part.fingerprints.items():
        total.fingerprints[name] = total.fingerprints.get(name, {}) | variants
    total.commands = unique(total.commands + part.commands)
    total.notes = unique(total.notes + part.notes)
    total.tests += part.tests
    total.gates += part.gates
    total.samples += part.samples
    total.attributions += part.attributions
    total.oracles += part.oracles
    total.calibrations += part.calibrations
    total.failures += part.failures
    total.findings = None
    total.allowed_log = unique(total.allowed_log + part.allowed_log)
    for label, change in part.changes.items():
        total.changes[label] = total.changes.get(label, change).joined(change)
    for label, places in part.reach.items():
        total.reach[label] = reach.joined([*total.reach.get(label, []), *places])
    total.known = unique(total.known + part.known)
    total.uncounted = total.uncounted or part.uncounted


def kept_apart(total: Record, part: Record) -> Record:
    """`part`, with a variant of its own for each workload whose name means another in `total`."""
    renamed = {
        (name, variant): f"{variant} #{fingerprint[:6]}".strip()
        for name, variants in part.fingerprints.items()
        for variant, fingerprint in variants.items()
        if total.fingerprints.get(name, {}).get(variant, fingerprint) != fingerprint
    }
    if not renamed:
        return part

    def moved(cells: list[C]) -> list[C]:
        return [replace(c, variant=renamed.get((c.workload, c.variant), c.variant)) for c in cells]

    titles = {name: f"{name} [{variant}]" for (name, _), variant in renamed.items()}
    return replace(
        part,
        gates=moved(part.gates),
        samples=moved(part.samples),
        attributions=moved(part.attributions),
        calibrations=moved(part.calibrations),
        failures=moved(part.failures),
        workloads={titles.get(name, name): text for name, text in part.workloads.items()},
        sources={titles.get(name, name): files for name, files in part.sources.items()},
        attachments={titles.get(name, name): files for name, files in part.attachments.items()},
        fingerprints={
            name: {renamed.get((name, variant), variant): mark for variant, mark in marks.items()}
            for name, marks in part.fingerprints.items()
        },
    )


def merged(records: Sequence[Record]) -> Record:
    """One record from several jobs. What two of them both hold is counted once."""
    first = records[0]
    total = Record(date=first.date, profile=first.profile, seed=first.seed, against=first.against)
    baselines = set(filter(None, (record.baseline for record in records)))
    if len(baselines) > 1:
        raise RecordError(f"the records have different baselines: {', '.join(sorted(baselines))}")
    if len({record.against for record in records}) > 1:
        raise RecordError("the records differ in --pa-against")
    if len({record.delay for record in records}) > 1:
        raise RecordError("the records differ in --pa-delay")
    if len({record.measure_only for record in records}) > 1:
        raise RecordError("the records differ in --pa-measure-only")
    if len({record.standby for record in records}) > 1:
        raise RecordError("the records differ in --pa-standby")
    total.shards, total.standby = _shards(records), first.standby
    total.delay, total.measure_only = first.delay, first.measure_only
    forced: dict[str, bool] = {}
    for record in numbered(records):
        _check_builds(total, record)
        for title in sorted({s.title for s in record.samples if s.workers}):
            if forced.setdefault(title, record.force_streaming) != record.force_streaming:
                raise RecordError(f"{title} was run both with and without --pa-force-streaming")
        absorb(total, record)
        total.runs |= record.runs or {f"{record.date} {record.wall_seconds}": record.wall_seconds}
        total.unused_thresholds += record.unused_thresholds
        total.idle_thresholds = unique(total.idle_thresholds + record.idle_thresholds)
        total.lost_thresholds = unique(total.lost_thresholds + record.lost_thresholds)
        total.planned = unique(total.planned + record.planned)
        if record.min_reach is not None:
            total.min_reach = max(total.min_reach or 0, record.min_reach)
        total.strict |= record.strict
        total.require_parallel |= record.require_parallel
        total.force_streaming |= record.force_streaming
        if record.state != "finished":
            total.state = "interrupted"
    total.builds.sort(key=lambda build: build.label not in baselines)
    return replace(
        total,
        separate_builds=not baselines and len(total.builds) > 1,
        wall_seconds=sum(total.runs.values()),
        unused_thresholds=unique(total.unused_thresholds),
        tests=_once(total.tests),
        gates=_once(total.gates),
        samples=_once(total.samples),
        attributions=_once(total.attributions),
        oracles=_once(total.oracles),
        calibrations=_once(total.calibrations),
        failures=_once(total.failures),
    )


def _shards(records: Sequence[Record]) -> list[Shard]:
    """A shard that is missing is for the judge to tell."""
    shards = sorted(unique(s for record in records for s in record.shards), key=lambda s: s.number)
    if shards and not all(record.shards for record in records):
        raise RecordError("some of the records are shards, and some are not")
    if len({(shard.count, shard.whole) for shard in shards}) > 1:
        raise RecordError(
            "the shards are not of one run: they differ in number, builds, tests or options"
        )
    for shard, following in pairwise(shards):
        if shard.number == following.number:
            raise RecordError(f"the shard {shard.number}/{shard.count} was given twice")
    return shards


def _once(items: list[T]) -> list[T]:
    return list({msgspec.json.encode(item): item for item in items}.values())


def _known_of(build: BuildFacts) -> tuple[bool, bool]:
    """Some parts of a record name a build before it was probed, or without its settings."""
    return bool(build.parallel), bool(build.subscription)


def _check_builds(total: Record, record: Record) -> None:
    known = {build.label: build for build in total.builds}
    for build in record.builds:
        earlier = known.get(build.label, build)
        other, own = _traits(earlier), _traits(build)
        # A job that was stopped before its first test knows only the settings that were typed.
        complete = earlier.subscription and build.subscription
        names = list({**other, **own}) if complete else ["version", "commit", "binary"]
        for name in names:
            unknown = name in ("binary", "configure") and not (other[name] and own[name])
            if other.get(name) != own.get(name) and not unknown:
                both = " and ".join(traits.get(name) or "unset" for traits in (other, own))
                raise RecordError(f"the label {build.label!r} names two builds: {name} {both}")


def _traits(build: BuildFacts) -> dict[str, str]:
    """What makes a build, but for the settings that we fit to each job's grid and machine."""
    nodes = {"pub.": build.publisher_settings, "sub.": build.subscriber_settings}
    return {
        "version": build.version,
        "commit": build.commit,
        "binary": build.binary,
        "configure": build.configure,
        "subscriptions": str(build.subscriptions),
        "publisher": build.publisher_version,
        "assertions": "on" if build.assertions else "off",
        **{f"subscription {name}": value for name, value in build.subscription.items()},
        **{n + k: v for n, found in nodes.items() for k, v in found.items() if k not in FITTED},
    }
