"""Which of the changed code a timed test runs, where no survey has told."""

from collections.abc import Callable, Mapping

from ..errors import Error
from ..measurements.base import Trial
from ..measurements.copy import CopyTrial
from ..measurements.workload_trial import WorkloadTrial
from ..postgres import valgrind
from ..reach.changes import Changes
from ..record import Change, Record
from ..record.merging import absorb
from ..replication.pool import Pool
from ..settings.parsing import printable
from ..survey import tracing
from ..survey.life_cycle import LifeCycle
from .context import Context


class Follower:
    """Each workload is followed once serially, or once with workers. It has servers of its own."""

    def __init__(self, changes: Mapping[str, Changes], new_pool: Callable[[], Pool]) -> None:
        self._changes = changes
        self._new_pool = new_pool
        self._done: set[tuple[str, str, bool, bool]] = set()

    def follow(self, context: Context, trial: Trial) -> None:
        key = trial.name, trial.setup.variant, isinstance(trial, CopyTrial), bool(trial.workers)
        if key not in self._done and context.time_budget.allows(urgent=True):
            self._done.add(key)
            record = Record()
            context.parts.append(lambda: record)
            for changes in self._changes.values():
                if not trial.unsupported(changes.label):
                    absorb(record, self._traced(trial, changes))

    def _traced(self, trial: Trial, changes: Changes) -> Record:
        pool, build = self._new_pool(), trial.builds[changes.label]
        try:
            given = pool, build, valgrind.find(pool.workspace.runner), changes
            if isinstance(trial, WorkloadTrial):
                ran = tracing.of_workload(*given, trial.recipe, trial.workers)
            elif isinstance(trial, CopyTrial):
                ran = tracing.of_copy(*given, trial.recipe, trial.load)
            else:
                return changes.after(LifeCycle.name, tracing.of_life_cycle(*given, only_copy=True))
        except Error as error:
            return unfollowed(changes.label, trial.name, error)
        finally:
            pool.close()
        return changes.after(trial.name, *ran)


def unfollowed(label: str, workload: str, error: Error) -> Record:
    why = printable(str(error)).partition("\n")[0]
    note = f"which of {label}'s changed code {workload} runs is unknown: {why}"
    return Record(changes={label: Change(unknown=why)}, notes=[note])
