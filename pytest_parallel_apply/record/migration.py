"""Giving a record of an earlier release the typed keys that it lacks. No key of its own changes.

Those releases saved some facts only as sentences and names, which are read here and nowhere else.
"""

import re
from typing import Any

from .causes import Cause
from .cells import Cell

_OBSTACLES = {
    "there is no second build": Cause.NO_SECOND_BUILD,
    "measured, but not judged": Cause.NO_FEWER_WORKERS,
    "timed only": Cause.NO_FEWER_WORKERS,
    "in a comparison, floors": Cause.NO_FLOOR_SET,
    "the time budget ran out": Cause.NO_TIME,
    "the baseline ": Cause.BASELINE_BROKE,
}
_MAY_BE_ZERO = ("spill_bytes", "stream_bytes")
_Raw = dict[str, Any]


def complete(raw: _Raw) -> None:
    """`raw` has already been found to have a record's shape."""
    if "planned" not in raw:  # a key that came with the causes
        _add_causes(raw)
    raw["failures"] = [_failure(each) for each in raw.get("breaks") or _breaks_in_gates(raw)]


def _breaks_in_gates(raw: _Raw) -> list[_Raw]:
    return [
        gate | {"build": gate["against_build"], "message": gate["reason"].partition(": ")[2]}
        for gate in raw["gates"]
        if gate.get("obstacle") == Cause.BASELINE_BROKE and {"against_build", "reason"} <= {*gate}
    ]


def _failure(broken: _Raw) -> _Raw:
    """Those releases gave a baseline up after one failure, where we take two."""
    first, *rest = broken["message"].splitlines() or [""]
    logged = next((line.partition("ERROR:  ")[2] for line in rest if "ERROR:  " in line), "")
    place = {key: broken[key] for key in Cell.__struct_fields__ if key in broken}
    words = {"signature": logged or first, "summary": logged or first, "message": broken["message"]}
    return place | words | {"kind": "error", "attempt": 2, "named": True}


def _add_causes(raw: _Raw) -> None:
    for gate in raw["gates"]:
        if "cause" not in gate:
            _gate(gate)
    for test in raw.get("tests", []):
        if "cause" not in test and test["outcome"] == "not run":
            stopped = test.get("message") == "the run was stopped"
            test["cause"] = Cause.STOPPED if stopped else Cause.NO_TIME
            test.setdefault("essential", test["test"].startswith("pa/test_drain.py"))
    for facts in raw.get("measurements", {}).values():
        for metric in facts["metrics"]:
            metric.setdefault("may_be_zero", metric["name"] in _MAY_BE_ZERO)


def _gate(gate: _Raw) -> None:
    reason = gate.get("reason", "")
    measured = gate["ratios"] or gate.get("whole") or gate.get("sliced")
    obstacle = next((c for words, c in _OBSTACLES.items() if reason.startswith(words)), None)
    if obstacle is None and gate.get("blocked"):
        obstacle = Cause.BUILD_BROKE if reason.endswith(" broke") else Cause.UNMEASURABLE
    elif obstacle is None and measured:
        obstacle = Cause.JUDGED_AGAIN
    elif obstacle is None and gate.get("unable"):
        obstacle = Cause.CANNOT_PARALLEL
    elif obstacle is None and gate["verdict"] == "skipped":
        obstacle = Cause.UNSUPPORTED
    elif obstacle is None and gate["verdict"] == "fail":
        obstacle = Cause.FELL_SHORT
    gate["obstacle"] = obstacle
    if gate.get("family") == "tablesync" and "shortfall" not in gate:
        gate["shortfall"] = "the sync did not finish"


def parameters_of(workload: str) -> dict[str, int]:
    """For a cell that has none. K is the only one that those releases' reports used."""
    found = re.fullmatch(r"indepK([1-9][0-9]{0,8})", workload)
    return {"K": int(found[1])} if found else {}
