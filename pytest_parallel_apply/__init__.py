"""Performance regression tests for PostgreSQL logical replication.

The names listed here are the public interface; every module below is private. They load on first
use, because pytest imports this package in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .asserts import assert_gates as assert_gates
    from .asserts import assert_no_regression as assert_no_regression
    from .asserts import assert_speedup as assert_speedup
    from .errors import Error as Error
    from .measure.manual import ManualPair as ManualPair
    from .measure.result import Result as Result
    from .record import Sample as Sample
    from .workloads.base import Workload as Workload
    from .workloads.builtin import Hot as Hot
    from .workloads.builtin import Indep as Indep
    from .workloads.builtin import Stream as Stream
    from .workloads.builtin import Tpcb as Tpcb
    from .workloads.folder import Folder as Folder

_HOMES = {
    "Error": ".errors",
    "Folder": ".workloads.folder",
    "Hot": ".workloads.builtin",
    "Indep": ".workloads.builtin",
    "ManualPair": ".measure.manual",
    "Result": ".measure.result",
    "Sample": ".record",
    "Stream": ".workloads.builtin",
    "Tpcb": ".workloads.builtin",
    "Workload": ".workloads.base",
    "assert_gates": ".asserts",
    "assert_no_regression": ".asserts",
    "assert_speedup": ".asserts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
