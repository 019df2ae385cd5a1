"""The interface of a workload, for ours and the user's alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..postgres.database import Database
    from ..settings.model import Profile


@dataclass(frozen=True)
class Needs:
    """What a workload needs under a profile, and what it promises. The defaults promise nothing."""

    oldest_version: int = 15
    catalog_columns: Sequence[str] = ()  # a development build may be from before they came
    parameters: Mapping[str, int] = field(default_factory=dict)  # the sizes that its name spells
    transactions: int | None = None  # None: as many as the drain time needs
    drain_share: float = 1.0  # of the profile's drain time
    recording_limit: float = 30.0  # in drain times; a backlog that is slow to make stays shorter
    scaling: float = 0  # its floor is the workers to this power; 0 leaves it the usual one
    work: int | None = None  # of a transaction, in rows, if that is more than it replicates
    table_bytes: int = 0
    large_buffers: bool = False
    home: Path | None = None  # where psql looks for included files
    included: Mapping[str, str] = field(default_factory=dict)  # further files for the reports

    exact_rows: bool = False  # whether rows_per_transaction is exact
    predictable: bool = False  # whether it also tells how heavy a transaction is
    light_warm_up: bool = False
    warms_itself: bool = False  # whether its first transaction meets all its tables
    slow_to_warm: bool = False  # whether those are thousands
    countable: bool = True  # whether the survey is to count its instructions
    plain_sql: bool = False  # whether its SQL runs without psql, and gives both nodes equal rows
    listed: bool = False  # whether `workloads NAME` prints its SQL, so that no report need carry it
    optional: bool = False  # whether a sweep may pass over it where pgbench is needed
    # How its publications' and schemas' names begin, if it can share a database by renaming them.
    database_names: Sequence[str] | None = None
    may_miss: Sequence[str] = ()  # the schemas in which changes may find no row
    company: Sequence[str] = ()  # it shares a database only with those that have the same
    disturbs_the_server: bool = False  # whether even those in other databases would feel it
    pipelined: Sequence[str] = ()  # its scripts without BEGIN and COMMIT, if round trips dominate


@dataclass(frozen=True)
class Portable:
    """What takes the place of a workload's Python when it is written as files."""

    load: str = ""  # for a backlog of `:pa_transactions`
    script: str = ""
    clients: int | None = None
    is_whole: bool = True  # whether the files do all that the workload does


class Workload(ABC):
    """A schema, its starting rows, and the transactions that make the backlog."""

    @property
    def name(self) -> str:
        """The name in ids, threshold patterns and reports."""
        return type(self).__name__.lower()

    @property
    def description(self) -> str:
        """One sentence for the reports."""
        return " ".join(
            (type(self).__doc__ or "A workload of the user's.").split("\n\n")[0].split()
        )

    @property
    def rows_per_transaction(self) -> int:
        """Roughly. It only sizes the first trial backlog."""
        return 10

    @abstractmethod
    def schema(self) -> str:
        """SQL for both nodes. Every table that it creates is published."""

    def scripts(self) -> Mapping[str, str]:
        """pgbench scripts by name, one transaction each. Define this or `commit`."""
        return {}

    def commit(self, publisher: Database, transactions: int) -> None:
        """Commit about `transactions`, in place of pgbench. `publisher.connect()` adds a session.

        It is called several times on one database, first for a short warm-up.
        """
        raise NotImplementedError

    def load(self, transactions: int) -> str:
        """SQL that makes the starting rows, for a backlog of at most `transactions`.

        It runs on the publisher, and the rows are copied to the subscriber.
        """
        return ""

    def subscriber(self) -> str:
        """SQL for the subscriber alone, run after the starting rows are there."""
        return ""

    def publisher_settings(self) -> Mapping[str, str]:
        """Settings for the publisher's sessions and walsender, for this workload alone."""
        return {}

    def pgbench_options(self) -> Sequence[str]:
        return ()

    def workload_options(self) -> Mapping[str, object]:
        """What a folder would say in `workload.toml`."""
        return {}

    # Users' subclasses have attributes of their own, so what follows starts with `_pa_`.

    _pa_has_a_backlog = True  # if not, the survey drives it in some other way

    def _pa_fitted(self, profile: Profile) -> Workload:
        """This workload with the profile's table sizes."""
        return self

    def _pa_needs(self, profile: Profile) -> Needs:
        return Needs()

    def _pa_warm_up(self, publisher: Database, transactions: int) -> None:
        self.commit(publisher, transactions)

    def _pa_portable(self) -> Portable:
        return Portable()

    def _source(self, part: str) -> str:
        """How an error names `part`, which is a method above or the name of a script."""
        return f"workload {self.name}: {part}"

    def __str__(self) -> str:
        return self.name
