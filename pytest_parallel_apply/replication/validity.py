"""Whether a run counts. Drains, counts, live load, table syncs and the oracle all end here."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..errors import QueryError, WorkloadError, WrongRows
from ..postgres import wal
from ..postgres.database import Database
from ..postgres.log import Log
from .expectation import Expectation
from .link import Link
from .watchdog import check_health

# A change that finds no row is only logged, and a later change can cover its tracks.
_LOST_CHANGE = r"conflict=\w+_(missing|deleted)"
# The classes of SQLSTATE that speak of the server: connection, resources, shutdown, system, bugs.
_OF_THE_SERVER = ("08", "53", "57", "58", "XX")


def validate(
    link: Link, source: Database, wanted: Expectation, complete: bool = True
) -> wal.Commits:
    """Its commits. Raises for a failure, a wrong order and, if it is `complete`, wrong rows."""
    node = link.receiver
    check_health(link)
    each = link.commits_of_each()
    for own in each:
        check_order(own, node.name)
    commits = wal.joined(each)
    if complete:
        with on_users_tables("compared"):
            wrong = wanted.mismatch(source, link.target)
        if wrong:
            raise _blamed(f"wrong rows on {node.name}{link.at}", wrong, wanted, source)
    check_for_lost_changes(link, source, wanted)
    return commits


def check_for_lost_changes(link: Link, source: Database, wanted: Expectation) -> None:
    node = link.receiver
    if wanted.digests and (lost := _lost_change(node.log, wanted.start.may_miss)):
        raise _blamed(f"a change was lost on {node.name}", "\n  ".join(lost[:2]), wanted, source)


def _lost_change(log: Log, may_miss: Sequence[str]) -> list[str]:
    if "" in may_miss:
        return []
    elsewhere = rf'relation "(?!({"|".join(may_miss)}))[^\n]*' if may_miss else ""
    return log.first(re.compile(f"{elsewhere}{_LOST_CHANGE}".encode()))


def _blamed(what: str, details: str, wanted: Expectation, source: Database) -> Exception:
    message = f"{what}\n  {details}"
    if cause := wanted.unreplicated(source):
        error = WorkloadError(f"{cause}; hence {message}")
        error.fault = "workload"
        return error
    invalid = WrongRows(message)
    invalid.suspicion = wanted.suspicion
    return invalid


@contextmanager
def on_users_tables(done: str) -> Iterator[None]:
    """If our own SQL is refused for what a user's tables are like, no build is to blame."""
    try:
        yield
    except QueryError as error:
        if not error.sqlstate or error.sqlstate.startswith(_OF_THE_SERVER):
            raise
        raise WorkloadError(f"its rows cannot be {done}: {error}") from None


def check_order(commits: wal.Commits, node: str) -> None:
    lsns = commits.remote_lsns
    n = next((n for n in range(1, len(lsns)) if lsns[n] <= lsns[n - 1]), None)
    if n is None:
        return
    first, second = (
        f"the publisher's commit at {wal.format_lsn(lsns[i])} (xid {commits.xids[i]} here)"
        for i in (n - 1, n)
    )
    how = "was applied again as" if lsns[n] == lsns[n - 1] else "was committed before"
    raise WrongRows(f"commit order is broken on {node}: {first} {how} {second}")
