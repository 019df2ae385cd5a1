"""Everything that can be checked before a server starts: builds, grid, thresholds and room."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from ..errors import UsageError
from ..measurements import instructions, needs, registry
from ..measurements.base import GridCell
from ..postgres import build, valgrind, workspace
from ..postgres.build import Build, refuse_setting
from ..postgres.runner import Runner
from ..reach import comparing
from ..reach.changes import Changes
from ..record import unique
from ..settings.model import MAX_CELLS, Settings
from ..settings.parsing import THRESHOLDS, Threshold, nearest, thresholds
from ..survey.facts import FACTS as SURVEY
from ..survey.facts import ONLY_POINT
from ..survey.life_cycle import LifeCycle, PartialSerialize
from ..survey.more_readers import FromAStandby, SeveralSubscriptions
from ..survey.table_sync import TableSync
from ..survey.writers import Writers
from ..workloads import catalog, patterns
from ..workloads.base import Workload
from ..workloads.composed import covering
from ..workloads.recipe import Recipe
from . import reading, remote, sharding
from .options import OPTIONS
from .selection import Selection, select

_SURVEY_BYTES = 900 << 20


@dataclass(frozen=True)
class Plan:
    settings: Settings
    selection: Selection
    builds: list[Build]
    grids: dict[str, list[GridCell]]
    place: Path
    typed: list[tuple[str, Threshold]]  # on the command line, each with its option
    doubtful: list[Threshold]  # patterns that only a workload unknown to us could match
    changes: dict[str, Changes]  # by candidate

    def division(self, tests: Sequence[str], count: int) -> dict[str, int]:
        return sharding.division(tests, count, self.settings.profile, self.stands_for)

    @property
    def stands_for(self) -> dict[str, str]:
        """The workloads that are surveyed in place of heavier ones, and those."""
        usual = [] if self.settings.workloads else catalog.select("all", self.settings.profile)
        return {catalog.for_the_survey(each).name: each.name for each in usual}


def _say_at_once(config: pytest.Config, text: str) -> None:
    """For work that comes before pytest has a reporter."""
    if config.getoption("verbose", 0) >= 0:
        print(text, flush=True)


def make(config: pytest.Config) -> Plan:
    settings = remote.received_settings(config) or reading.read(config)
    selection = select(config, settings)
    if settings.shard and config.getoption("numprocesses", None):
        raise UsageError("--pa-shard cannot go with -n, which divides the run in the same way")
    if settings.copy and config.getoption("pa_workers"):
        raise UsageError("--pa-copy sweeps --pa-sync-workers, not --pa-workers")
    workloads = _workloads(settings, with_catalog=bool({"drain", "survey"} & {*selection.modules}))
    grids = {name: kinds[0].grid(settings, workloads) for name, kinds in registry.modules().items()}
    grids["calibrate"] = grids["drain"]
    typed = [
        (name, threshold)
        for name, parse in THRESHOLDS.items()
        for text in config.getoption(f"pa_{name}") or []
        for threshold in thresholds(parse, text)
    ]
    doubtful = _check_patterns(config, settings, list(workloads), selection, typed)
    _check_costs_and_gains(settings, selection, typed)
    _check_live_options(config, settings, selection)
    runner = Runner.create(settings.user, settings.cpus)
    builds = build.resolve(settings, runner)
    for each in builds:
        if settings.decode:
            each.publisher.require_plugin(settings.decode.name, each.label)
        if settings.standby:
            each.require_a_standby()
    grids["survey"] = _surveyed(settings, workloads, selection, builds)
    for workload in workloads:
        only_rows = "copy" in selection.modules and not {"drain", "live", "survey"} & {
            *selection.modules
        }
        if not (
            recipe := Recipe(workload, settings.profile, only_rows or settings.copy)
        ).needs.listed:
            _check_options(recipe, builds)
    if settings.instructions or {c.metric for c in settings.max_cost} & set(instructions.COUNTERS):
        valgrind.find(runner)
    # The project's own tests may use any workload, so the profile's stand in for them.
    modules = [*selection.modules, "drain"] if selection.own_tests else selection.modules
    cells = [cell for module in modules for cell in grids.get(module, [])]
    wanted = needs.estimate(settings, cells, config.getoption("numprocesses", None) or 1)
    place = workspace.choose_place(settings.work_dir, wanted, runner, settings.durable)
    if (changes := remote.received_changes(config)) is None:
        changes = {}
        if not config.getoption("collectonly") and (settings.comparing or settings.patch):
            _say_at_once(config, "parallel-apply: finding the code that differs")
            changes = comparing.of_the_run(settings, builds)
    return Plan(settings, selection, builds, grids, place, typed, doubtful, changes)


def _workloads(settings: Settings, with_catalog: bool) -> dict[Workload, Sequence[int]]:
    """Each with its worker counts."""
    profile, counts = settings.profile, settings.drain_workers
    default = ("hot10", "tpcb") if settings.live else profile.workloads
    default = ("tpcb", "small_tables") if settings.copy else default
    if settings.decode or settings.standby:
        default = ("hot10", "indepK100", "tpcb")
    if settings.subscriptions:  # few of the usual ones have enough tables to divide
        default = (f"update+tables{max(4, *(count for _, count in settings.subscriptions))}",)
    words = settings.workloads or (("hot10",) if settings.calibrate else default)
    _limit(len(words) * len(counts))
    found: dict[Workload, Sequence[int]] = {
        workload: counts for word in words for workload in catalog.select(word, profile)
    }
    if (
        settings.comparing
        and with_catalog
        and not (settings.workloads or settings.has_more_readers)
    ):
        found |= dict.fromkeys(catalog.catalog(), counts if profile.sweeps_catalog else (0,))
    _limit(sum(map(len, found.values())))
    titles = [workload.name for workload in found]
    if len(unique(titles)) < len(titles):
        twice = next(title for title in titles if titles.count(title) > 1)
        raise UsageError(f"two workloads have the name {twice!r}: rename a folder")
    return found


def _surveyed(
    settings: Settings, workloads: Iterable[Workload], selection: Selection, builds: list[Build]
) -> list[GridCell]:
    """Those that were named, as they are. Or else all, at sizes that can be counted."""
    if "survey" in selection.modules and not settings.workloads:
        every = catalog.select("all", settings.profile)
        counted = [TableSync(), Writers()] if settings.comparing else []
        workloads = unique(
            [
                *map(catalog.for_the_survey, every),
                *covering.default_set(lambda *needs: all(build.has(*needs) for build in builds)),
                LifeCycle(),
                PartialSerialize(),
                SeveralSubscriptions(),
                FromAStandby(),
                *counted,
            ]
        )
    return [GridCell(each.name, {"workload": each}, _SURVEY_BYTES) for each in workloads]


def _limit(cells: int) -> None:
    if cells > MAX_CELLS:
        raise UsageError(f"the grid has {cells:,} cells; the limit is {MAX_CELLS:,}")


def _check_options(recipe: Recipe, builds: list[Build]) -> None:
    key = "publisher_settings"
    try:
        for name, value in recipe.publisher_settings.items():
            refuse_setting(name, value)
        for each in builds:
            each.publisher.check_settings(recipe.publisher_settings)
        key = "subscription"
        for each in builds:
            each.with_defaults(recipe.subscription)
    except UsageError as error:
        raise UsageError(f"{recipe.source('options')}: {key}: {error}") from None


def _check_patterns(
    config: pytest.Config,
    settings: Settings,
    workloads: list[Workload],
    selection: Selection,
    typed: list[tuple[str, Threshold]],
) -> list[Threshold]:
    """Refuse patterns that no cell could match. Returns those of which we cannot tell."""
    configured = [item for line in config.getini("pa_workloads") for item in str(line).split(",")]
    known = [w.name for w in workloads] + [Path(item.strip()).name for item in configured]
    doubtful = []
    for name in THRESHOLDS:
        for threshold in getattr(settings, name):
            # An ini file is shared with runs that have other workloads; a command line is not.
            shared = (name, threshold) not in typed
            try:
                if not patterns.check_pattern(threshold, known, shared):
                    doubtful.append(threshold)
            except UsageError:
                # The project's own workloads can have any name.
                if not selection.own_tests or patterns.is_malformed(threshold.pattern):
                    raise
                doubtful.append(threshold)
    return doubtful


def _check_live_options(config: pytest.Config, settings: Settings, selection: Selection) -> None:
    if not (settings.live or selection.own_tests or "live" in selection.modules):
        for option in OPTIONS:
            if option.name.startswith("live_") and config.getoption(option.key):
                raise UsageError(f"{option.flag} is for the tests under live load: add --pa-live")


def _check_costs_and_gains(
    settings: Settings, selection: Selection, typed: list[tuple[str, Threshold]]
) -> None:
    metrics = registry.metrics()
    for metric in SURVEY.metrics:
        if metric.name not in ONLY_POINT:
            metrics.setdefault(metric.name, []).append("survey")
    for cost in settings.max_cost:
        hint = nearest(cost.metric, metrics, cutoff=0.8)
        if cost.metric not in metrics and (hint or not selection.own_tests):
            hint = hint or f"; there are {', '.join(metrics)}"
            raise UsageError(f"--pa-max-cost: there is no metric {cost.metric!r}{hint}")
    for name, threshold in typed:
        if settings.measure_only:
            raise UsageError(f"{threshold.as_option(name)} cannot go with --pa-measure-only")
        asks = name == "max_cost" or (name == "min_gain" and threshold.value)
        if asks and not settings.comparing:
            raise UsageError(f"{threshold.as_option(name)} compares builds: add a second --pa-bin")
        modules = metrics.get(threshold.metric, [])
        if modules and not {*modules} & {*selection.modules} and not selection.own_tests:
            how = f"by pa/test_{modules[0]}.py, which this run leaves out"
            how = {
                "live": "with --pa-live",
                "copy": "with --pa-copy",
                "decode": "with --pa-decode",
                "survey": "with --pa-survey=on",
            }.get(modules[0], how)
            raise UsageError(f"{threshold.metric} is measured only {how}")
