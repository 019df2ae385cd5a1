"""A backlog: WAL recorded once behind a slot that is never read, and the pages to apply it to."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

from ..postgres import standby
from ..postgres.database import Database
from ..postgres.pair import Pair
from . import markers, validity
from .committer import Committer
from .expectation import Expectation, Start
from .sizing import rounded
from .template import Template
from .warming import warm_up

_COLD_SECONDS = 0.012  # what the first transaction of a session takes more than later ones
_ROWS_SENT = """
    SELECT count(*) FROM pg_logical_slot_peek_binary_changes(
        %s, '0/0'::pg_lsn + %s::numeric, NULL, VARIADIC ARRAY['publication_names',
            (SELECT string_agg(quote_ident(name), ',') FROM unnest(%s::text[]) name)] || %s::text[])
    WHERE get_byte(data, 0) IN (ascii('I'), ascii('U'), ascii('D'))
"""
_BYTES_SENT = """
    SELECT width_bucket(lsn - '0/0', %s::numeric[]), sum(length(data))
    FROM pg_logical_slot_peek_binary_changes(
        %s, '0/0'::pg_lsn + %s::numeric, NULL, VARIADIC ARRAY['publication_names',
            (SELECT string_agg(quote_ident(name), ',') FROM unnest(%s::text[]) name)] || %s::text[])
    GROUP BY 1
"""


class Backlog:
    """The WAL is: warm-up, marker `ready`, marker `start`, the transactions, marker `end`."""

    def __init__(
        self, pair: Pair, database: str, template: str, publications: Sequence[str], origin: str
    ) -> None:
        self.pair = pair
        self.database = database  # on the publisher; also the name of the slot
        self.template = template  # on the subscriber
        self.publications = publications
        self.origin = origin  # how an error names what made the transactions
        self.ready = self.start = self.end = 0  # the markers' LSNs
        self.last = 0  # where the end marker's commit ends
        self.wanted = Expectation()
        self.parts: Sequence[Sequence[str]] = ()  # each subscription's publications, if several
        self.replay_seconds = 0.0  # of a standby
        self.warm_up = 0  # transactions
        self.size = 0  # the transactions that the publisher was asked for
        self.failed = 0
        self.commit_rate = math.inf
        # Known after a complete drain:
        self.transactions = 0
        self.rows_per_transaction = 0.0
        self.overflows = False  # whether the walsender spills or streams

    @property
    def source(self) -> Database:
        return self.pair.publisher.session(self.database)

    @property
    def at_the_slot(self) -> Database:
        """A session on the node that has its slot."""
        return self.pair.sender.session(self.database)

    @cached_property
    def sent_bytes(self) -> int:
        """Of pgoutput's messages, from the start marker on."""
        return sent_bytes(self, [self.start, self.end])[0]

    def open(self) -> None:
        with self.pair.doing("making a replication slot", 4):
            self.pair.create_slot(self.database, self.database)

    def end_warm_up(self) -> None:
        self.ready = markers.commit(self.source)
        self.start = markers.commit(self.source, holds=True)

    def seal(self, start: Start) -> None:
        self.end = markers.commit(self.source, holds=True)
        self.last = int(self.source.value("SELECT pg_current_wal_flush_lsn() - '0/0'"))
        self.expect(start)

    def expect(self, start: Start) -> None:
        with self.pair.doing("reading the publisher's rows"), validity.on_users_tables("compared"):
            self.wanted = start.ending(self.source, self.publications)

    def rows_of_the_warm_up(self) -> int:
        """It may differ from the transactions that are timed."""
        origin = self.pair.subscription.get("origin")
        options = ["proto_version", "1", *(["origin", origin] if origin else [])]
        values = [self.database, self.ready, list(self.publications), options]
        return int(self.at_the_slot.value(_ROWS_SENT, values))

    def drop_slot(self) -> None:
        self.pair.sender.admin.execute(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
            "WHERE slot_name = %s",
            [self.database],
        )

    def drop(self) -> None:
        self.drop_slot()
        self.pair.sender.wait_until_unused(self.database)
        self.pair.publisher.drop_database(self.database)


def sent_bytes(of: Backlog, edges: Sequence[int], options: Mapping[str, str] = {}) -> list[int]:
    """What pgoutput sends between each LSN and the next. `options` are the subscription's."""
    chosen = {**of.pair.subscription, **options}
    words = ["proto_version", "1"]
    for name in chosen.keys() & {"binary", "origin"}:
        words += [name, chosen[name]]
    values = [list(edges), of.database, edges[-1], list(of.publications), words]
    found = dict(of.at_the_slot.execute(_BYTES_SENT, values))
    return [found.get(number, 0) for number in range(1, len(edges))]


def warm_up_size(transactions: int, workers: int) -> int:
    """Enough to start `workers`."""
    return max(workers, min(transactions // 20, 8 * workers))


def rows_needed_for(transactions: int, workers: int, clients: int) -> int:
    """How many transactions the starting rows must last for."""
    return rounded(warm_up_size(transactions, workers), clients) + rounded(transactions, clients)


def record(
    template: Template,
    transactions: int,
    workers: int,
    clients: int,
    seed: int,
    seconds: float = math.inf,
    pipelined: bool = False,
) -> Backlog:
    """Commit about `transactions`, or as many as take about `seconds`."""
    pair, recipe = template.pair, template.recipe
    database = template.copy_on_publisher("backlog")
    origin = recipe.transactions_source
    backlog = Backlog(pair, database, template.name, template.publications, origin)
    backlog.parts = template.parts
    committer = Committer(pair, database, recipe, clients, seed)
    backlog.open()
    warm_up(template, backlog.source, committer, warm_up_size(transactions, workers))
    backlog.end_warm_up()
    if pair.standby:
        pair.wait_for_the_standby()
        standby.pause(pair.standby)
    warm, committer.failed = committer.tried, 0
    if seconds < math.inf and transactions > clients and not recipe.needs.predictable:
        committer.commit(clients)
        each = max(1 / committer.rate - _COLD_SECONDS / clients, 1 / committer.rate / 6, 1e-6)
        transactions = int(min(transactions, seconds / each)) - clients
    if transactions > 0:
        committer.commit(transactions, pipelined)
    backlog.warm_up = warm
    backlog.size, backlog.failed = committer.tried - warm, committer.failed
    backlog.commit_rate = committer.rate
    pair.publisher.refuse_leftovers(database, origin)
    backlog.seal(template.start)
    if pair.standby:
        backlog.replay_seconds = standby.timed_replay(pair.standby, pair.publisher)
    return backlog
