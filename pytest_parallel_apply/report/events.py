"""How soon the builds reacted, in words."""

from ..judging import events, findings
from ..record import Finding, FindingKind, Record, Sample, Side
from . import numbers, wording

# PostgreSQL's default timers, in seconds. A wait often begins a little after its timer did.
_TIMERS = {
    "the apply worker's nap of a second": 1,
    "wal_retrieve_retry_interval": 5,
    "wal_receiver_status_interval": 10,
}
_EARLIEST, _LATEST = 0.65, 1.15


def sentence(finding: Finding, record: Record) -> str:
    slower = finding.against if finding.side == Side.BETTER else finding.build
    own = [s for s in record.samples if (s.test, s.build) == (finding.test, slower)]
    worst = sorted(own, key=lambda each: each.values.get(finding.metric, 0))[len(own) // 2]
    situation = record.workloads.get(finding.workload, finding.workload)
    situation = situation[0].upper() + situation[1:]
    if finding.metric.endswith("_time"):
        told = [_of_a_time(finding, situation, worst), *_why(finding, worst)]
    else:
        told = [_of_idling(finding, situation.rpartition(",")[0], record)]
    if others := {each.workload for each in finding.also} - {finding.workload}:
        told.append(f"The same shows in {numbers.counted(len(others), 'more state')}.")
    return " ".join(told)


def _seconds(value: float) -> str:
    return f"{numbers.figure(value, 2)} s"


def _of_a_time(finding: Finding, situation: str, worst: Sample) -> str:
    slow, quick = (finding.build, finding.after), (finding.against, finding.before)
    if finding.side == Side.BETTER:
        slow, quick = quick, slow
    is_endless = worst.endless == finding.metric
    if finding.metric == "event_time":
        what = "has not taken effect" if is_endless else "takes effect"
    else:
        what = f"leaves a slot that {'has not caught' if is_endless else 'catches'} up"
    text = f"{situation} {what} after {_seconds(slow[1])} on {slow[0]}"
    if finding.side == Side.SHARED:
        return f"{text} or on {quick[0]}."
    if quick[0]:
        text += f", against {_seconds(quick[1])} on {quick[0]}"
    timers = (name for name, s in _TIMERS.items() if _EARLIEST * s <= slow[1] <= _LATEST * s)
    timer = "" if is_endless else next(timers, "")
    return f"{text}; that matches {timer}." if timer else f"{text}."


def _why(finding: Finding, worst: Sample) -> list[str]:
    told = []
    if worst.endless == finding.metric:
        told.append(f"There {worst.shortfall}.")
    if worst.remark:
        told.append(f'{worst.build} logs "{worst.remark}".')
    if waits := worst.waits.get(finding.metric):
        told.append(
            f"During that delay, the wait events of {worst.build} showed {numbers.listed(waits)}."
        )
    return told


def _of_idling(finding: Finding, state: str, record: Record) -> str:
    metric = record.facts(finding.family).metric(finding.metric)
    assert metric
    after, before = (numbers.figure(value, 2) for value in (finding.after, finding.before))
    return (
        f"{state}, with nothing to do, the {metric.title} of {finding.build}'s replication come to "
        f"{after} {metric.unit}, against {finding.against}'s {before}."
    )


def ruled_out(record: Record) -> list[str]:
    scripts: dict[str, list[Sample]] = {}
    for sample in record.samples:
        if sample.family == events.FAMILY and not sample.cut:
            scripts.setdefault(sample.workload, []).append(sample)
    every = {name for name, samples in scripts.items() if _is_whole(samples, record)}
    stalls = (each for each in findings.of(record) if each.kind == FindingKind.STALL)
    clear = every - {p.workload for each in stalls for p in each.places if p.side == Side.WORSE}
    if not clear:
        return []
    count = numbers.counted(len(clear), "operation" if clear == every else "other operation")
    how = "took effect without a hang"
    if record.baseline:
        how = f"took about as long to take effect as on {wording.before(record)}"
    return [f"{count}, such as a restart or an ALTER SUBSCRIPTION, {how}."]


def _is_whole(samples: list[Sample], record: Record) -> bool:
    """Whether every build that had to run their script has."""
    needed = {*record.labels}
    if not events.needs_a_reference(samples, record.facts(events.FAMILY)):
        needed -= {record.baseline}
    return needed <= {each.build for each in samples}
