"""What the servers' own processes logged: each kind of message, and how often."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from ..postgres.log import normalised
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
_FEWEST_TO_RECUR = 8
_MOST_KINDS = 50


def read(
    pair: Pair, transactions: int, offsets: Sequence[int] | None = None, clients: bool = False
) -> list[Message]:
    """Since `offsets`, or since the logs' marks. With `clients`, those of client sessions too."""
    lines: Counter[tuple[str, str]] = Counter()
    for node, offset in zip_longest(pair.servers, offsets or ()):
        logged = _LINE.findall(node.log.text(offset))
        lines.update(line[1:] for line in logged if clients or "client backend" not in line[0])
    kinds: dict[tuple[str, str], Message] = {}
    for (level, text), count in lines.items():
        if not _OURS.match(text):
            first = Message(level=level, text=normalised(text), example=text[:300], count=0)
            kinds.setdefault((level, first.text), first).count += count
    often = max(_FEWEST_TO_RECUR, transactions / 2)
    for message in kinds.values():
        message.rare = not message.is_warning and message.count < often
    return sorted(kinds.values(), key=lambda message: message.rare)[:_MOST_KINDS]


def rate(messages: Sequence[Message], transactions: int) -> float:
    return sum(message.count for message in messages if not message.rare) / transactions
