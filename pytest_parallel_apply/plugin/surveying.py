"""The run's one survey, and which timed tests it spares."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import pytest

from ..measurements.base import Setup
from ..record import Record, Sample
from ..replication.pool import Pool
from ..report import commands
from ..session import blame
from ..session.consulting import consult
from ..session.context import Context
from ..session.reach import Follower
from ..session.survey import Survey
from ..settings.parsing import THRESHOLDS
from ..survey.facts import FACTS
from ..workloads import catalog
from ..workloads.base import Workload
from .collection import BuiltInModule
from .plan import Plan

_PLACES = 4  # as in the test that follows the survey up


def _parameters(item: pytest.Item, module: str) -> dict[str, object]:
    """Those of a built-in test of `module`."""
    ours = isinstance(item.parent, BuiltInModule) and item.path.stem == f"test_{module}"
    return getattr(item, "callspec").params if ours else {}  # noqa: B009


class Surveying:
    def __init__(self, plan: Plan, say: Callable[[str], None]) -> None:
        self._plan, self._say = plan, say
        self.folders: list[Path] = []  # of the servers that were its own
        self._changes = {label: each for label, each in plan.changes.items() if each.targets}
        self._follower = Follower(self._changes, self._new_pool)
        self._items: list[pytest.Item] = []
        self._shared: Survey | None = None
        self._failure: Exception | None = None
        self._cleared: set[str] = set()
        self._composed: list[Workload] = []  # that are to be timed

    def _new_pool(self) -> Pool:
        plan = self._plan
        pool = Pool(replace(plan.settings, delay=None), plan.builds, plan.place, self._say)
        self.folders.append(pool.workspace.root)
        return pool

    def collected(self, items: list[pytest.Item]) -> None:
        self._items = items

    def _measured(
        self,
        context: Context,
        setup: Setup,
        workloads: list[Workload],
        stands_for: Mapping[str, str],
    ) -> Survey:
        pool = self._new_pool()
        try:
            survey = Survey(pool, setup.builds, workloads, stands_for, self._changes)
            with context.time_budget.uncharged():
                survey.measure(context.time_budget)
        finally:
            pool.close()
        return survey

    def _of_the_suite(self, context: Context) -> Survey:
        """It is taken once. What stopped it is raised again for each of its tests."""
        if self._failure:
            raise self._failure
        if not self._shared:
            workloads = [_parameters(item, "survey").get("workload") for item in self._items]
            planned = [each for each in workloads if isinstance(each, Workload)]
            try:
                self._shared = self._measured(
                    context, context.setup(), planned, self._plan.stands_for
                )
            except Exception as error:
                self._failure = error
                raise
            self._cleared, pointed, self._composed = self._shared.pointed_at()
            self._worst_first(pointed, context.test)
        return self._shared

    def _worst_first(self, pointed: list[str], present: str) -> None:
        """xdist knows tests by their places, and so has the last word on their order."""

        def rank(item: pytest.Item) -> int:
            name = self._stand_in(item)
            return pointed.index(name) if name in pointed else len(pointed)

        if self._items and not hasattr(self._items[0].config, "workerinput"):
            done = [item.nodeid for item in self._items].index(present)
            places = [n for n, item in enumerate(self._items) if n > done and self._stand_in(item)]
            ranked = sorted((self._items[place] for place in places), key=rank)
            for place, item in zip(places, ranked, strict=True):
                self._items[place] = item

    def has_measured(self, item: pytest.Item) -> bool:
        """Whether this test only has to tell what is already known."""
        return bool(self._shared and _parameters(item, "survey"))

    def consult(self, context: Context, workload: Workload, setup: Setup) -> list[Sample]:
        if context.built_in:
            survey = self._of_the_suite(context)
        else:
            survey = self._measured(context, setup, [workload], {})
        try:
            planned = survey.ledger.planned
            name = planned[0] if len(planned) == 1 else workload.name
            generated = context.built_in and not self._plan.settings.workloads
            return consult(context, survey, name, setup.variant, generated)
        except blame.Unsupported as reason:
            pytest.skip(str(reason))

    def pointed_at(self, context: Context, place: int) -> Workload:
        """For the test that has this place among those that follow the survey up."""
        if hasattr(self._items[0].config, "workerinput") and not self._failure:
            self._of_the_suite(context)
        if place > len(self._composed):
            pytest.skip("the survey points at no further composed workload")
        workload = self._composed[place - 1]
        if place == _PLACES and (left := [each.name for each in self._composed[place:]]):
            note = f"the survey also points at {', '.join(left)}, which only --pa-workloads times"
            context.parts.append(lambda: Record(notes=[note]))
        named = f"--pa-workloads={workload.name}"
        context.rerun = commands.narrowed(context.rerun, named, "--pa-workers=0")
        return workload

    def follow(self, context: Context) -> None:
        """See which of the changed code a test has timed, unless the survey has."""
        if context.built_in and self._plan.selection.survey_spares:
            return
        planned = self._shared.ledger.planned if self._shared else []
        for trial in context.trials:
            surveyed = trial.name in planned and not trial.workers
            if not surveyed and any(s.workload == trial.name for s in context.findings().samples):
                self._follower.follow(context, trial)

    def _stand_in(self, item: pytest.Item) -> str | None:
        """The surveyed workload that may spare this drain, which nobody asked for by name."""
        given, settings = _parameters(item, "drain"), self._plan.settings
        workload, workers = given.get("workload"), given.get("workers")
        if not isinstance(workload, Workload) or not self._plan.selection.survey_spares:
            return None
        if settings.delay is not None:  # which the survey runs without
            return None
        cell, counted = f"{workload.name}-w{workers}", {m.name for m in FACTS.metrics}
        for option in THRESHOLDS:
            for threshold in getattr(settings, option):
                general = threshold.pattern == "*" and option in ("tolerance", "min_speedup")
                general |= threshold.pattern == "*" and threshold.metric in counted
                if threshold.matches(cell) and not general:
                    return None
        in_catalog = type(workload) in (*catalog.CATALOG_KINDS, *catalog.WAITING_KINDS)
        # What any number of workers costs, though none starts, shows most in this one.
        if (workload.name, workers) == (settings.profile.workloads[0], max(settings.drain_workers)):
            return None
        return catalog.for_the_survey(workload).name if in_catalog or workers else None

    def spares(self, item: pytest.Item, context: Context) -> bool:
        """Whether the counts of this cell's workload cleared it."""
        name = self._stand_in(item)
        if name and hasattr(item.config, "workerinput") and not self._failure:
            self._of_the_suite(context)
        return name in self._cleared
