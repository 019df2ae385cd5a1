"""What the built-in workloads have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ...settings.model import Profile
from ...settings.parsing import bounded
from ..base import Needs, Workload

# With so little memory the publisher must spill a large transaction, since it may not stream it.
SPILL: Mapping[str, object] = {
    "publisher_settings": {"logical_decoding_work_mem": "64kB"},
    "subscription": {"streaming": "off"},
}
# Sets :first to a number that rises by one with each transaction, from 0.
NEXT = "\\set first :pa_first + :client_id\n\\set pa_first :pa_first + :pa_clients\n"
# In place of now(), whose text takes fewer instructions to read whenever it ends in a zero.
A_MOMENT = "'2026-01-15 12:34:56.789012+00'"
_DATABASE_NAMES = ("chosen", "by_root", "bystander")


class BuiltIn(Workload):
    """A kind of workload whose name is its stem and a size, which is its first argument."""

    _stem: ClassVar[str] = ""
    _size_name: ClassVar[str] = "N"
    _usual_size: ClassVar[int]
    _survey_size: ClassVar[int | None] = None  # if the usual one is too heavy to count
    _plain_name: ClassVar[str] = ""  # its name without a size, if it has one
    _feature: ClassVar[str]  # what it exercises

    @classmethod
    def _of_size(cls, size: int | None) -> Workload:
        make: Any = cls
        made: Workload = make(size)
        return made

    def pgbench_options(self) -> Sequence[str]:
        return ("--protocol=prepared",)

    def _pa_needs(self, profile: Profile) -> Needs:
        """A subclass may override anything, so promises hold only for the class that has a stem."""
        promises = ("exact_rows", "light_warm_up", "plain_sql", "listed", "optional")
        kept: dict[str, Any] = dict.fromkeys(promises, "_stem" in vars(type(self)))
        return Needs(**kept, database_names=_DATABASE_NAMES if kept["listed"] else None)


@dataclass(frozen=True)
class Shape(BuiltIn):
    """A workload of the catalog. Its docstring describes it, with N for its size.

    One client makes the backlog, so that every build gets the very same transactions.
    """

    size: int
    _largest_size: ClassVar[int] = 1_000_000
    _oldest_version: ClassVar[int] = 15
    _work_per_size: ClassVar[float] = 0  # in rows, where a transaction is heavier than its rows
    _options: ClassVar[Mapping[str, object]] = {}

    def __post_init__(self) -> None:
        bounded(self.size, 1, self._largest_size, "the size")

    @property
    def name(self) -> str:
        return f"{self._stem}{self.size}"

    @property
    def description(self) -> str:
        return f"{super().description} ".replace(" N ", f" {self.size:,} ").strip()

    @property
    def rows_per_transaction(self) -> int:
        return self.size

    def workload_options(self) -> Mapping[str, object]:
        return {"clients": 1, **self._options}

    def _pa_needs(self, profile: Profile) -> Needs:
        return replace(
            super()._pa_needs(profile),
            oldest_version=self._oldest_version,
            parameters={"N": self.size},
            work=max(self.rows_per_transaction, round(self._work_per_size * self.size)),
            drain_share=1 / 3,
            recording_limit=5,
        )

    @property
    def _lighter(self) -> str:
        """Sets :n to the size, or to less in the warm-up, which every drain applies again."""
        return f"\\set n CASE WHEN :pa_warm_up THEN {min(self.size, 20)} ELSE {self.size} END\n"
