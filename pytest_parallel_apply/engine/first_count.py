"""The first count of every stream, which leaves out what is known and what cannot differ."""

from collections.abc import Callable, Mapping, Sequence

from ..reach.changes import Changes
from ..survey.bench import Bench
from ..survey.facts import COUNTING, Instrument
from ..survey.runs import Reading, Run, instruments_for
from ..survey.stream import Stream
from .observations import Observations
from .taking import Order, Taker


class FirstCount:
    def __init__(
        self, bench: Bench, observations: Observations, taker: Taker, has_time: Callable[[], bool]
    ) -> None:
        self._bench, self._taker, self._has_time = bench, taker, has_time
        self._labels = observations.labels

    def count(
        self,
        streams: Sequence[Stream],
        changes: Changes | None,
        may_spare: Callable[[Stream], bool],
    ) -> dict[Stream, set[Instrument]]:
        """Returns the counts that the candidate was spared, because it runs no changed code there.

        Which functions run is read from the baseline, so that is counted first or is known.
        """
        orders = {
            Run(each, self._labels[0], how): Order(each, how)
            for each in streams
            for how in COUNTING
            if how in instruments_for(each.recipes[0])
        }
        is_sure = changes is not None and changes.only_functions is not None
        known = self._of_the_baseline(list(orders), at_once=is_sure)
        spared: dict[Stream, set[Instrument]] = {}
        for run, readings in known.items():
            order = orders[run]
            self._taker.observe(order, run, readings)
            order.builds = run.stream.labels[1:]
            if changes and _is_untouched(run, known, changes) and may_spare(run.stream):
                order.builds = ()
                spared.setdefault(run.stream, set()).add(run.instrument)
        self._taker.take(list(orders.values()))
        return spared

    def _of_the_baseline(self, runs: Sequence[Run], at_once: bool) -> dict[Run, dict[str, Reading]]:
        """A run that breaks here is simply taken again, beside the other builds."""
        runs = [run for run in runs if run.build in run.stream.labels and len(self._labels) > 1]
        known = {run: readings for run in runs if (readings := self._bench.recall(run))}
        missing = [run for run in runs if run not in known and at_once]
        taken = self._bench.take(missing, self._has_time)
        return known | {run: each for run, each in taken.items() if isinstance(each, dict)}


def _is_untouched(run: Run, known: Mapping[Run, Mapping[str, Reading]], changes: Changes) -> bool:
    """A changed walsender may send something else, which changes the work of apply too."""
    needed = [run]
    if run.instrument == Instrument.APPLY:
        needed.append(Run(run.stream, run.build, Instrument.DECODE))
    return all(
        each in known and all(changes.misses(reading.functions) for reading in known[each].values())
        for each in needed
    )
