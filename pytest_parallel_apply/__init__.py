"""Performance regression tests for PostgreSQL logical replication.

The names listed here are the public interface; every module below is private. They load on first
use, because pytest imports this package in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .asserts import assert_cost as assert_cost
    from .asserts import assert_gain as assert_gain
    from .asserts import assert_gates as assert_gates
    from .asserts import assert_no_regression as assert_no_regression
    from .asserts import assert_speedup as assert_speedup
    from .engine.live import Live as Live
    from .engine.manual import ManualPair as ManualPair
    from .engine.result import Result as Result
    from .errors import Error as Error
    from .measurements.own import MeasuredPair as MeasuredPair
    from .record import Sample as Sample
    from .workloads.base import Workload as Workload
    from .workloads.builtin.hot import Hot as Hot
    from .workloads.builtin.indep import Indep as Indep
    from .workloads.builtin.indep import Stream as Stream
    from .workloads.builtin.tpcb import Tpcb as Tpcb
    from .workloads.folder import Folder as Folder

_HOMES = {
    "Error": ".errors",
    "Folder": ".workloads.folder",
    "Hot": ".workloads.builtin.hot",
    "Indep": ".workloads.builtin.indep",
    "Live": ".engine.live",
    "ManualPair": ".engine.manual",
    "MeasuredPair": ".measurements.own",
    "Result": ".engine.result",
    "Sample": ".record",
    "Stream": ".workloads.builtin.indep",
    "Tpcb": ".workloads.builtin.tpcb",
    "Workload": ".workloads.base",
    "assert_cost": ".asserts",
    "assert_gain": ".asserts",
    "assert_gates": ".asserts",
    "assert_no_regression": ".asserts",
    "assert_speedup": ".asserts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
