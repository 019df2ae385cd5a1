"""Instructions per transaction, counted by Valgrind. They do not feel a busy machine."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec.structs import replace

from ..errors import Error, FailureKind, MachineError
from ..postgres import valgrind
from ..record import Arm, MeasurementFacts, Method, Metric, Sample
from ..survey.bench import Bench
from ..survey.facts import Instrument
from ..survey.runs import Broken, Run
from ..survey.stream import Stream
from ..workloads.base import Workload
from .base import Setup
from .workload_trial import WorkloadTrial

_ROWS = 1500


class _CountTrial(WorkloadTrial):
    """Only one node runs under Valgrind. It then sets the pace, and never waits or spins."""

    facts = MeasurementFacts(
        family="instructions",
        title="instruction count",
        metrics=(
            Metric(
                name="apply_instructions",
                title="apply instructions",
                unit="per txn",
                agreement=0.002,
            ),
            Metric(
                name="decode_instructions",
                title="walsender instructions",
                unit="per txn",
                agreement=0.004,
            ),
        ),
        method=(
            "Instructions are counted by Valgrind's Callgrind, in the serial apply worker or in "
            "the walsender, from the first transaction after a warm-up to the last. Each count is "
            "repeated, and must agree."
        ),
    )
    instrument: ClassVar[Instrument]

    def __init__(self, setup: Setup, workload: Workload) -> None:
        super().__init__(setup, workload, 0)
        valgrind.find(self.pool.workspace.runner)
        self._bench = Bench(self.pool, setup.builds, {})
        size = _ROWS // max(1, self.recipe.workload.rows_per_transaction)
        size = max(2, min(size, self.settings.transactions or size))
        self._stream = Stream(
            (self.recipe,), tuple(self.builds), self.settings.profile, counted=size
        )
        self._checked: set[str] = set()

    def run(self, arm: Arm) -> Sample:
        return self.run_round([arm], "whole", 1)[0]

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        """Counts are not disturbed by each other, so all builds run at once."""
        labels = [arm.build for arm in arms]
        # A native replay checks the rows, and shows how heavy a transaction is.
        self._take([label for label in labels if label not in self._checked], Instrument.NATIVE)
        self._checked.update(labels)
        metric, found = f"{self.instrument}_instructions", []
        for arm, sample in zip(arms, self._take(labels, self.instrument), strict=True):
            if not sample.functions:
                self.notes.append(f"{arm.build} has no symbols, so its functions cannot be named")
            values = {metric: sample.values[metric]}
            found.append(replace(sample, **self.cell(arm).where, values=values, syscalls={}))
        return found

    def _take(self, labels: Sequence[str], instrument: Instrument) -> list[Sample]:
        runs = [Run(self._stream, label, instrument) for label in labels]
        taken, samples, errors = self._bench.take(runs), [], list[Error]()
        for run in runs:
            if isinstance(each := taken[run], Broken):
                errors.append(each.error)
            else:
                samples += each[self.name].samples
        for error in errors:
            if (error.diagnosis or error).kind == FailureKind.INSTRUMENT:
                raise MachineError(f"Valgrind cannot run this build: {error}")
        if errors:
            errors[0].also = errors[1:]
            raise errors[0]
        return samples

    def close(self) -> None:
        self._bench.release()


class _ApplyCount(_CountTrial):
    instrument = Instrument.APPLY


class _DecodeCount(_CountTrial):
    instrument = Instrument.DECODE


COUNTERS: dict[str, type[_CountTrial]] = {
    "apply_instructions": _ApplyCount,
    "decode_instructions": _DecodeCount,
}
