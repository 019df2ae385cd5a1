"""How the figures were obtained: what a reader of a benchmark would otherwise have to ask."""

from collections import defaultdict
from statistics import fmean

from ..judging.figures import Figures
from ..record import BuildFacts, FindingKind, Record, Side, unique
from ..record.merging import FITTED
from . import differences, numbers, timed, wording

_ABILITIES = {
    "all": "Applies small transactions in parallel.",
    "streamed": "Applies only streamed transactions in parallel.",
    "none": "Applies nothing in parallel.",
    None: "",
}

HOUSEKEEPING = (
    *FITTED,
    "checkpoint_timeout",
    "max_prepared_transactions",
    "wal_level",
    "wal_receiver_timeout",
    "wal_retrieve_retry_interval",
    "wal_sender_timeout",
)
_HOW_IT_WAS_FOUND = {
    FindingKind.LEAK: (
        "A leak is memory that grew with every batch of transactions, and did so again in a "
        "longer run."
    ),
    FindingKind.INSTRUCTIONS: "Callgrind counted the CPU instructions.",
}
_MOST_LIMITS = 5
UNREMARKABLE = {"data_checksums": "off"}


def sections(figures: Figures) -> dict[str, list[str]]:
    record = figures.record
    found = {
        "Machine": _machines(record),
        "Builds": _builds(record),
        "Settings": _settings(record, brief=False),
        "Workloads": _workloads(figures),
        "Method": _method(figures),
    }
    return {title: texts for title, texts in found.items() if texts}


def in_brief(figures: Figures, with_ratios: bool) -> list[str]:
    """Less the settings that only make room, and the options that the builds share."""
    record = figures.record
    found = {
        "Machine": " ".join(_machines(record)),
        "Builds": " ".join(_builds(record, brief=True)),
        "Settings": "; ".join(_settings(record, brief=True)),
        "Method": _method_in_brief(figures, with_ratios),
    }
    return [f"{title}: {text.rstrip('.')}." for title, text in found.items() if text]


def other_work(record: Record) -> float | None:
    """How many CPUs it kept busy while we timed."""
    known = [sample for sample in record.samples if sample.other_cpus is not None]
    loads = [sample.other_cpus or 0 for sample in known]
    return fmean(loads, [sample.seconds for sample in known]) if known else None


def _machines(record: Record) -> list[str]:
    load = other_work(record)
    return [
        (f"{m.name}: " if len(record.machines) > 1 else "")
        + f"{m.processor}, {numbers.counted(m.cpus, 'CPU')}, {m.memory_bytes / 2**30:.0f} GB, "
        f"{m.system}; both nodes on it, data on {m.storage}."
        for m in record.machines
    ] + ([] if load is None else [f"Other load: {f'{load:.1f} CPUs' if load >= 0.05 else 'none'}."])


def _builds(record: Record, brief: bool = False) -> list[str]:
    labels: dict[str, list[str]] = defaultdict(list)
    every = list(map(_flags, record.builds))
    alike = len({build.version for build in record.builds}) == 1
    shared = {flag for flags in every for flag in flags if all(flag in each for each in every)}
    for build in record.builds:
        flags = _flags(build)
        if brief:  # between versions, libraries are the least that differs
            flags = [f for f in flags if not f.startswith("--with") or (alike and f not in shared)]
        labels[_build(build, flags, brief)].append(build.label)
    return [f"{' and '.join(names)}: {text}" for text, names in labels.items()]


def _flags(build: BuildFacts) -> list[str]:
    """Search paths and tool names say nothing about speed, and a packager's fill a screen."""
    return unique(
        flag
        for word in build.configure.replace("'", " ").split()
        for flag in [word.removeprefix("CFLAGS=")]
        if flag.startswith(("--enable", "--disable", "--with", "-O", "-march")) and "/" not in flag
        if flag not in ("--enable-depend", "--enable-thread-safety")
    )


def _build(build: BuildFacts, flags: list[str], brief: bool) -> str:
    parts = [f"PostgreSQL {build.version}"]
    if build.commit:
        parts.append(f"commit {build.commit}")
    if build.publisher_version not in ("", build.version):
        parts.append(f"publisher {build.publisher_version}")
    parts += [
        f"assertions {'on' if build.assertions else 'off'}",
        *([" ".join(flags)] if flags else []),
    ]
    ability = "" if brief else _ABILITIES[build.parallel]
    return f"{', '.join(parts)}. {ability}".strip()


