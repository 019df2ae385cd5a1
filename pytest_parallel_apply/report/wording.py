"""Gates and runs in words."""

import re
from collections import Counter
from collections.abc import Iterable

from ..judging import answers, reach, status
from ..record import ASLEEP, Gate, Record, Role, unique
from . import numbers, reasons

SLEEPS = (ASLEEP, "Timeout/PgSleep")  # nothing wakes a process from these
_LONGEST_NAME = 44


def verdict(gate: Gate) -> str:
    """The verdict, with a mark for a clear gain, or for a slowdown that a known file lets pass."""
    if gate.verdict == "fail":
        return "FAIL"
    if gate.verdict == "pass" and gate.ratio and gate.ratio < (gate.usual_threshold or 0):
        return "pass, accepted"
    compared = gate.kind == "regression" and gate.verdict == "pass" and gate.threshold
    clear = (gate.low or 0) > (1 if gate.by_floor else 1 / gate.threshold) if compared else False
    faster = clear and not all(round_.within_noise for round_ in gate.rounds)
    return f"pass, {'fewer' if gate.agreement else 'faster'}" if faster else gate.verdict


def bar(gate: Gate) -> str:
    if gate.usual_threshold:
        rises = gate.agreement or gate.kind == "cost"
        most = most_rise(gate) if rises else numbers.ratio(gate.threshold)
        return f"its accepted size allows {most}"
    if gate.by_floor:
        return f"the floor is {numbers.ratio(gate.threshold)}"
    if gate.kind == "gain":
        return f"the gain asked for is {numbers.ratio(gate.threshold)}"
    if gate.kind == "cost":
        return f"the limit is {most_rise(gate)}"
    allowed = most_rise(gate) if gate.agreement else numbers.ratio(gate.threshold)
    return f"a tolerance of {100 * (1 - gate.threshold):.3g}% allows {allowed}"


def most_rise(gate: Gate) -> str:
    """The threshold of a gate on something of which less is better, such as instructions."""
    return f"+{100 * (1 / gate.threshold - 1):.3g}%"


def statement(gate: Gate, record: Record) -> str:
    """One gate in one sentence."""
    where, facts = f"{gate.title} on {gate.build}", record.facts(gate.family)
    reason = reasons.of_gate(gate)
    if not gate.ratio:
        return f"{where}: {reason or gate.verdict}"
    metric = facts.metric(gate.metric)
    reference = numbers.arm(gate.against_workers)
    if gate.kind != "speedup":
        baseline = gate.against_build or "the baseline"
        reference = (
            baseline if gate.against_workers == gate.workers else f"serial apply on {baseline}"
        )
    if metric and (gate.kind == "cost" or metric.agreement):
        more = numbers.change(1 / gate.ratio) if gate.ratio > 1e-3 else "up from next to nothing"
        finding = f"{metric.title} ({metric.name}) {more} against {reference}"
    elif metric and metric.name != facts.main:
        finding = f"{metric.title} ({metric.name}) is {numbers.ratio(gate.ratio)} of {reference}"
    elif metric and metric.better == "lower":
        finding = f"in {metric.title} it is {numbers.ratio(gate.ratio)} as good as {reference}"
    else:
        mode = f"{'parallel' if gate.workers else 'serial'} " if facts.title == "apply" else ""
        finding = f"{mode}{facts.title} runs at {numbers.ratio(gate.ratio)} of {reference}"
    return f"{where}: {finding}; {bar(gate)}{f' ({reason})' if reason else ''}"


def states(role: Role) -> str:
    """The states that matter. A sleep is named even when it is short."""
    shown = [s for n, s in enumerate(role.states) if n < 3 or s in SLEEPS]
    return ", ".join(f"{role.states[s]:.0%} {s}" for s in shown if role.states[s] >= 0.02)


def short(name: str) -> str:
    """Of a workload with many features, the first few."""
    parts = name.split("+")
    while len(name) > _LONGEST_NAME and len(parts) > 3:
        name = "+".join([*(parts := parts[:-1]), "..."])
    return name


def functions(names: Iterable[str]) -> str:
    """Callgrind gives an address for code that has no symbol, which tells a reader nothing."""
    named = ("a function without a symbol" if name.startswith("0x") else name for name in names)
    return numbers.listed(unique(named))


def plain_name(workload: str) -> str:
    """In a sentence, "insert" alone would not be read as a name."""
    return "plain inserts" if workload == "insert" else workload


def place(workload: str, workers: int) -> str:
    return short(workload) + (f" with {numbers.arm(workers)}" if workers else "")


def as_a_sentence(text: str, record: Record) -> str:
    """With a capital and a full stop. A build, a workload and a metric keep their spelling."""
    is_a_label = text.startswith(tuple(f"{label}{end}" for label in record.labels for end in " '"))
    names = (*record.workloads, *(each.metric for each in record.gates))
    is_a_name = re.split(r"[ ,:]|-w\d", text)[0] in map(short, names)
    text = text.removesuffix(".")
    return f"{text}." if is_a_label or is_a_name else f"{text[:1].upper()}{text[1:]}."


def in_full(measure: str) -> str:
    return measure.replace("txn/s", "transactions/s").replace("txn", "transaction")


def headline(record: Record, passed: str) -> str:
    """The exit status in a few words, and what was counted. `passed` is for a plain pass."""
    word = {0: passed, 1: "Failed", 2: "Incomplete", 5: "Nothing was decided"}
    verdicts = Counter(gate.verdict for gate in record.gates)
    oracles: Counter[str] = Counter(run.verdict for run in record.oracles)
    doubts = [g for g in record.gates if not answers.of_gate(g, strict=False).is_green]
    if (
        doubts
        or record.failures
        or record.uncounted
        or record.min_reach is not None
        or verdicts["pass"]
        or oracles["pass"]
        or oracles["fail"]
    ):
        word[5] = "Undecided"
    outcomes = Counter(test.outcome for test in record.tests)
    buts = []
    if any(each.is_known and not each.ran for each in reach.of_record(record)):
        buts.append(", but none of the changed code ran")
    if outcomes["not run"] or any(
        g.verdict == "inconclusive" and not g.ratio for g in record.gates
    ):
        buts.append(" in part: not everything was measured")
    buts += [", but a threshold reached no gate"] if record.unused_thresholds else []
    if buts:
        word[0] = (f"{passed}. " if passed != "Passed" else "") + f"Passed{buts[0]}"
    if record.measure_only:
        word[0], word[5] = "".join(["Measured", *buts[:1]]), "Not everything was measured"
    exit_status = status.exit_status(record)
    if exit_status == 0 and oracles["fail"]:
        oracles["with a known or expected fault"] = oracles.pop("fail")
    parts = [
        f"{name}: {', '.join(f'{n} {v}' for v, n in sorted(counts.items()))}"
        for name, counts in (("gates", verdicts), ("correctness checks", oracles))
        if counts
    ]
    if outcomes["error"]:
        parts.append(f"{numbers.counted(outcomes['error'], 'test')} with an error")
    if outcomes["not run"]:
        parts.append(f"{numbers.counted(outcomes['not run'], 'test')} not run")
    return word[exit_status] + (f" ({'; '.join(parts)})" if parts else "")


def before(record: Record) -> str:
    """What the candidates were held against, which may be another build for each."""
    references = {record.reference(label) or "" for label in record.labels[1:]}
    return references.pop() if len(references) == 1 else "the previous build"
