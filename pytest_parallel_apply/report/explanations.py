"""The likely cause of a timed change."""

from collections.abc import Iterator

from ..judging.figures import Figures
from ..judging.ratios import Ratio
from ..record import RUNNING, Attribution
from . import numbers, wording

_MOVED = 1.5
_LEAST_SLEEP, _SLEEP_FACTOR = 0.08, 2


def cause(change: Ratio, figures: Figures) -> str:
    """Where we know it."""
    if names := [
        name for name, old, new in figures.functions(change) if (new > old) == (change.ratio < 1)
    ]:
        return f"the largest changes are in {wording.functions(names[:3])}."
    if change.metric != figures.metric(change.row):
        return ""
    if shortfall := next(
        (s.shortfall for s in figures.samples(change.row, change.arm) if s.shortfall), ""
    ):
        return f"{shortfall}."
    return " ".join(filter(None, [_where_the_time_went(change, figures), *_bytes(change, figures)]))


def _bytes(change: Ratio, figures: Figures) -> Iterator[str]:
    """The bytes that have moved by half or more. A drain that was cut still shows a spill."""
    arms = change.arm, change.against
    for metric in figures.facts[change.row.family].metrics:
        own, other = (figures.value(change.row, arm, metric) for arm in arms)
        if not metric.unit.startswith("bytes/") or own is None or other is None:
            continue
        if max(own, other) > _MOVED * min(own, other) + metric.noise:
            figure = f"{numbers.figure(own)} {wording.in_full(metric.unit)}"
            title = metric.title[0].upper() + metric.title[1:]
            yield f"{title}: {figure}, against {numbers.figure(other)}."
    cut, others = (figures.samples(change.row, arm) for arm in arms)
    spilled = max((sample.values.get("spilled_when_cut", 0) for sample in cut), default=0)
    if spilled and not any(
        s.values.get("spill_bytes") or s.values.get("spilled_when_cut") for s in others
    ):
        size = numbers.figure(spilled / 2**20)
        yield f"Its walsender had spilled {size} MB to disk when it was stopped."


def _where_the_time_went(change: Ratio, figures: Figures) -> str:
    found = figures.attribution(change.row, change.arm)
    if slept := _more_sleep(found, figures.attribution(change.row, change.against), change.ratio):
        return slept
    # The cost that grew by the most time explains a drain that was running all along.
    suspects = []
    for name, who in (
        ("apply_cpu", "its apply processes take"),
        ("decode_cpu", "its walsender takes"),
    ):
        metric = figures.facts[change.row.family].metric(name)
        values = [
            metric and figures.value(change.row, a, metric) for a in (change.arm, change.against)
        ]
        if isinstance(own := values[0], float) and isinstance(other := values[1], float) and other:
            along = (own / other - 1) / (1 / change.ratio - 1) if change.ratio != 1 else 0
            suspects += [(abs(own - other), who, own / other)] if along > 0.4 else []
    if suspects:
        _, who, factor = max(suspects)
        return f"{who} {numbers.ratio(factor)} as much CPU time."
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
    where = f"in {state}" if "/" in state else "without reporting a wait event"
    share, against = new.get(place, 0), ""
    if share and old.get(place):
        against = f": about {share / ratio / old[place]:.2g}x as long for each transaction"
    return f"its {role} slept {share:.0%} of the time, {where}{against}."


def _sleeps(found: Attribution | None) -> dict[tuple[str, str], float]:
    """By role and state, the share of the time in a sleep that nothing could wake it from."""
    roles = found.roles if found else []
    return {(r.name, state): r.states.get(state, 0) for r in roles for state in wording.SLEEPS}