def _settings(record: Record, brief: bool) -> list[str]:
    durable = {"fsync": "on"}  # the default, but readers ask
    each = {
        build.label: {
            *(("publisher", item) for item in (durable | build.publisher_settings).items()),
            *(("subscriber", item) for item in (durable | build.subscriber_settings).items()),
            *(("subscription", item) for item in build.subscription.items()),
        }
        for build in record.builds
        if build.subscription
    }
    common = set.intersection(*each.values()) if each else set()
    usual = [*UNREMARKABLE.items(), ("synchronous_commit", "off")]
    plain = {i for i in common if brief and (i[1][0] in HOUSEKEEPING or i[1] in usual)}
    if brief:
        each = {k: {i for i in own if i[1][0] not in FITTED} for k, own in each.items()}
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
            (
                f"{prefix}{place}: "
                if prefix or not brief or place in ("publisher", "subscriber")
                else ""
            )
            + ", ".join(f"{name}={value}" for name, value in sorted(items))
            for place, items in places.items()
            if items
        ]
    return lines


def _workloads(figures: Figures) -> list[str]:
    sizes: dict[str, list[int]] = defaultdict(list)
    for row in figures.rows("drain"):
        sizes[row.workload] += filter(None, [figures.backlog(row)])
    every = figures.record.workloads.items()
    return [f"{name}: {text}{_backlog(unique(sizes[name]))}" for name, text in every]


def _backlog(sizes: list[int]) -> str:
    texts = [f"{size:,}" for size in sizes[:-1]]
    texts += [numbers.counted(size, "transaction") for size in sizes[-1:]]
    return f" Backlog: {' or '.join(texts)}." if texts else ""


def _limits(record: Record) -> str:
    """What the verdicts were held to, unless each cell has its own, as an accepted one does."""
    bars = unique(
        (f"for {gate.metric} " if gate.kind == "cost" else "") + wording.bar(gate)
        for gate in record.gates
        if gate.ratios and gate.threshold and not gate.usual_threshold
    )
    return f" To pass: {'; '.join(bars)}." if 0 < len(bars) <= _MOST_LIMITS else ""


def _rounds(record: Record) -> list[int]:
    """How many each timed gate has."""
    return [len(gate.ratios) for gate in record.gates if gate.ratios and not gate.agreement]


def _interval(rounds: list[int]) -> str:
    enough = timed.FEWEST_FOR_AN_INTERVAL
    if min(rounds) >= enough:
        return "Its interval is a 90% confidence interval."
    if max(rounds) < enough:
        return "Its interval is their range."
    return (
        f"Its interval is their range for up to {enough - 1} pairs, and a 90% confidence interval "
        f"for {enough} or more."
    )


def _derived(record: Record) -> str:
    if not any(sample.values for sample in record.samples):
        return ""
    return (
        " Where a table gives two rates and their ratio, the second rate is calculated as the "
        "first times the ratio."
    )


def _method_in_brief(figures: Figures, with_ratios: bool) -> str:
    record, told = figures.record, []
    if any(sample.family == "drain" for sample in record.samples):
        told.append("I timed the subscriber as it applied a backlog.")
    told += [
        figures.facts[family].method
        for family in figures.families
        if family != "drain" and not figures.was_surveyed
    ]
    if rounds := _rounds(record):
        pairs = numbers.span(rounds, str)
        told.append(f"A timed ratio is the median of {pairs} pairs of runs. {_interval(rounds)}")
        if with_ratios:
            told[-1] += _derived(record)
    kinds = {each.kind for each in differences.of_side(record, Side.WORSE)}
    if figures.was_surveyed:
        told += [how for kind, how in _HOW_IT_WAS_FOUND.items() if kind in kinds]
    return " ".join(filter(None, told))


def _method(figures: Figures) -> list[str]:
    record = figures.record
    done = {sample.family for sample in record.samples}
    screening = [family for family, facts in figures.facts.items() if facts.screening]
    texts = [figures.facts[f].method for f in (*screening, *figures.families) if f in done]
    if rounds := _rounds(record):
        sliced = " Builds take turns in time slices, so that they meet the same noise."
        texts.append(
            f"A ratio is the median of {numbers.span(rounds, str)} rounds, judged by a sequential "
            f"sign test; its interval is 90%, or below {timed.FEWEST_FOR_AN_INTERVAL} rounds the "
            "range."
            + _derived(record)
            + (sliced if any(gate.method == "sliced" for gate in record.gates) else "")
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
