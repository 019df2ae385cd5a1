"""How builds differ in what their servers log."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..record import Cell, Failure, Finding, FindingKind, Message, Record, Sample, Side
from ..record.findings import part_of_the_survey

_FACTOR, _LEAST_MORE = 2, 8  # for a message that both builds log to count as more frequent


@dataclass
class _Log:
    """All that one build logged in some runs of a workload."""

    runs: int = 0
    transactions: int = 0
    messages: dict[str, Message] = field(default_factory=dict)  # by text, with the summed count

    def add(self, messages: Iterable[Message], transactions: int) -> None:
        self.runs += 1
        self.transactions += max(1, transactions)
        for each in messages:
            if known := self.messages.get(each.text):
                each = replace(known, count=known.count + each.count, rare=known.rare and each.rare)
            self.messages[each.text] = each

    def each_run(self, text: str) -> float:
        return self.messages[text].count / self.runs if text in self.messages else 0

    def exceeds(self, other: "_Log", text: str) -> bool:
        own = self.messages.get(text)
        if not own or own.rare:
            return False
        if text not in other.messages:
            return True
        rates = own.count / self.transactions, other.messages[text].count / other.transactions
        in_each_run = self.each_run(text) >= _FACTOR * other.each_run(text) + _LEAST_MORE
        return in_each_run and rates[0] >= _FACTOR * rates[1]


_Pass = tuple[bool, bool]  # a sample's `unconfirmed` and `repeated`
_FIRST_PASS, _ALONE, _REPEATED = (True, False), (False, False), (False, True)


def differences(record: Record) -> Iterator[Finding]:
    logs: dict[tuple[str, ...], dict[_Pass, _Log]] = defaultdict(lambda: defaultdict(_Log))
    cells: dict[tuple[str, ...], Cell] = {}
    whole_run: dict[str, _Log] = defaultdict(_Log)
    for cell, stage, logged, transactions in _observed(record):
        logged = [each for each in logged if not _is_allowed(each, record)]
        key = cell.test, _place(cell), cell.build
        logs[key][stage].add(logged, transactions)
        whole_run[cell.build].add(logged, transactions)
        if logged or key not in cells:  # of several arms, one in which something was logged
            cells[key] = cell
    broken = {(each.test, _place(each), each.build) for each in record.failures}
    for (test, workload, build), own in logs.items():
        against, cell = record.reference(build) or "", cells[test, workload, build]
        if (test, workload, against) in logs:
            yield from _of_a_workload(cell, against, own, logs[test, workload, against])
        elif not record.baseline or (against and (test, workload, against) not in broken):
            # The test ran on this build alone, so only what no other test saw there is new.
            elsewhere = dict.fromkeys(own, whole_run[against])
            found = _of_a_workload(cell, against, own, elsewhere, counts_compare=False)
            yield from (each for each in found if each.after)


def _place(cell: Cell) -> str:
    """Its workload, and its part of the survey."""
    instrument = cell.instrument if isinstance(cell, Sample | Failure) else ""
    return f"{cell.workload} {part_of_the_survey(instrument)}"


def _observed(record: Record) -> Iterator[tuple[Cell, _Pass, list[Message], int]]:
    """Runs under Callgrind have no log of their own."""
    for sample in record.samples:
        if not any(name.endswith("_instructions") for name in sample.values) or sample.messages:
            yield (
                sample,
                (sample.unconfirmed, sample.repeated),
                sample.messages,
                sample.transactions,
            )
    for run in record.oracles:
        cell = Cell(build=run.build, workload=run.scenario, workers=run.workers)
        cell.test, cell.family = run.test, "oracle"
        yield cell, _ALONE, run.messages, run.transactions


def _is_allowed(message: Message, record: Record) -> bool:
    texts = (f"{message.level}:  {message.example}", message.example, message.text)
    return any(re.search(pattern, text) for pattern in record.allowed_log for text in texts)


def _of_a_workload(
    cell: Cell,
    against: str,
    own: dict[_Pass, _Log],
    theirs: dict[_Pass, _Log],
    counts_compare: bool = True,
) -> Iterator[Finding]:
    """A message is told from the surest run that shows a difference in it."""
    stages = [stage for stage in (_ALONE, _REPEATED, _FIRST_PASS) if stage in own]
    found: dict[str, Finding] = {}
    for stage in stages:
        new, old = own[stage], theirs.get(stage) or theirs.get(_FIRST_PASS) or _Log()
        for text, message in (old.messages | new.messages).items():
            side = _side(text, new, old, bool(against), counts_compare)
            if side is None or (text in found and found[text].side != Side.SHARED):
                continue
            if stage == _FIRST_PASS and side != Side.SHARED and _REPEATED in stages:
                side = Side.ONCE  # neither alone nor in the same company did it come again
            if text not in found or side in (Side.WORSE, Side.BETTER):
                found[text] = Finding(
                    **cell.where,
                    kind=FindingKind.MESSAGE,
                    side=side,
                    against=against,
                    against_workers=cell.workers,
                    metric="log_messages",
                    before=old.each_run(text),
                    after=new.each_run(text),
                    share=new.each_run(text) * new.runs / max(1, new.transactions),
                    name=text,
                    message=message,
                    confirmed=stage != _FIRST_PASS or side in (Side.SHARED, Side.ONCE),
                    needs_company=stage == _REPEATED and side != Side.SHARED,
                    derived=cell.derived if isinstance(cell, Sample) else "",
                    instrument=cell.instrument if isinstance(cell, Sample) else "",
                )
    yield from found.values()


def _side(text: str, new: _Log, old: _Log, comparing: bool, counts_compare: bool) -> Side | None:
    if all(log.messages[text].rare for log in (new, old) if text in log.messages):
        return None
    if not comparing:
        return Side.WORSE if new.messages[text].is_warning else Side.SHARED
    if not counts_compare and text in old.messages:
        return Side.SHARED
    if new.exceeds(old, text):
        return Side.WORSE
    return Side.BETTER if old.exceeds(new, text) else Side.SHARED
