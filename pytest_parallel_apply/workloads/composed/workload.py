"""The workload that a set of features makes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ...errors import UsageError
from ...settings.model import Profile
from ..base import Needs
from ..builtin.shape import BuiltIn
from . import naming
from .design import Design
from .feature import EFFECTS, FEATURES

_MOST_RELATIONS, _MOST_ROWS = 10_000, 10_000_000
_MOST_COUNTED = 30_000  # rows in a transaction; Callgrind would take minutes over more
_LARGE_ROWS, _LARGE_WORK, _MOST_SCANNED = 3000, 20_000, 400  # in a large transaction
_LEAST_WORK = 30  # in rows; there are many of these workloads, so each gets short steps


def design_of(parts: naming.Parts) -> Design:
    design = Design()
    for name, size in parts.items():
        EFFECTS[name](design, size)
    return design


def options_of(design: Design) -> dict[str, object]:
    return {
        "clients": 1,
        "publications": [*design.publication_names, *design.side_publications],
        "publisher_settings": design.settings,
        "subscription": design.subscription,
        "check": design.check(),
        "missing_rows": design.loses_changes,
    }


class Designed(BuiltIn):
    """A workload that gives its `parts`."""

    @property
    def parts(self) -> naming.Parts:
        raise NotImplementedError

    @cached_property
    def design(self) -> Design:
        return design_of(self.parts)

    @property
    def rows_per_transaction(self) -> int:
        design = self.design
        return design.rows * design.tables * design.changes * design.repeats

    def schema(self) -> str:
        return self.design.schema()

    def load(self, transactions: int) -> str:
        return self.design.load()

    def subscriber(self) -> str:
        return self.design.for_the_subscriber()

    def scripts(self) -> Mapping[str, str]:
        return {"change": self.design.script()}

    def pgbench_options(self) -> Sequence[str]:
        return ()  # the name of a prepared transaction cannot be a parameter

    def workload_options(self) -> Mapping[str, object]:
        return options_of(self.design)

    def _pa_needs(self, profile: Profile) -> Needs:
        design = self.design
        # A publication of all tables has its way with those of other workloads too.
        everything = []
        if design.scope == "ALL TABLES":
            everything = [design.scope, str(design.via_root), *design.publish_with]
        return replace(
            super()._pa_needs(profile),
            oldest_version=max(FEATURES[name].oldest_version for name in self.parts),
            catalog_columns=[c for name in self.parts for c in FEATURES[name].catalog_columns],
            work=round(self.rows_per_transaction * design.weight) + design.overhead,
            company=(*design.company, *everything),
            disturbs_the_server=design.disturbs_the_server,
            warms_itself=True,
            slow_to_warm=bool(design.crowd),
            drain_share=1 / 3,
            recording_limit=5,
        )


class Composed(Designed):
    """It keeps its name as that was written."""

    _stem = ""  # so that it has the promises of a built-in workload

    def __init__(self, name: str) -> None:
        self._name = "+".join(part.strip() for part in name.lower().split("+"))
        self._parts = naming.parse(name)
        design = self.design
        leaves = max(1, design.publisher.partitions, design.subscriber.partitions)
        if design.tables * leaves > _MOST_RELATIONS:
            raise UsageError(f"{name}: that makes over {_MOST_RELATIONS:,} tables and partitions")
        if self.rows_per_transaction > _MOST_ROWS:
            raise UsageError(f"{name}: that makes over {_MOST_ROWS:,} rows in a transaction")

    @classmethod
    def of(cls, parts: naming.Parts) -> "Composed":
        return cls(naming.spell(parts))

    @property
    def parts(self) -> naming.Parts:
        return self._parts

    @property
    def name(self) -> str:
        return self._name

    @property
    def description(self) -> str:
        return " ".join(FEATURES[name].sentence(size) for name, size in self.parts.items())

    def _pa_needs(self, profile: Profile) -> Needs:
        needs = super()._pa_needs(profile)
        return replace(
            needs,
            parameters={name: size for name, size in self.parts.items() if size},
            work=max(_LEAST_WORK, needs.work or 0),
            countable=self.is_countable,
        )

    @property
    def is_countable(self) -> bool:
        design = self.design
        return self.rows_per_transaction * design.weight + design.overhead <= _MOST_COUNTED

    def with_large_transactions(self) -> "Composed | None":
        """None if its transactions are large already, or one of its other sizes is."""
        parts, design = self.parts, self.design
        if "crowded" in parts or any(size > FEATURES[name].size for name, size in parts.items()):
            return None
        rows = min(_LARGE_ROWS, _LARGE_WORK / design.weight)
        if "identity_full" in parts:  # every build scans the table for each row
            rows = min(rows, _MOST_SCANNED)
        each = int(round(rows / design.tables / design.changes, -1))
        return Composed.of({**naming.without(parts, ["one_row"]), "rows": each})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Composed) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)
