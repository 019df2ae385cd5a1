"""The interface of a workload, for ours and the user's alike."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence


class Workload(ABC):
    """A schema, its starting rows, and the pgbench scripts that make the backlog."""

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

    @abstractmethod
    def scripts(self) -> Mapping[str, str]:
        """pgbench scripts by name, one transaction each, picked with equal weight."""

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

    def _source(self, part: str) -> str:
        """How an error names `part`, which is a method above or the name of a script."""
        return f"workload {self.name}: {part}"

    def __str__(self) -> str:
        return self.name
