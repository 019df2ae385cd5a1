"""Collecting the built-in suite under the ids `pa/test_*.py`, and giving it its grid."""

from collections.abc import Generator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import pytest

from ..asserts import assert_gates
from ..engine.context import Context
from ..engine.result import Result
from ..events import scripts
from ..measurements import registry
from ..measurements.base import GridCell
from ..record import unique
from ..settings.parsing import nearest
from ..workloads.composed.workload import Composed
from ..workloads.scenarios import SCENARIOS
from .plan import Plan
from .recorder import EVERY_TEST, is_ours

_SUITE = "pytest_parallel_apply.suite"


class BuiltInModule(pytest.Module):
    """Its path is `<rootdir>/pa/...`, which need not exist: a node's id comes from its path."""

    def _getobj(self) -> ModuleType:
        name = self.path.stem
        if find_spec(f"{_SUITE}.{name}"):
            return import_module(f"{_SUITE}.{name}")
        kind: Any = registry.modules()[name.removeprefix("test_")][0]

        def test(_pa_context: Context, cell: GridCell) -> None:
            assert_gates(Result(_pa_context, kind(_pa_context.setup(), **cell.arguments)))

        module = ModuleType(name)
        setattr(module, name, test)
        return module


class Collection:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        session.config.args = self._plan.selection.paths

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            folder = collector.config.rootpath / "pa"
            report.result += [
                BuiltInModule.from_parent(collector, path=folder / f"test_{module}.py")
                for module in self._plan.selection.modules
            ]
        elif isinstance(collector, BuiltInModule) and report.passed and not report.result:
            report.result = list(collector.collect())  # --lf passes over files that do not exist
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """Keep the built-in tests that were given as arguments, if any were."""
        ids = self._plan.selection.ids
        built_in = [item for item in items if isinstance(item.parent, BuiltInModule)]
        for wanted in ids:
            if not any(_selects(wanted, item.nodeid) for item in built_in):
                hint = nearest(wanted, (item.nodeid for item in built_in))
                raise pytest.UsageError(
                    f"{wanted} is not in the grid of --pa-workloads and --pa-workers{hint}"
                )
        unwanted = [i for i in built_in if ids and not any(_selects(w, i.nodeid) for w in ids)]
        if config.getoption("benchmark_only", False):  # it skips tests that lack this fixture
            for item in filter(is_ours, items):
                item.fixturenames.append("benchmark")  # type: ignore[attr-defined]
        config.hook.pytest_deselected(items=unwanted)
        items[:] = [item for item in items if item not in unwanted]

    @pytest.hookimpl(trylast=True, specname="pytest_collection_modifyitems")
    def pytest_collection_keep_the_shard(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """After -k and the like have chosen, so that all shards divide the same tests."""
        if shard := self._plan.settings.shard:
            config.stash[EVERY_TEST] = [item.nodeid for item in items]
            owners = self._plan.division(config.stash[EVERY_TEST], shard[1])
            config.hook.pytest_deselected(items=[i for i in items if owners[i.nodeid] != shard[0]])
            items[:] = [item for item in items if owners[item.nodeid] == shard[0]]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """Each worker gets a shard, so that no two take the same survey."""
        if not {"survey", "event"} & {*self._plan.selection.modules}:
            return None
        from .xdist_scheduling import ByShard

        return ByShard(config, log, self._plan)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        plan, settings = self._plan, self._plan.settings
        if "pa_pair" in metafunc.fixturenames and settings.comparing:
            labels = [build.label for build in plan.builds]
            metafunc.parametrize("pa_pair", range(len(labels)), ids=labels, indirect=True)
        if not isinstance(metafunc.definition.parent, BuiltInModule):
            return
        if "scenario" in metafunc.fixturenames:
            named = (cell.arguments["workload"] for cell in plan.grids["drain"])
            composed = unique(each.name for each in named if isinstance(each, Composed))
            metafunc.parametrize("scenario", [*SCENARIOS, *composed])
            return
        if "script" in metafunc.fixturenames:
            metafunc.parametrize("script", list(scripts.every()))
            return
        cells = plan.grids[metafunc.definition.path.stem.removeprefix("test_")]
        if "cell" in metafunc.fixturenames:
            metafunc.parametrize("cell", cells, ids=[cell.id for cell in cells])
            return
        more = {"seconds": settings.calibrate} if settings.calibrate else {}
        values = [pytest.param(*{**c.arguments, **more}.values(), id=c.id) for c in cells]
        metafunc.parametrize([*cells[0].arguments, *more], values)


def _selects(wanted: str, nodeid: str) -> bool:
    return nodeid == wanted or nodeid.startswith((f"{wanted}/", f"{wanted}::", f"{wanted}["))
