"""Committing a stream's transactions, in steps that markers divide."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..errors import Error
from ..postgres import wal
from ..replication import markers
from ..replication.backlog import Backlog
from ..replication.committer import Committer
from ..replication.template import Template
from ..replication.warming import warm_up
from .stream import Member

_INTO_THE_NEXT_PAGE = """
    SELECT pg_logical_emit_message(false, 'padding',
        repeat(' ', (512 + page - mod(pg_current_wal_insert_lsn() - '0/0', page))::int))
    FROM CAST(current_setting('wal_block_size') AS int) page"""
_Span = tuple[int, int, int]  # the transactions, the start and the end of a step


@dataclass(frozen=True)
class Step:
    """The WAL is: a marker that holds, the transactions, and a marker that does not."""

    member: Member
    transactions: int
    start: int
    end: int


@dataclass
class Recording:
    backlog: Backlog
    past_the_first_marker: int = 0
    steps: list[Step] = field(default_factory=list)  # each member's begin with its warm-up
    commit_rates: dict[str, float] = field(default_factory=dict)

    def of(self, member: Member) -> list[int]:
        """The numbers of its steps."""
        return [number for number, step in enumerate(self.steps) if step.member is member]

    def measured_span(self, member: Member) -> tuple[int, int]:
        """The LSNs between which its steps lie, but for the warm-up."""
        _, *own = self.of(member)
        return self.steps[own[0]].start, self.steps[own[-1]].end


def record(
    template: Template,
    members: Sequence[Member],
    sizes: Callable[[Member, float], Sequence[int]],
    seed: int,
    purging: bool,
) -> Recording:
    """One client commits, so that every build gets the very same transactions.

    `sizes` gives a member's steps from its rate of commits, which is known after the warm-up. With
    `purging`, a list of the running transactions follows each step, as in real life one does every
    15 s. Until then a walsender keeps every transaction that changed the catalog, which would look
    like a leak. Without it, the steps are for counting, and each member gets a fresh start.
    """
    pair, database = template.pair, template.copy_on_publisher("survey")
    backlog = Backlog(pair, database, template.name, template.publications, "the survey")
    recording, steps = Recording(backlog), markers.Steps(backlog.source)
    if purging:
        steps.after_each = _purge(backlog)
    backlog.open()
    backlog.start = steps.begin()  # before any step
    recording.past_the_first_marker = wal.position(pair.publisher)
    if not purging:
        _start_afresh(backlog)
    for member in members:
        recipe = member.recipe
        with at_work(member):
            clients = 1 if recipe.needs.exact_rows else recipe.chosen_clients or 1
            committer = Committer(pair, database, recipe, clients, seed, member.settings)
            if member.schema and recipe.scripts:
                start = steps.begin()
                if not purging:
                    _start_afresh(backlog)
                found = _in_one_run(committer, steps, start, sizes(member, math.inf))
            else:
                found = list(_one_by_one(template, backlog, committer, steps, member, sizes))
            pair.publisher.refuse_leftovers(database, recipe.transactions_source)
        recording.steps += [Step(member, *each) for each in found]
        recording.commit_rates[member.name] = committer.rate
    backlog.end = steps.begin()
    return recording


def _purge(backlog: Backlog) -> str:
    return "SELECT pg_log_standby_snapshot()" if backlog.pair.build.major > 15 else "CHECKPOINT"


def _start_afresh(backlog: Backlog) -> None:
    """Make the counts of the next steps independent of the WAL before them.

    A purge empties the walsender's snapshots, which the server's own would do by the clock. A
    message then fills the page, since a record that spans two pages costs more to read.
    """
    backlog.source.execute(_purge(backlog))
    backlog.source.execute(_INTO_THE_NEXT_PAGE)


def _in_one_run(
    committer: Committer, steps: markers.Steps, start: int, sizes: Sequence[int]
) -> list[_Span]:
    """For a built-in workload. Starting pgbench takes longer than most of its steps."""
    committer.commit_with(sum(sizes), steps.in_pgbench(sizes))
    edges = [start, *steps.positions()]
    return list(zip(sizes, edges[::2], edges[1::2], strict=True))


def _one_by_one(
    template: Template,
    backlog: Backlog,
    committer: Committer,
    steps: markers.Steps,
    member: Member,
    sizes: Callable[[Member, float], Sequence[int]],
) -> Iterator[_Span]:
    done = 0
    while done < len(planned := sizes(member, committer.rate)):
        start, before = steps.begin(), committer.tried
        if done or member.schema:
            committer.commit(planned[done])
        else:
            warm_up(template, backlog.source, committer, planned[done])
        yield committer.tried - before, start, steps.end()
        done += 1


@contextmanager
def at_work(member: Member) -> Iterator[None]:
    """An error inside is put down to this workload."""
    try:
        yield
    except Error as error:
        error.workload = error.workload or member.name
        raise
