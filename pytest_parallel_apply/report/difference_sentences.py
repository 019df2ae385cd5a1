"""A sentence for each kind of difference that the survey and the logs can show."""

from ..judging import growth, known
from ..record import HANDLES, MALLOC, SHARED_MEMORY, Finding, FindingKind, Record, Side, unique
from . import events, numbers, wording

_WHO = {
    "apply": "apply worker",
    "decode": "walsender",
    "write": "writing session",
    "sync": "sync worker",
    "launcher": "launcher",
}
_FOR_EACH = {"sync": "for each row that it copies", "launcher": "for each worker that it starts"}
_WHAT = {
    "syscalls": "system calls",
    "wal_bytes": "bytes of WAL on the subscriber",
    "publisher_wal_bytes": "bytes of WAL on the publisher",
    "sent_bytes": "bytes sent",
    "spill_bytes": "bytes spilled to disk",
    "stream_bytes": "bytes streamed",
}
_OTHERS = {
    FindingKind.MEMORY: "peak memory",
    FindingKind.INSTRUCTIONS: "instructions",
    FindingKind.SLEEP: "time asleep",
    FindingKind.CPU: "CPU time",
    FindingKind.FUNCTION: "the cost of a changed function",
}
_BY_SQL = "life_cycle"  # its leaks are those of a session that decodes again and again
_MOST_FUNCTIONS = 3


def sentence(first: Finding, record: Record, allowed: str = "", by_the_clock: str = "") -> str:
    if first.kind == FindingKind.STALL:
        return events.sentence(first, record)
    told = [f"{_finding(first, allowed)}."]
    if first.needs_company:
        told.append("It does so only beside other workloads in the same database.")
    if by_the_clock:
        told.append(by_the_clock)
    if first.is_shrunk and "+" in first.workload and (what := record.workloads.get(first.workload)):
        told.append(f"In that workload, {what[0].lower()}{what[1:]}")
    for each in growth.of(first, record):
        shares = [f"{r - 1:+.1%} at {n:,}" for r, n in zip(each.ratios, each.sizes, strict=True)]
        told.append(f"The gap grows with the number in {each.parameter}: {', '.join(shares)}.")
    if others := [d for d in first.also if not d.derived and d.workload != first.workload]:
        told.append(_elsewhere(first, others, record))
    return " ".join(told)


def _elsewhere(first: Finding, others: list[Finding], record: Record) -> str:
    """One cause can cost far less in the other workloads than in the one that is told."""
    names = {d.workload for d in others}
    count = numbers.counted(len(names), "more workload")
    kind, sizes = others[0].kind, [max(d.before, d.after) for d in others]
    if kind == FindingKind.INSTRUCTIONS:
        span = numbers.span([d.after / d.before for d in others], numbers.ratio)
        alike = ", with the difference in much the same functions" if first.causes else ""
        return f"In {count} it runs {span} as many{alike}."
    if kind == FindingKind.LEAK and others[0].name not in HANDLES:
        return _leaks_elsewhere(first, others, record)
    if kind == FindingKind.MEMORY and others[0].side == Side.WORSE:
        return f"Its peak is also higher in {count}, at {numbers.span(sizes)} MB."
    return f"The same shows in {count}."


def _leaks_elsewhere(first: Finding, others: list[Finding], record: Record) -> str:
    """A session that decodes by SQL leaks by the call, so its size is not among the others."""
    by_sql = "A session that decodes through the SQL functions leaks in the same place."
    if not (sized := [d for d in others if not _is_of_an_sql_session(d)]):
        return by_sql
    count = len({d.workload for d in sized})
    size = f"at {numbers.span([max(d.before, d.after) for d in sized])} bytes {_for_each(first)}"
    told = f"That leak also shows in {numbers.counted(count, 'more workload')}, {size}."
    # A workload that could not be shrunk is measured again under its own name.
    if first.is_shrunk and first.workload in known.tried_to_explain(record):
        where = numbers.counted(count, "original workload")
        told = f"This case was simplified from a workload that leaks. The leak shows in {where}"
        told += f", {size}."
    return f"{told} {by_sql}" if len(sized) < len(others) else told


def with_companions(companions: list[Finding]) -> str:
    """What else differs, on the same side, in the workloads that show a finding."""
    if not companions:
        return ""
    first, told = companions[0], ""
    worse = first.build if first.side == Side.WORSE else first.against
    leaks = [d for d in companions if d.kind == FindingKind.LEAK]
    for who in unique(map(_process, leaks)):
        what = unique(_what_leaks(d) for d in leaks if _process(d) == who)
        told += f" {worse}'s {who} also leaks {numbers.listed(what)}."
    if logs := unique(f'"{d.message.example}"' for d in companions if d.message):
        told += f" Along with that, {worse} logs {numbers.listed(logs)} more often."
    if costs := unique(
        _cost(d) for d in companions if d.kind != FindingKind.LEAK and not d.message
    ):
        told += f" Along with that, {first.build} is {first.side} in {numbers.listed(costs)}."
    return told


def _what_leaks(leak: Finding) -> str:
    if leak.name == MALLOC:
        return "memory from malloc"
    if leak.name in (*HANDLES, SHARED_MEMORY):
        return leak.name.strip("()")
    return f'memory in the context "{leak.name}"'


def _cost(d: Finding) -> str:
    kind = d.metric.partition("_")[2]
    return _OTHERS.get(d.kind) or _WHAT.get(kind) or _WHAT.get(d.metric, kind)


def is_smaller(difference: Finding) -> bool:
    """Whether its workload was derived from another, by changing one of its sizes."""
    return difference.derived == "smaller"


def place(difference: Finding) -> str:
    workers = 0 if difference.family == "oracle" else difference.workers
    return wording.place(wording.plain_name(difference.workload), workers)


