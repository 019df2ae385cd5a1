"""pytest-xdist's scheduler for a run with a survey or with events."""

from functools import cached_property
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from .plan import Plan


class ByShard(LoadScopeScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, plan: Plan) -> None:
        super().__init__(config, log)
        self._plan = plan

    @cached_property
    def _owners(self) -> dict[str, int]:
        return self._plan.division(self.collection, self.numnodes)

    def _split_scope(self, nodeid: str) -> str:
        return str(self._owners[nodeid])
