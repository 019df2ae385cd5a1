"""What the survey and the logs showed, in words. Findings with one cause are told once."""

from ..judging import differences, growth
from ..judging.differences import Difference, Side, Symptom
from ..record import MALLOC, Record, Sample, unique
from . import commands, numbers
from .table import Table

_WHO = {"apply": "apply worker", "decode": "walsender"}
_WHAT = {
    "syscalls": "system calls",
    "wal_bytes": "bytes of WAL on the subscriber",
    "spill_bytes": "bytes spilled to disk",
    "stream_bytes": "bytes streamed",
}
_OTHERS = {
    Symptom.MEMORY: "peak memory",
    Symptom.INSTRUCTIONS: "instructions",
    Symptom.SLEEP: "time asleep",
}
_BY_SQL = "life_cycle"  # its leaks are those of a session that decodes again and again
_MOST_FUNCTIONS = 4
_LONGEST_NAME = 40


def groups(record: Record, side: Side) -> list[list[Difference]]:
    """The gravest first."""
    found = differences.by_cause(d for d in differences.of_record(record) if d.side == side)
    return sorted(found, key=lambda group: list(Symptom).index(group[0].symptom))


def sentences(record: Record, side: Side) -> list[str]:
    every = groups(record, side)
    if side != Side.SHARED:
        found = differences.told_once(every)
        return [sentence(group, record) + _companions(more) for group, *more in found]
    leaks = [group for group in every if group[0].symptom == Symptom.LEAK]
    told = [
        sentence(sorted(g, key=lambda d: len(_name(d))), record)
        for g in every
        if g not in leaks[1:]
    ]
    if names := [f'"{name}"' for name in unique(group[0].name for group in leaks[1:])]:
        told.append(f"Both builds also keep memory in {numbers.listed(names)}, in some workloads.")
    return told


def sentence(group: list[Difference], record: Record) -> str:
    first = group[0]
    told = [f"{'Good news: ' * (first.side == Side.BETTER)}{_finding(first)}."]
    if first.is_shrunk and (what := record.workloads.get(first.cell.workload)):
        told.append(f"That is: {what[0].lower() + what[1:] if what[1].islower() else what}")
    for each in growth.of(first, record):
        shares = [f"{r - 1:+.1%} at {n:,}" for r, n in zip(each.ratios, each.sizes, strict=True)]
        told.append(f"The gap grows with the number in {each.parameter}: {', '.join(shares)}.")
    others = unique(_name(d) for d in group if _name(d) != _name(first) and not _is_smaller(d))
    if others:
        short = [name for name in others if len(name) <= _LONGEST_NAME][:2]
        rest = len(others) - len(short)
        more = [f"{rest} more" if short else numbers.counted(rest, "other workload")] * bool(rest)
        told.append(f"The same shows in {numbers.listed(short + more)}.")
    return " ".join(told)


def _companions(groups: list[list[Difference]]) -> str:
    def what(d: Difference) -> str:
        if d.message:
            return f'the message "{d.message.example}"'
        if d.symptom == Symptom.LEAK:
            return "the memory that malloc keeps" if d.name == MALLOC else f'the leak in "{d.name}"'
        kind = d.metric.partition("_")[2]
        return _WHAT.get(kind) or _WHAT.get(d.metric) or _OTHERS[d.symptom]

    names = unique(what(group[0]) for group in groups)
    return f" Where those features meet, the builds also differ in {numbers.listed(names)}." * bool(
        names
    )


def _is_smaller(difference: Difference) -> bool:
    return isinstance(difference.cell, Sample) and difference.cell.derived == "smaller"


def commands_for(record: Record) -> list[str]:
    """For each shrunk finding, the command that shows it again."""
    told = differences.told_once([*groups(record, Side.WORSE), *groups(record, Side.BETTER)])
    every = (group[0] for group, *_ in told)
    names = unique(first.cell.workload for first in every if first.is_shrunk)
    return [commands.surveying(command, name) for command in record.commands[:1] for name in names]


def _name(difference: Difference) -> str:
    cell = difference.cell
    return cell.workload if cell.family in ("survey", "oracle") else cell.title


def _finding(d: Difference) -> str:
    build, where, (role, _, what) = d.cell.build, _name(d), d.metric.partition("_")
    who = f"{build}'s {_WHO.get(role, 'replication')}"
    if d.message:
        return _logged(d, f"{d.message.level}: {d.message.example}")
    if d.symptom == Symptom.LEAK:
        if where == _BY_SQL:
            return _leaked(d, "SQL session").replace("a transaction", "each time it decodes,", 1)
        return _leaked(d, _WHO[role])
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    if d.symptom == Symptom.MEMORY:
        return f"{who} holds {after} MB at its peak in {where}, against {d.against}'s {before} MB"
    if d.symptom == Symptom.SLEEP:
        return f"{build} sleeps {after} ms a transaction in {where}, against {d.against}'s {before}"
    causes = numbers.listed([name for name, _ in d.causes[:_MOST_FUNCTIONS]])
    mostly = f", most of the difference in {causes}" * bool(causes)
    if d.symptom == Symptom.INSTRUCTIONS:
        share = f"{abs(d.after / d.before - 1):.1%} {'more' if d.after > d.before else 'fewer'}"
        return f"{who} runs {share} instructions than {d.against}'s in {where}{mostly}"
    subject = f"{who} makes" if what == "syscalls" else f"{build} has"
    return (
        f"{subject} {after} {_WHAT.get(what) or _WHAT[d.metric]} a transaction in {where}, against "
        f"{d.against}'s {before}{mostly}"
    )


