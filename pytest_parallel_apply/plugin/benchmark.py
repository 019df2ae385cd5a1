"""Feeding pytest-benchmark one entry per arm. This is the only use of its private interface."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pytest

from ..record import Sample

_WANTS_ENTRIES = ("json", "save", "autosave", "compare", "histogram")


def adapter(request: pytest.FixtureRequest) -> Callable[[list[Sample]], None]:
    """A function that takes a test's samples, if they are to be saved or compared."""
    config = request.config
    asked = any(config.getoption(f"benchmark_{name}", None) for name in _WANTS_ENTRIES)
    if not asked or config.getoption("benchmark_skip"):
        return lambda samples: None
    fixture = request.getfixturevalue("benchmark")
    fixture._mode = "pytest-parallel-apply"  # or it warns that it was not used
    return lambda samples: _add_entries(fixture, samples)


def _add_entries(fixture: Any, samples: list[Sample]) -> None:
    """In seconds per transaction, because backlogs differ in size between runs."""
    arms: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.method == "whole" and fixture.enabled:
            arms[sample.build, sample.title].append(sample)
    for (build, title), taken in arms.items():
        first = taken[0]
        entry = copy.copy(fixture)
        entry.name = f"{fixture.name} {build} {title}"
        entry.fullname = f"{fixture.fullname} {build} {title}"
        entry.group = first.workload
        entry.params = {"build": build, "workload": first.workload, "workers": first.workers}
        entry.extra_info = {
            "unit": f"seconds per {'transaction' if first.family == 'drain' else 'table'}"
        }
        stats = entry._make_stats(1)
        for sample in taken:
            stats.update(1 / sample.rate)
