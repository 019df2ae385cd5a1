"""The fixtures. They import the engine only when a build was given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import pytest

from ..errors import UsageError

if TYPE_CHECKING:
    from ..measure.context import Context
    from ..measure.manual import ManualPair
    from ..measure.result import Result
    from ..record import OracleRun
    from ..workloads.base import Workload

NAMES = ("pa_drain", "pa_tablesync", "pa_oracle", "pa_pair")
EXECUTOR = "parallel-apply-executor"


@pytest.fixture
def _pa_context(request: pytest.FixtureRequest) -> Iterator[Context]:
    executor = request.config.pluginmanager.get_plugin(EXECUTOR)
    if executor is None:
        pytest.skip("needs a PostgreSQL build: give --pa-bin")
    with executor.context(request) as context:
        yield context


@pytest.fixture
def pa_drain(_pa_context: Context) -> Callable[..., Result]:
    """`pa_drain(workload, workers=4, settings={}, subscription={})`: a cell to assert on."""
    from ..measure.replays import DrainTrial
    from ..measure.result import Result
    from ..workloads import names
    from ..workloads.base import Workload

    def drain(
        workload: Workload | str,
        workers: int = 4,
        *,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
    ) -> Result:
        if isinstance(workload, str):
            workload = names.parse(workload)
        if not isinstance(workload, Workload):
            raise UsageError(f"pa_drain takes a Workload or its name, not {workload!r}")
        builds = _pa_context.builds(settings, subscription)
        return Result(DrainTrial(_pa_context, workload, workers, *builds))

    return drain


@pytest.fixture
def pa_tablesync(_pa_context: Context) -> Callable[..., Result]:
    """`pa_tablesync(busy=1000, workers=4, tables=100, rows=0)`: a table sync to assert on."""
    from ..measure.result import Result
    from ..measure.tablesync import SyncTrial
    from ..workloads.names import SyncLoad

    def tablesync(
        *,
        busy: int = 1000,
        workers: int = 4,
        tables: int = 100,
        rows: int = 0,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
    ) -> Result:
        builds = _pa_context.builds(settings, subscription)
        return Result(SyncTrial(_pa_context, SyncLoad(busy, tables, rows), workers, *builds))

    return tablesync


@pytest.fixture
def pa_oracle(_pa_context: Context) -> Callable[..., list[OracleRun]]:
    """`pa_oracle(scenario, workers=None, subscriber_sql="")`: raises if any build diverges."""
    from ..measure.oracle import consult

    def oracle(
        scenario: str, workers: int | None = None, *, subscriber_sql: str = ""
    ) -> list[OracleRun]:
        return consult(_pa_context, scenario, workers, subscriber_sql)

    return oracle


@pytest.fixture
def pa_pair(request: pytest.FixtureRequest, _pa_context: Context) -> Iterator[ManualPair]:
    """A running publisher and subscriber with the drain timer. The test runs once per build."""
    from ..measure.manual import ManualPair

    pair = ManualPair(_pa_context, _pa_context.lab.builds[getattr(request, "param", 0)])
    yield pair
    pair._close()
