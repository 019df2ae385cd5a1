"""Committing a stream's transactions, in steps that markers divide."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..replication import markers
from ..replication.backlog import Backlog
from ..replication.committer import Committer
from ..replication.template import Template
from ..replication.warming import warm_up
from .stream import Member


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
    steps: list[Step] = field(default_factory=list)  # each member's begin with its warm-up
    commit_rates: dict[str, float] = field(default_factory=dict)

    def of(self, member: Member) -> list[int]:
        """The numbers of its steps."""
        return [number for number, step in enumerate(self.steps) if step.member is member]


def record(
    template: Template,
    members: Sequence[Member],
    sizes: Callable[[Member, Committer], Sequence[int]],
    seed: int,
    at_work: Callable[[Member | None], None],
    purging: bool,
) -> Recording:
    """One client commits, so that every build gets the very same transactions.

    `sizes` gives a member's steps, and is asked again after each for the rest. With `purging`, a
    list of the running transactions follows each step, as in real life one does every 15 s. Until
    then a walsender keeps every transaction that changed the catalog, which would look like a leak.
    """
    pair, database = template.pair, template.copy_on_publisher("survey")
    backlog = Backlog(pair, database, template.name, template.publications, "the survey")
    recording, numbers = Recording(backlog), itertools.count()
    log_running = "SELECT pg_log_standby_snapshot()" if pair.build.major > 15 else "CHECKPOINT"
    backlog.open()
    backlog.start = markers.commit_numbered(backlog.source, next(numbers))  # before any step
    for member in members:
        at_work(member)
        clients = 1 if member.recipe.needs.exact_rows else member.recipe.chosen_clients or 1
        committer = Committer(pair, database, member.recipe, clients, seed, member.settings)
        done = 0
        while done < len(planned := sizes(member, committer)):
            start, before = markers.commit_numbered(backlog.source, next(numbers)), committer.tried
            if done or member.schema:
                committer.commit(planned[done])
            else:
                warm_up(template, backlog.source, committer, planned[done])
            end, done = markers.commit(backlog.source), done + 1
            if purging:
                backlog.source.execute(log_running)
            recording.steps.append(Step(member, committer.tried - before, start, end))
        recording.commit_rates[member.name] = committer.rate
        pair.publisher.refuse_leftovers(database, member.recipe.transactions_source)
    at_work(None)
    backlog.end = markers.commit_numbered(backlog.source, next(numbers))
    return recording
