"""How the figures were obtained: what a reader of a benchmark would otherwise have to ask."""

from ..record import BuildFacts, Record, unique
from . import wording

_ABILITIES = {
    "all": "It can apply small transactions in parallel too.",
    "streamed": "It applies only streamed transactions in parallel.",
    "none": "It applies nothing in parallel.",
    None: "",
}


def sections(record: Record) -> dict[str, list[str]]:
    found = {
        "Machine": _machines(record),
        "Builds": [_build(build) for build in record.builds],
        "Settings that differ from the defaults": _settings(record),
        "Workloads": [_workload(record, name) for name in record.workloads],
        "Method": _method(record),
    }
    return {title: texts for title, texts in found.items() if texts}


def _machines(record: Record) -> list[str]:
    return [
        (f"{m.name}: " if len(record.machines) > 1 else "")
        + f"{m.processor}, {wording.counted(m.cpus, 'CPU')}, {m.memory_bytes / 2**30:.0f} GB of "
        f"memory, {m.system}. Both nodes on this host, over Unix sockets, data on {m.storage}."
        for m in record.machines
    ]


def _build(build: BuildFacts) -> str:
    parts = [f"{build.label}: PostgreSQL {build.version}"]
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


def _settings(record: Record) -> list[str]:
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
    groups = {"": common} | {f"{label}, ": own - common for label, own in each.items()}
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


def _workload(record: Record, name: str) -> str:
    drains = [s for s in record.samples if s.workload == name and s.family == "drain"]
    size = max((sample.backlog or sample.transactions for sample in drains), default=0)
    backlog = f" Backlog: {size:,} transactions." if size else ""
    return f"{name}: {record.workloads[name]}{backlog}"


def _method(record: Record) -> list[str]:
    families = {sample.family for sample in record.samples}
    texts = []
    if "drain" in families:
        texts.append(
            "8 pgbench clients commit a backlog, which is replayed into a fresh copy of the "
            "subscriber's database for each drain. The clock runs between two marker rows, after "
            "a warm-up. Serial means max_parallel_apply_workers_per_subscription = 0. A drain "
            "counts only if it logs no error and, unless cut short, leaves the publisher's rows."
        )
    if "tablesync" in families:
        texts.append(
            "A table sync is timed from REFRESH PUBLICATION until every table is ready. Its "
            "workers are max_sync_workers_per_subscription."
        )
    if counts := [len(gate.ratios) for gate in record.gates if gate.ratios]:
        rounds = " to ".join(map(str, unique([min(counts), max(counts)])))
        texts.append(
            "A round runs each arm once, in random order, and gives one ratio. Rounds go on until "
            f"a sequential sign test decides: {rounds} here. Figures are medians; an interval is "
            "90% from 6 rounds on, and the range of the ratios below that."
        )
    if any(gate.method == "sliced" for gate in record.gates):
        texts.append(
            "Builds at one worker count take turns in 20 ms slices, so that they meet the same "
            "noise. Whole drains check the slices and give the rates."
        )
    if record.oracles:
        texts.append(
            "The oracle replays one backlog serially and in parallel, checks commit order and "
            "atomicity meanwhile, and then compares every row with the publisher's."
        )
    if record.profile:
        took = wording.duration(record.wall_seconds)
        texts.append(f"Profile {record.profile}, seed {record.seed}, {record.date}; took {took}.")
    return texts
