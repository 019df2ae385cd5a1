"""The fixtures. They import the engine only when a build was given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ..engine.context import Context
    from ..engine.live import Live
    from ..engine.manual import ManualPair
    from ..engine.result import Result
    from ..measurements.own import MeasuredPair
    from ..record import OracleRun, Sample
    from ..workloads.base import Workload

NAMES = (
    "pa_drain",
    "pa_tablesync",
    "pa_live",
    "pa_oracle",
    "pa_pair",
    "pa_survey",
    "pa_copy",
    "pa_measure",
    "pa_event",
    "pa_decode",
)
EXECUTOR = "parallel-apply-executor"


@pytest.fixture
def _pa_context(request: pytest.FixtureRequest) -> Iterator[Context]:
    executor = request.config.pluginmanager.get_plugin(EXECUTOR)
    if executor is None:
        pytest.skip("needs a PostgreSQL build: give --pa-bin")
    with executor.context(request) as context:
        yield context


@pytest.fixture
def _pa_schedule(request: pytest.FixtureRequest, _pa_context: Context) -> Any:
    executor: Any = request.config.pluginmanager.get_plugin(EXECUTOR)
    return executor.schedule


@pytest.fixture
def pa_event(_pa_schedule: Any, _pa_context: Context) -> Callable[[str], None]:
    """`pa_event(name)`: runs one of the built-in events, and fails on a finding."""
    return partial(_pa_schedule.ask_of_an_event, _pa_context)


@pytest.fixture
def pa_drain(_pa_context: Context) -> Callable[..., Result]:
    """`pa_drain(workload, workers=4, settings={}, subscription={})`: a cell to assert on."""
    from ..engine.result import Result
    from ..measurements.drain import DrainTrial
    from ..workloads import catalog

    def drain(
        workload: Workload | str,
        workers: int = 4,
        *,
        subscriptions: int | None = None,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
    ) -> Result:
        setup = _pa_context.setup(settings, subscription, subscriptions=subscriptions)
        return Result(_pa_context, DrainTrial(setup, catalog.resolve(workload), workers))

    return drain


@pytest.fixture
def pa_survey(_pa_schedule: Any, _pa_context: Context) -> Callable[..., list[Sample]]:
    """`pa_survey(workload, settings={}, subscription={})`: counts it, and fails on a finding."""
    from ..workloads import catalog

    def survey(
        workload: Workload | str,
        *,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
    ) -> list[Sample]:
        setup = _pa_context.setup(settings, subscription)
        return list(_pa_schedule.ask(_pa_context, catalog.resolve(workload), setup))

    return survey


@pytest.fixture
def pa_tablesync(_pa_context: Context) -> Callable[..., Result]:
    """`pa_tablesync(busy=1000, workers=4, tables=100, rows=0)`: a table sync to assert on."""
    from ..engine.result import Result
    from ..measurements.tablesync import SyncTrial
    from ..workloads.sync import SyncLoad

    def tablesync(
        *,
        busy: int = 1000,
        workers: int = 4,
        tables: int = 100,
        rows: int = 0,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
    ) -> Result:
        setup = _pa_context.setup(settings, subscription)
        return Result(_pa_context, SyncTrial(setup, SyncLoad(busy, tables, rows), workers))

    return tablesync


@pytest.fixture
def pa_copy(_pa_context: Context) -> Callable[..., Result]:
    """`pa_copy(workload, workers=2)`: the initial copy of its starting rows, to assert on."""
    from ..engine.result import Result
    from ..measurements.copy import CopyTrial
    from ..workloads import catalog

    def copy(
        workload: Workload | str,
        workers: int = 2,
        *,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
    ) -> Result:
        setup = _pa_context.setup(settings, subscription)
        return Result(_pa_context, CopyTrial(setup, catalog.resolve(workload), workers))

    return copy


@pytest.fixture
def pa_decode(_pa_context: Context) -> Callable[..., Result]:
    """`pa_decode(workload, plugin="pgoutput", readers=1)`: decoding alone, to assert on."""
    from ..engine.result import Result
    from ..measurements.decode import DecodeTrial
    from ..settings import parsing
    from ..workloads import catalog
    from ..workloads.options import as_text

    def decode(
        workload: Workload | str,
        plugin: str | None = None,
        readers: int = 1,
        *,
        options: Mapping[str, object] | None = None,
        by_sql: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> Result:
        usual = _pa_context.pool.settings.decode or parsing.Plugin("pgoutput")
        chosen = parsing.plugin(plugin) if plugin else usual
        chosen = parsing.Plugin(chosen.name, (*chosen.options, *as_text(options or {}).items()))
        setup = _pa_context.setup(settings)
        return Result(
            _pa_context, DecodeTrial(setup, catalog.resolve(workload), readers, by_sql, chosen)
        )

    return decode


@pytest.fixture
def pa_measure(_pa_context: Context) -> Callable[..., Result]:
    """`pa_measure(function)`: the time of the `with pair.timed():` in it, to assert on."""
    from ..engine.result import Result
    from ..measurements.own import OwnTrial

    def measure(
        function: Callable[[MeasuredPair], object],
        workers: int = 0,
        *,
        name: str = "",
        settings: Mapping[str, object] | None = None,
    ) -> Result:
        return Result(_pa_context, OwnTrial(_pa_context.setup(settings), function, workers, name))

    return measure


@pytest.fixture
def pa_live(_pa_context: Context) -> Live:
    """`pa_live.lag(workload, workers=4)` and `pa_live.sync_commit(...)`: cells under live load."""
    from ..engine.live import Live

    return Live(_pa_context)


@pytest.fixture
def pa_oracle(_pa_context: Context) -> Callable[..., list[OracleRun]]:
    """`pa_oracle(scenario, workers=None, subscriber_sql="")`: raises if any build diverges."""
    from ..engine.oracle import check

    def oracle(
        scenario: str, workers: int | None = None, *, subscriber_sql: str = ""
    ) -> list[OracleRun]:
        return check(_pa_context, scenario, workers, subscriber_sql)

    return oracle


@pytest.fixture
def pa_pair(request: pytest.FixtureRequest, _pa_context: Context) -> Iterator[ManualPair]:
    """A running publisher and subscriber with the drain timer. The test runs once per build."""
    from ..engine.manual import ManualPair

    pair = ManualPair(_pa_context, _pa_context.pool.builds[getattr(request, "param", 0)])
    yield pair
    pair._close()
