"""A composed workload as a correctness check."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ...settings.model import Profile
from ..base import Needs
from ..scenarios import DRAW, STEP, Scenario
from .design import Design
from .workload import Composed, design_of, options_of


@dataclass(frozen=True)
class ComposedScenario(Scenario):
    """Each of its transactions also makes the transfer that the oracle follows.

    The clients take turns, since a composed workload is not made to be run again after a deadlock.
    """

    @classmethod
    def of(cls, workload: Composed) -> "ComposedScenario":
        return cls(workload.name, workload.description)

    @cached_property
    def _design(self) -> Design:
        design = design_of(Composed(self.title).parts)
        design.last.append(STEP.strip())
        design.side_publications.append("ledger")
        return design

    def schema(self) -> str:
        ledger = "CREATE PUBLICATION ledger FOR TABLE accounts, commits;"
        return super().schema() + self._design.schema() + ledger

    def load(self, transactions: int) -> str:
        return super().load(transactions) + self._design.load()

    def subscriber(self) -> str:
        return self._design.for_the_subscriber() + self.on_subscriber

    def scripts(self) -> Mapping[str, str]:
        turn = f"SELECT pg_advisory_lock(0);\n{self._design.script()}SELECT pg_advisory_unlock(0);"
        return {"step": DRAW + turn}

    def workload_options(self) -> Mapping[str, object]:
        return options_of(self._design)

    def _pa_needs(self, profile: Profile) -> Needs:
        needs = Composed(self.title)._pa_needs(profile)
        return replace(Needs(), oldest_version=needs.oldest_version, warms_itself=True)
