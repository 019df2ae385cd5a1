"""What the engine asks of the bench, and what it gets back."""

from dataclasses import dataclass, field

from ..errors import Error
from ..record import Sample
from ..workloads.recipe import Recipe
from .facts import Instrument
from .life_cycle import LifeCycle
from .stream import Stream
from .table_sync import TableSync
from .writers import Writers


@dataclass(frozen=True)
class Run:
    """One stream on one build, under one instrument."""

    stream: Stream
    build: str
    instrument: Instrument
    workers: int = 0
    copied: str | None = None  # to trace an initial copy instead: the SQL that makes its rows
    repeat: int = 0  # above 0, it goes on beside the same run, on servers of its own

    @property
    def is_a_tour(self) -> bool:
        """Whether it takes a subscription through its life, and replays no backlog."""
        return isinstance(self.stream.recipes[0].workload, LifeCycle)


@dataclass
class Reading:
    """Of one workload in a run that was valid."""

    samples: list[Sample] = field(default_factory=list)
    # Only from under Callgrind:
    functions: set[str] = field(default_factory=set)  # all that ran, the warm-up included
    places: set[int] | None = None  # the changed ones among them; None if they were not looked for
    share: float = 0.0  # of the instructions, in those places
    request: str = ""  # only from a native run: the options that the walsender was started with


@dataclass(frozen=True)
class Broken:
    """A run that gave no reading. `error.workload` names the one at work, if that is known."""

    error: Error
    at_the_start: bool = False  # whether the servers failed before they met any workload


Taken = dict[str, Reading] | Broken  # the readings are by workload


def instruments_for(recipe: Recipe) -> set[Instrument]:
    """Those of the first part of the survey."""
    if isinstance(recipe.workload, TableSync):
        return {Instrument.SYNC}
    if isinstance(recipe.workload, Writers):
        return {Instrument.WRITE}
    if recipe.needs.countable:
        return {Instrument.NATIVE, Instrument.APPLY, Instrument.DECODE}
    return {Instrument.NATIVE}
