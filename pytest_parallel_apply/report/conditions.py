"""How the figures were obtained: what a reader of a benchmark would otherwise have to ask."""

from collections import defaultdict

from ..judging.differences import Side
from ..record import BuildFacts, Record, unique
from ..record.merging import FITTED
from . import differences, numbers, wording
from .figures import Figures

_ABILITIES = {
    "all": "Applies small transactions in parallel.",
    "streamed": "Applies only streamed transactions in parallel.",
    "none": "Applies nothing in parallel.",
    None: "",
}


_HOUSEKEEPING = (
    *FITTED,
    "checkpoint_timeout",
    "max_prepared_transactions",
    "wal_level",
    "wal_receiver_timeout",
    "wal_retrieve_retry_interval",
    "wal_sender_timeout",
)
_MOST_LIMITS = 5
_MOST_WORKLOADS = 8  # in a mail; of more, those that changed are described


def sections(figures: Figures, brief: bool = False) -> dict[str, list[str]]:
    """`brief` leaves out settings that only make room, and the catalog's unchanged workloads."""
    record = figures.record
    found = {
        "Machine": _machines(record),
        "Builds": _builds(record),
        "Settings that differ from the defaults": _settings(record, brief),
        "Workloads": _workloads(figures, brief),
        "Method": _method(figures),
    }
    return {title: texts for title, texts in found.items() if texts}


def _machines(record: Record) -> list[str]:
    return [
        (f"{m.name}: " if len(record.machines) > 1 else "")
        + f"{m.processor}, {numbers.counted(m.cpus, 'CPU')}, {m.memory_bytes / 2**30:.0f} GB of "
        f"memory, {m.system}. Both nodes on this host, over Unix sockets, data on {m.storage}."
        for m in record.machines
    ]


def _builds(record: Record) -> list[str]:
    labels: dict[str, list[str]] = defaultdict(list)
    for build in record.builds:
        labels[_build(build)].append(build.label)
    return [f"{', '.join(names)}: {text}" for text, names in labels.items()]


def _build(build: BuildFacts) -> str:
    parts = [f"PostgreSQL {build.version}"]
    if build.commit:
        parts.append(f"commit {build.commit}")
    if build.publisher_version not in ("", build.version):
        parts.append(f"publisher {build.publisher_version}")
    parts.append(f"assertions {'on' if build.assertions else 'off'}")
    # Search paths and tool names say nothing about speed, and a packager's fill a screen.
    flags = [
        flag
        for word in build.configure.replace("'", " ").split()
        for flag in [word.removeprefix("CFLAGS=")]
        if flag.startswith(("--enable", "--disable", "--with", "-O", "-march")) and "/" not in flag
    ]
    if build.configure:
        parts.append(f"configured with {' '.join(unique(flags)) or 'the defaults'}")
    return f"{', '.join(parts)}. {_ABILITIES[build.parallel]}".strip()


def _settings(record: Record, brief: bool) -> list[str]:
    each = {
        build.label: {
            *(("publisher", item) for item in build.publisher_settings.items()),
            *(("subscriber", item) for item in build.subscriber_settings.items()),
            *(("subscription", item) for item in build.subscription.items()),
        }
        for build in record.builds
        if build.subscription
    }
    common = set.intersection(*each.values()) if each else set()
    plain = {item for item in common if item[1][0] in _HOUSEKEEPING} if brief else set()
    groups = {"": common - plain} | {f"{label}, ": own - common for label, own in each.items()}
    lines = []
    for prefix, found in groups.items():
        places = {
            place: {item for where, item in found if where == place}
            for place in ("publisher", "subscriber", "subscription")
        }
        both = places["publisher"] & places["subscriber"]
        places = {"both nodes": both} | {place: items - both for place, items in places.items()}
        lines += [
            f"{prefix}{place}: {', '.join(f'{name}={value}' for name, value in sorted(items))}"
            for place, items in places.items()
            if items
        ]
    return lines


def _workloads(figures: Figures, brief: bool) -> list[str]:
    record = figures.record
    sizes: dict[str, list[int]] = defaultdict(list)
    for row in figures.rows("drain"):
        sizes[row.workload] += filter(None, [figures.backlog(row)])
    names = list(record.workloads)
    if brief and len(names) > _MOST_WORKLOADS:
        gated = [cost for cost in figures.costs if cost.gate]
        changed = [c.row.workload for c in (*gated, *figures.changes, *figures.costs) if c.is_real]
        broken = [gate.workload for gate in record.gates if gate.blocked]
        broken += [g[0].cell.workload for side in Side for g in differences.groups(record, side)]
        chosen = unique(broken)[:_MOST_WORKLOADS] + unique(changed)[:_MOST_WORKLOADS]
        names = [name for name in chosen if name in record.workloads]
        names = unique([*names, *(name for name in record.sources if name in record.workloads)])
    lines = [f"{name}: {record.workloads[name]}{_backlog(unique(sizes[name]))}" for name in names]
    if len(names) < len(record.workloads):
        lines.append("`pytest-parallel-apply workloads` describes the other workloads.")
    return lines


def _backlog(sizes: list[int]) -> str:
    texts = [f"{size:,}" for size in sizes[:-1]]
    texts += [numbers.counted(size, "transaction") for size in sizes[-1:]]
    return f" Backlog: {' or '.join(texts)}." if texts else ""


def _limits(record: Record) -> str:
    """What the verdicts were held to, unless each cell has its own."""
    bars = unique(
        f"for {gate.metric} " * (gate.kind == "cost") + wording.bar(gate)
        for gate in record.gates
        if gate.ratios and gate.threshold
    )
    return f" To pass: {'; '.join(bars)}." if 0 < len(bars) <= _MOST_LIMITS else ""


def _method(figures: Figures) -> list[str]:
    record = figures.record
    done = {sample.family for sample in record.samples}
    screening = [family for family, facts in figures.facts.items() if facts.screening]
    texts = [figures.facts[f].method for f in (*screening, *figures.families) if f in done]
    if counts := [len(gate.ratios) for gate in record.gates if gate.ratios and not gate.agreement]:
        rounds = " to ".join(map(str, unique([min(counts), max(counts)])))
        sliced = " Builds take turns in time slices, so that they meet the same noise."
        texts.append(
            f"A ratio is the median of {rounds} rounds, judged by a sequential sign test; its "
            "interval is 90%, or below 6 rounds the range. The figure that is compared is the "
            "other's median times that ratio."
            + sliced * any(gate.method == "sliced" for gate in record.gates)
            + _limits(record)
        )
    if any(figures.facts[family].parallel_apply for family in done):
        texts.append(
            "-wN means max_parallel_apply_workers_per_subscription = N, so -w0 is serial apply."
        )
    if record.oracles:
        texts.append(
            "A correctness check applies one backlog serially and in parallel, checks commit order "
            "and atomicity meanwhile, and then compares every row with the publisher's."
        )
    if record.profile:
        took = numbers.duration(record.wall_seconds)
        texts.append(
            f"Measured with pytest-parallel-apply, profile {record.profile}, seed {record.seed}, "
            f"{record.date}; took {took}."
        )
    return list(filter(None, texts))
