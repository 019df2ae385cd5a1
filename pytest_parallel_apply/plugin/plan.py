"""Everything that can be checked before a server starts: builds, grid, thresholds and room."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import pytest

from .. import parsing
from ..errors import UsageError
from ..measure import needs
from ..postgres import build, workspace
from ..postgres.runner import Runner
from ..record import unique
from ..settings import MAX_CELLS, Settings
from ..workloads import names
from ..workloads.base import Workload
from ..workloads.names import SyncLoad
from . import reading
from .selection import Selection, select


@dataclass(frozen=True)
class Plan:
    settings: Settings
    selection: Selection
    builds: list[build.Build]
    workloads: list[Workload]
    syncs: list[SyncLoad]
    place: Path
    doubtful: list[parsing.Threshold]  # patterns that only a workload unknown to us could match


def make(config: pytest.Config) -> Plan:
    settings = reading.read(config)
    selection = select(config, settings)
    workloads, syncs = _workloads(settings), _syncs(settings)
    doubtful = _check_patterns(config, settings, workloads, selection)
    runner = Runner.create(settings.user, settings.cpus)
    builds = build.resolve(settings, runner)
    # The project's own tests may use any workload, so the profile's stand in for them.
    drains = selection.own_tests or {"drain", "calibrate"} & set(selection.modules)
    wanted = needs.estimate(
        settings,
        workloads if drains else [],
        syncs if "tablesync" in selection.modules else [],
        labs=config.getoption("numprocesses", None) or 1,
    )
    place = workspace.choose_place(settings.work_dir, wanted, runner, settings.durable)
    return Plan(settings, selection, builds, workloads, syncs, place, doubtful)


def _check_patterns(
    config: pytest.Config, settings: Settings, workloads: list[Workload], selection: Selection
) -> list[parsing.Threshold]:
    """Refuse patterns that no cell could match. Returns those of which we cannot tell."""
    typed = [t for key in ("pa_min_speedup", "pa_tolerance") for t in config.getoption(key) or []]
    configured = [item for line in config.getini("pa_workloads") for item in str(line).split(",")]
    known = [w.name for w in workloads] + [Path(item.strip()).name for item in configured]
    doubtful = []
    for threshold in (*settings.min_speedup, *settings.tolerance):
        # An ini file is shared with runs that have other workloads; a command line is not.
        shared = not any(text.strip().startswith(threshold.pattern) for text in typed)
        try:
            if not names.check_pattern(threshold, known, shared):
                doubtful.append(threshold)
        except UsageError:
            if not selection.own_tests:  # theirs can have any name
                raise
            doubtful.append(threshold)
    return doubtful


def _workloads(settings: Settings) -> list[Workload]:
    default = ("hot10",) if settings.calibrate else settings.profile.workloads
    chosen = settings.workloads or default
    _limit(len(chosen) * len(settings.drain_workers))
    workloads = unique(map(names.parse, chosen))
    titles = [workload.name for workload in workloads]
    for title in titles:
        if titles.count(title) > 1:
            raise UsageError(f"two workloads have the name {title!r}: rename a folder")
    return workloads


def _syncs(settings: Settings) -> list[SyncLoad]:
    axes = (
        settings.sync_busy or settings.profile.sync_busy,
        settings.sync_tables or (SyncLoad.tables,),
        settings.sync_rows or (SyncLoad.rows,),
    )
    _limit(math.prod(map(len, axes)) * len(settings.sync_worker_counts))
    return [SyncLoad(*point) for point in itertools.product(*axes)]


def _limit(cells: int) -> None:
    if cells > MAX_CELLS:
        raise UsageError(f"the grid has {cells:,} cells; the limit is {MAX_CELLS:,}")