def _is_of_an_sql_session(leak: Finding) -> bool:
    return (leak.workload, leak.metric) == (_BY_SQL, "decode_leak")


def _for_each(leak: Finding) -> str:
    return _FOR_EACH.get(leak.metric.partition("_")[0], "a transaction")


def _finding(d: Finding, allowed: str) -> str:
    build, where, (role, _, what) = d.build, place(d), d.metric.partition("_")
    who = f"{build}'s {_process(d)}"
    if d.message:
        return _logged(d, f"{d.message.level}: {d.message.example}")
    if d.kind == FindingKind.LEAK:
        return _leaked(d, "each time it decodes," if _is_of_an_sql_session(d) else _for_each(d))
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    if d.kind == FindingKind.MEMORY:
        return f"{who} holds {after} MB at its peak in {where}, against {d.against}'s {before} MB"
    if d.kind == FindingKind.SLEEP:
        return _slept(d)
    if d.kind == FindingKind.CPU:
        times = numbers.ratio(d.after / d.before, 1 if d.after > 2 * d.before else 2)
        return f"{who} takes {times} the CPU time of {d.against}'s in {where}"
    if d.kind == FindingKind.FUNCTION:
        return _dearer(d)
    causes = wording.functions(name for name, _ in d.causes[:_MOST_FUNCTIONS])
    mostly = f"; most of the difference is in {causes}" if causes else ""
    if d.kind == FindingKind.INSTRUCTIONS:
        share = f"{abs(d.after / d.before - 1):.1%} {'more' if d.after > d.before else 'fewer'}"
        amount = f"{share} CPU instructions than"
        if d.after >= 2 * d.before:
            amount = f"{numbers.change(d.after / d.before)} as many CPU instructions as"
        return f"{who} runs {amount} {d.against}'s in {where}{allowed}{mostly}"
    if role == "sync":
        return (
            f"{build}'s table sync takes {after} {_WHAT.get(what, what)} a table, against "
            f"{d.against}'s {before}{mostly}"
        )
    subject = f"{who} makes" if what == "syscalls" else f"{build} has"
    return (
        f"{subject} {after} {_WHAT.get(what) or _WHAT[d.metric]} per transaction in {where}, "
        f"against {d.against}'s {before}{mostly}"
    )


def _slept(d: Finding) -> str:
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    text = (
        f"{d.build} sleeps {after} ms a transaction in {place(d)}, against {d.against}'s {before}"
    )
    if not d.stalls:
        return text
    sleeper, (length, apart) = d.build if d.side == Side.WORSE else d.against, d.stalls
    return (
        f"{text}: {sleeper} stands still for {numbers.figure(length, 2)} ms about once in "
        f"{numbers.figure(apart, 2)} transactions"
    )


def _process(d: Finding) -> str:
    """The process that a finding is about. Its metric begins with that process's role."""
    if d.in_workers:
        return "parallel apply worker"
    if _is_of_an_sql_session(d):
        return "SQL session"
    return _WHO.get(d.metric.partition("_")[0], "replication")


def _dearer(d: Finding) -> str:
    old_calls, new_calls = d.calls or (1, 1)
    each = [numbers.figure(cost / n) for cost, n in ((d.after, new_calls), (d.before, old_calls))]
    return (
        f"In {place(d)}, the function {d.name} takes {numbers.figure(d.after)} CPU instructions a "
        f"transaction on {d.build}, and {numbers.figure(d.before)} on {d.against}. The difference "
        f"equals {d.share:.1%} of all that the {_process(d)} runs. One call takes {each[0]} "
        f"instructions on {d.build}, and {each[1]} on {d.against}"
    )


def _times(count: float) -> str:
    return "once" if round(count) == 1 else numbers.counted(round(count), "time")


def _logged(d: Finding, text: str) -> str:
    build, where, times = d.build, place(d), _times(d.after)
    if d.side == Side.BETTER and not d.after:
        return f'{build} no longer logs "{text}", which {d.against} logs in {where}'
    if d.against and d.before and d.side != Side.SHARED:
        before = _times(d.before)
        return f'{build} logs "{text}" {times} in {where}, where {d.against} logs it {before}'
    if d.against and d.before:
        counts = times if round(d.before) == round(d.after) else f"{_times(d.before)} and {times}"
        return f'{d.against} and {build} both log "{text}" in {where} ({counts})'
    unlike = f", which {d.against} does not" if d.against else ""
    return f'{build} logs "{text}" in {where} ({times}){unlike}'


def _leaked(d: Finding, each: str) -> str:
    """`each` says for what, such as "a transaction"."""
    build, role, where = d.build, _process(d), place(d)
    if (d.family, d.metric) == ("survey", "apply_leak") and not d.in_workers:
        if d.workers:
            role = f"leader {role}"
        else:
            where += " with serial apply"
    places = {
        MALLOC: "by malloc, outside any memory context",
        SHARED_MEMORY: "in dynamic shared memory",
    }
    kept = places.get(d.name, f'in the memory context "{d.name}"')
    what = f"{d.name.strip('()')} {each}" if d.name in HANDLES else f"bytes {each} {kept}"
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    if d.side == Side.BETTER:
        leak = f"{d.against}'s {role} leaks {before} {what}"
        return f"{leak} in {where}, and {build}'s {after if d.after else 'does not'}"
    if d.side == Side.SHARED:
        both = f"the {role}s of both {d.against} and {build}"
        after = after if before == after else f"{before} and {after}"
        return f"{both} keep {after} {what} in {where}"
    unlike = ""
    if d.against:
        unlike = f"; {d.against}'s leaks {before}" if d.before else f"; {d.against}'s does not"
    return f"{build}'s {role} leaks {after} {what} in {where}{unlike}"
