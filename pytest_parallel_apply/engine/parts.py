"""Which workloads the later parts of a survey replay: with workers, large, or at length."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from ..settings.model import Profile
from ..survey.facts import Instrument
from ..survey.runs import instruments_for
from ..survey.stream import Stream
from ..workloads.composed.workload import Composed
from ..workloads.recipe import Recipe
from .observations import Subject

_OF_A_LONG_RUN = ("hot10", "indep")  # cheap enough for thousands of transactions in a second


def with_workers(streams: Iterable[Stream], streamed: Collection[str] | None) -> list[Stream]:
    """`streamed` names the only workloads that some build applies in parallel, unless all are."""
    replayed = (each for each in streams if _has_a_backlog(each.recipes[0]))
    return [each for each in replayed if streamed is None or {*each.names} & {*streamed}]


def is_only_a_crowd(subject: Subject) -> bool:
    """Nobody asked for it, and each worker would take seconds to fill its caches."""
    return not subject.named and subject.recipe.needs.slow_to_warm


def _has_a_backlog(recipe: Recipe) -> bool:
    return Instrument.NATIVE in instruments_for(recipe) and recipe.workload._pa_has_a_backlog


def large(subjects: Iterable[Subject], profile: Profile) -> list[Subject]:
    """Each composed workload with large transactions. The test of the small one answers for it."""
    found = {}
    for each in subjects:
        workload = each.recipe.workload
        if isinstance(workload, Composed) and (larger := workload.with_large_transactions()):
            found[larger] = replace(each, recipe=Recipe(larger, profile), part=Instrument.LARGE)
    return list(found.values())


def long(subjects: Iterable[Subject]) -> list[Subject]:
    chosen = (each for each in subjects if each.name in _OF_A_LONG_RUN and each.recipe.needs.listed)
    return [replace(each, part=Instrument.LONG) for each in chosen]
