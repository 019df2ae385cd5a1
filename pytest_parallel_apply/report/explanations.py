"""The likely cause of a timed change."""

from ..judging.figures import Figures
from ..judging.ratios import Ratio
from ..record import RUNNING, Attribution
from . import numbers, wording


def cause(change: Ratio, figures: Figures) -> str:
    """Where we know it."""
    if names := [
        name for name, old, new in figures.functions(change) if (new > old) == (change.ratio < 1)
    ]:
        return f"the largest changes are in {numbers.listed(names[:3])}."
    if change.metric != figures.metric(change.row):
        return ""
    if shortfall := next(
        (s.shortfall for s in figures.samples(change.row, change.arm) if s.shortfall), ""
    ):
        return f"{shortfall}."
    found = figures.attribution(change.row, change.arm)
    theirs = _sleep(figures.attribution(change.row, change.against))
    for name, share in _sleep(found).items():
        if change.ratio < 1 and share >= 0.2:
            return f"its {name} slept {share:.0%} of the time."
        if change.ratio > 1 and theirs.get(name, 0) >= share + 0.1:
            return f"its {name} slept {share:.0%} of the time, against {theirs[name]:.0%}."
    # The cost that grew by the most time explains a drain that was running all along.
    suspects = []
    for name, who in (("apply_cpu", "its apply"), ("decode_cpu", "its walsender")):
        metric = figures.facts[change.row.family].metric(name)
        values = [
            metric and figures.value(change.row, a, metric) for a in (change.arm, change.against)
        ]
        if isinstance(own := values[0], float) and isinstance(other := values[1], float) and other:
            along = (own / other - 1) / (1 / change.ratio - 1) if change.ratio != 1 else 0
            suspects += [(abs(own - other), who, own / other)] * (along > 0.4)
    if suspects:
        _, who, factor = max(suspects)
        return f"{who} takes {numbers.ratio(factor)} the CPU time."
    leader = found.roles[0] if found and found.roles and change.ratio < 1 else None
    state = next(iter(leader.states), RUNNING) if leader else RUNNING
    if leader and state != RUNNING:
        return f"its {leader.name} spent {leader.states[state]:.0%} of the time in {state}."
    return ""


def _sleep(found: Attribution | None) -> dict[str, float]:
    """By role, the share of the time in a sleep that nothing could wake it from."""
    roles = found.roles if found else []
    return {r.name: sum(r.states.get(state, 0) for state in wording.SLEEPS) for r in roles}
