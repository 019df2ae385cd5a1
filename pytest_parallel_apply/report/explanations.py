"""The likely cause of a timed change."""

from ..judging.figures import Figures
from ..judging.ratios import Ratio
from ..record import RUNNING, Attribution
from . import numbers, wording

_LEAST_SLEEP, _SLEEP_FACTOR = 0.08, 2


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
    if slept := _more_sleep(found, figures.attribution(change.row, change.against), change.ratio):
        return slept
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


def _more_sleep(own: Attribution | None, theirs: Attribution | None, ratio: float) -> str:
    """The sleep that the slower side has far more of. One that both have is the workload's own."""
    new, old = _sleeps(own), _sleeps(theirs)
    slower, faster = (new, old) if ratio < 1 else (old, new)
    longer = max(ratio, 1 / ratio)  # so much longer, the slower takes for the same transactions
    gaps = {
        place: share - faster.get(place, 0)
        for place, share in slower.items()
        if share >= _LEAST_SLEEP and share * longer >= _SLEEP_FACTOR * faster.get(place, 0)
    }
    if not gaps or max(gaps.values()) <= 0 or not own:
        return ""
    role, state = place = max(gaps, key=gaps.__getitem__)
    where = f"in {state}" if "/" in state else state.removeprefix("asleep ")
    share, against = new.get(place, 0), ""
    if share and old.get(place):
        against = f": about {share / ratio / old[place]:.2g}x as long for each transaction"
    return f"its {role} slept {share:.0%} of the time, {where}{against}."


def _sleeps(found: Attribution | None) -> dict[tuple[str, str], float]:
    """By role and state, the share of the time in a sleep that nothing could wake it from."""
    roles = found.roles if found else []
    return {(r.name, state): r.states.get(state, 0) for r in roles for state in wording.SLEEPS}
