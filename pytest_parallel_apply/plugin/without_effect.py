"""Options and thresholds that no test of a run took up. None is dropped in silence."""

import pytest

from ..engine.context import policy_of
from ..record import Record
from ..settings.model import Settings
from ..settings.parsing import Threshold
from .options import OPTIONS
from .plan import Plan


def note(record: Record, plan: Plan, config: pytest.Config) -> None:
    """Add them to the record of a run that has ended."""
    _note_thresholds(record, plan)
    families = {sample.family for sample in record.samples}
    if record.oracles:
        families.add("oracle")
    if plan.settings.instructions and "instructions" not in families:
        record.notes.append("--pa-instructions had no effect: no test asserted on a drain")
    record.notes += [
        f"{option.flag} had no effect: no test of this run takes it"
        for option in OPTIONS
        if option.families and config.getoption(option.key) and families.isdisjoint(option.families)
    ]
    record.notes += [
        f"--pa-{name} had no effect: it is for the built-in tests, which --pa-suite adds"
        for name in ("live", "copy")
        if getattr(plan.settings, name) and name not in plan.selection.modules
    ]


def _note_thresholds(record: Record, plan: Plan) -> None:
    policy = policy_of(plan.settings)
    lost = policy.lost(record.gates)
    record.lost_thresholds = [threshold.as_option(option) for option, threshold in lost]
    for given in policy.unused(record.gates):
        option, threshold = given
        could_apply = given not in lost and _could_apply(option, threshold, record, plan.settings)
        if given in plan.typed or could_apply:
            record.unused_thresholds.append(threshold.as_option(option))
        elif given not in lost:
            record.idle_thresholds.append(threshold.as_option(option))


def _could_apply(option: str, threshold: Threshold, record: Record, settings: Settings) -> bool:
    """Whether a cost or gain from the ini file was for something that this run compared."""
    timed = (s for s in record.samples if not record.facts(s.family).screening)
    samples = (s for s in timed if threshold.matches(s.id))
    metric = "apply_cpu" if threshold.metric.endswith("_instructions") else threshold.metric
    measured = any(not metric or metric in sample.values for sample in samples)
    gating = settings.comparing and not settings.measure_only
    return option in ("min_gain", "max_cost") and gating and measured
