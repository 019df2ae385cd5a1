"""How much timing each cell of a comparison gets, where the user has not named it."""

from dataclasses import replace
from functools import cached_property

from ..judging.timing_needs import Depth, Need, SurveyResult
from ..record import Cause
from ..settings.parsing import THRESHOLDS
from ..survey.facts import FACTS, ONLY_POINT
from ..survey.table_sync import TableSync
from ..workloads import catalog
from ..workloads.base import Workload
from . import abilities
from .engine import Engine
from .survey import Survey

_UNNAMED = Need(may_stop_early=True)


class Chooser:
    """Nothing is left out on ground that is unsure: without counts, every serial cell is timed."""

    def __init__(self, engine: Engine, survey: Survey) -> None:
        self._engine, self._survey = engine, survey
        self._settings = engine.pool.settings
        self._most_workers = max(self._settings.drain_workers)
        self._patch_is_parallel = engine.follower.patch_is_parallel

    @cached_property
    def _result(self) -> SurveyResult:
        self._engine.reach_the_verdict()
        return self._survey.result()

    def comes_first(self, workload: Workload, workers: int) -> bool:
        """A patch to parallel apply shows in these two within seconds, before any survey."""
        telling = workload.name in (self._settings.profile.workloads[0], "waiting1")
        return self._patch_is_parallel and telling and workers == self._most_workers

    def rank(self, workload: Workload) -> int:
        """The workloads that the survey points at are timed first, the worst of them foremost."""
        name, pointed = catalog.for_the_survey(workload).name, self._result.pointed
        return pointed.index(name) if name in pointed else len(pointed)

    def of_a_drain(self, workload: Workload, workers: int) -> Need:
        in_profile = workload.name in self._settings.profile.workloads
        if self._is_asked_for(f"{workload.name}-w{workers}", in_profile):
            return Need()
        # The first workload is always timed: it shows what any patch costs small transactions.
        always = workload.name == self._settings.profile.workloads[0]
        if (always and not workers) or self.comes_first(workload, workers):
            return _UNNAMED
        if always and workers == self._most_workers:  # and the cost of merely enabling workers
            return _UNNAMED if self._all_in_parallel else replace(_UNNAMED, depth=Depth.LOOK)
        name = catalog.for_the_survey(workload).name
        is_main = in_profile and type(workload) not in catalog.WAITING_KINDS
        serial = self._result.of_a_workload(name, is_main)
        if workers:
            return self._with_workers(name, workers, serial, in_profile)
        if serial.depth == Depth.NONE and in_profile and self._all_in_parallel:
            return replace(_UNNAMED, depth=Depth.LOOK)  # the sweep shows it beside the others
        return serial

    def guess(self, workload: Workload, workers: int) -> Depth:
        """What `of_a_drain` is likely to say. This runs nothing, so it serves an estimate."""
        if "_result" in vars(self) and "_all_in_parallel" in vars(self):
            return self.of_a_drain(workload, workers).depth
        in_profile = workload.name in self._settings.profile.workloads
        if self._is_asked_for(f"{workload.name}-w{workers}", in_profile):
            return Depth.FULL
        if not workers and self._survey.observations.cannot_count:
            return Depth.FULL
        if workers and ("all" in self._engine.pool.abilities.values() or "stream" in workload.name):
            return Depth.FULL if workers == self._most_workers else Depth.LOOK
        return Depth.LOOK if in_profile and workers in (0, self._most_workers) else Depth.NONE

    def _with_workers(self, name: str, workers: int, serial: Need, in_profile: bool) -> Need:
        """Counts say nothing of workers, so the cell with the most is timed wherever any start."""
        settings, most = self._settings, workers == self._most_workers
        if settings.require_parallel or settings.force_streaming:
            return _UNNAMED
        can_stream = any(build.has_parallel_apply for build in self._engine.pool.builds)
        if self._all_in_parallel or (can_stream and name in self._result.streamed):
            # Where only streamed transactions meet the workers, one workload stands for both.
            telling = self._all_in_parallel or self._patch_is_parallel or "waiting" not in name
            fully = (most and telling) or serial.depth == Depth.FULL
            return _UNNAMED if fully else replace(_UNNAMED, depth=Depth.LOOK)
        # A patch may start workers for some transactions, though not for those of the probe.
        if not in_profile or (most and self._patch_is_parallel and serial.depth != Depth.NONE):
            return replace(_UNNAMED, depth=Depth.LOOK)
        return Need(Depth.NONE, Cause.CANNOT_PARALLEL)

    def of_a_sync(self, cell: str) -> Need:
        if self._is_asked_for(cell, in_profile=True):
            return Need()
        need = self._result.of_a_workload(TableSync.name, is_main=True)
        if any(
            self._survey.only_in(TableSync.name, label) for label in self._engine.follower.changes
        ):
            return replace(_UNNAMED, suspected=True)
        return need

    def _is_asked_for(self, cell: str, in_profile: bool) -> bool:
        """By a threshold, by a profile that is chosen for its grid, or by what counts lack."""
        settings = self._settings
        counted = {metric.name for metric in FACTS.metrics}.difference(ONLY_POINT)
        if settings.delay is not None or (in_profile and settings.profile.name != "quick"):
            return True
        for option in THRESHOLDS:
            for threshold in getattr(settings, option):
                by_counts = option in ("tolerance", "min_speedup") and not in_profile
                by_counts |= threshold.metric in counted
                if threshold.matches(cell) and not (threshold.pattern == "*" and by_counts):
                    return True
        return False

    @cached_property
    def _all_in_parallel(self) -> bool:
        earlier = self._engine.earlier.samples
        if any(s.workers_started and s.workload.startswith("hot") for s in earlier):
            return True
        with self._engine.turn(alone=False):
            return abilities.applies_all_in_parallel(self._engine.pool)


def of_a_copy(engine: Engine, workload: Workload, workers: int) -> Need:
    """A table is copied by one worker, so more workers than tables would show the same again.

    A lone build still gets that cell, since it has nothing else to be compared with.
    """
    settings, cell = engine.pool.settings, f"{workload.name}-w{workers}"
    thresholds = (each for option in THRESHOLDS for each in getattr(settings, option))
    named = settings.sync_workers or any(t.pattern != "*" and t.matches(cell) for t in thresholds)
    copies = (
        s for s in engine.earlier.samples if (s.family, s.workload) == ("copy", workload.name)
    )
    had_enough = any(s.transactions <= s.workers < workers for s in copies)  # those are its tables
    if settings.comparing and had_enough and not named:
        return Need(Depth.NONE, Cause.FEW_TABLES)
    return Need()