def _logged(d: Difference, text: str) -> str:
    build, where = d.cell.build, _name(d)
    if d.side == Side.BETTER:
        return f'{build} no longer logs "{text}", as {d.against} does in {where}'
    who = f"{d.against} and {build} both log" if d.against and d.before else f"{build} logs"
    unlike = f", which {d.against} does not" * bool(d.against and not d.before)
    return f'{who} "{text}" in {where} ({numbers.counted(int(d.after), "time")}){unlike}'


def _leaked(d: Difference, role: str) -> str:
    build, where = d.cell.build, _name(d)
    place = "by malloc, outside any memory context"
    if d.name != MALLOC:
        place = f'in the memory context "{d.name}"'
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    if d.side == Side.BETTER:
        leak = f"{d.against}'s {role} leaks {before} bytes a transaction {place}"
        return f"{leak} in {where}, and {build}'s {after if d.after else 'does not'}"
    if d.side == Side.SHARED:
        both = f"the {role}s of both {d.against} and {build}"
        return f"{both} keep {after} bytes a transaction {place} in {where}"
    unlike = f"; {d.against}'s {f'leaks {before}' if d.before else 'does not'}" * bool(d.against)
    return f"{build}'s {role} leaks {after} bytes a transaction {place} in {where}{unlike}"


def coverage(record: Record) -> list[str]:
    """What the survey ruled out, in one line for all its workloads."""
    screened = (s for s in record.samples if record.facts(s.family).screening)
    surveyed = {s.workload for s in screened if s.derived != "smaller"}
    if not surveyed:
        return []
    found = differences.by_cause(differences.of_record(record))
    quiet = surveyed - {d.cell.workload for group in found for d in group if d.side != Side.SHARED}
    count = numbers.counted(len(surveyed), "workload")
    count = count if quiet == surveyed else f"the other {len(quiet)} of {count}"
    what = "no leak and no warning"
    if record.baseline:
        what = "no new leak or log message"
        what += ", and no change of 1% in instructions" * (not record.uncounted)
    told = [f"In {count}, the survey found {what}."] * bool(quiet)
    if record.uncounted:
        timed = any(not record.facts(gate.family).screening for gate in record.gates)
        so = "so speed rests on timing alone" if timed else "so speed was not compared"
        cause = record.uncounted.partition("\n")[0].rstrip(":")
        told.append(f"Instructions were not counted{f', {so}' * bool(record.baseline)}: {cause}.")
    return told


def tables(record: Record, brief: bool = False) -> list[Table]:
    """Each count that differs, with the functions of the first."""
    found = []
    for group in (*groups(record, Side.WORSE), *groups(record, Side.BETTER)):
        first = group[0]
        if first.symptom != Symptom.INSTRUCTIONS:
            continue
        role = _WHO[first.metric.partition("_")[0]]
        title = f"{first.cell.build} against {first.against}: the {role}'s instructions"
        shown = group
        if brief:
            shown = [first, *(d for d in group[1:] if len(_name(d)) <= _LONGEST_NAME)][:3]
        rows = [
            [_name(d), f"{d.before:,.0f}", f"{d.after:,.0f}", numbers.change(d.after / d.before)]
            for d in shown
        ]
        rows += [
            [f"in {name}()", "", "", f"{n:+,.0f}"]
            for name, n in first.causes[: 4 if brief else None]
        ]
        note = f"The functions are those of {_name(first)}." * bool(first.causes)
        header = ["workload", first.against, first.cell.build, "change"]
        found.append(Table(f"{title} per transaction", header, rows, note=note))
    return found[: 2 if brief else None]


def every_count(record: Record) -> list[Table]:
    rows: dict[tuple[str, str], dict[str, float]] = {}
    families = [facts for facts in record.measurements.values() if facts.screening]
    for sample in record.samples:
        if record.facts(sample.family).screening:
            rows.setdefault((sample.workload, sample.build), {}).update(sample.values)
    return [
        Table(
            "Every count of the survey",
            ["workload", "build", *(f"{m.title}, {m.unit}" for m in facts.metrics)],
            [
                [*key, *(numbers.figure(values.get(m.name), 4) for m in facts.metrics)]
                for key, values in rows.items()
            ],
            keys=2,
        ).without(set())
        for facts in families
        if rows
    ]
