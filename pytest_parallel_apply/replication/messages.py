"""What the servers' own processes logged: warnings, and whatever came with each transaction."""

import re
from collections import Counter
from collections.abc import Sequence

from ..postgres.pair import Pair
from ..record import Message

_LINE = re.compile(r"^\S+ \S+ UTC ([^[\n]*)\[\d+\] (WARNING|LOG|NOTICE|INFO):  (.*)$", re.MULTILINE)
# We ask for memory, hold the walsender at a lock, and start workers. A change that finds no row
# fails the run, unless its workload means it to.
_OURS = re.compile(
    r"logging memory contexts of|level: \d+; |Grand total: "
    r"|process \d+ (still waiting for|acquired) \w+ on relation 3600 "
    r"|conflict detected on .* conflict=\w+_(missing|deleted)"
    r"|logical replication .*worker for subscription .* has (started|finished)"
)
_NAMES = re.compile(r'"[^"]*"')
_NUMBERS = re.compile(r"\b(0x[0-9a-f]+|[0-9A-F]+/[0-9A-F]+)\b|\d+(\.\d+)?")
_FEWEST_TO_RECUR = 8
_MOST_KINDS = 50


def normalised(text: str) -> str:
    return _NUMBERS.sub("N", _NAMES.sub('"..."', text))[:300]


def read(
    pair: Pair, transactions: int, offsets: Sequence[int] | None = None, clients: bool = False
) -> list[Message]:
    """Since `offsets`, or since the logs' marks. With `clients`, those of client sessions too."""
    lines: Counter[tuple[str, str]] = Counter()
    for node, offset in zip(pair.nodes, offsets or (None, None), strict=True):
        logged = _LINE.findall(node.log.text(offset))
        lines.update(line[1:] for line in logged if clients or "client backend" not in line[0])
    kinds: dict[tuple[str, str], Message] = {}
    for (level, text), count in lines.items():
        if not _OURS.match(text):
            first = Message(level=level, text=normalised(text), example=text[:300], count=0)
            kinds.setdefault((level, first.text), first).count += count
    often = max(_FEWEST_TO_RECUR, transactions / 2)
    return [m for m in kinds.values() if m.is_warning or m.count >= often][:_MOST_KINDS]


def rate(messages: Sequence[Message], transactions: int) -> float:
    return sum(message.count for message in messages) / transactions
