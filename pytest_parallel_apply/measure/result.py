"""What a test holds of a cell."""

import math
import time
from statistics import stdev

from msgspec.structs import asdict

from .. import gate, verdicts
from ..errors import UsageError
from ..parsing import bounded
from ..record import MAX_ROUNDS, Calibration, Method, Round, Sample
from .rounds import Rounds
from .trial import Arm, Trial


class Result:
    """What `pa_drain` and `pa_tablesync` return. It measures when it is asked something."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._rounds = Rounds(trial)

    def measure(self, rounds: int = 3) -> list[Sample]:
        """Whole samples of each build in this cell, at least `rounds` of each, with no gate."""
        arms = self._arms()
        with self._trial.lab.guard():
            self._rounds.draw_until(arms, bounded(rounds, 1, MAX_ROUNDS, "rounds"))
        return [sample for arm in arms for sample in self._rounds.samples(arm)]

    def explain(self) -> None:
        """Add to the reports where each build's time goes in this cell."""
        with self._trial.lab.guard():
            self._rounds.explain(self._arms())

    def calibrate(self, seconds: float) -> float | None:
        """Compare the first two builds, which should be alike, for `seconds`.

        Returns the smallest slowdown beyond a tolerance that a gate catches in that time.
        """
        trial, rounds = self._trial, self._rounds
        if len(trial.builds) < 2:
            raise UsageError("calibrating takes two builds; --pa-calibrate supplies the second")
        first, second = self._arms()[:2]
        method: Method = "sliced" if trial.can_slice else "whole"
        began = time.monotonic()
        drawn: list[Round] = []
        with trial.lab.guard():
            while len(drawn) < 2 or (
                time.monotonic() - began < seconds and len(drawn) < MAX_ROUNDS
            ):
                if method == "sliced" and verdicts.idles(drawn):
                    method = "whole"
                rounds.draw([first, second], method)
                drawn = rounds.ratios(second, first, method)
        ratios = [round_.ratio for round_ in drawn]
        found = Calibration(
            **asdict(trial.cell(first)),
            seconds=time.monotonic() - began,
            rounds=len(ratios),
            method=method,
            deviation=stdev(map(math.log, ratios)),
            resolution=gate.resolution(ratios, trial.settings.seed),
        )
        trial.context.record.calibrations.append(found)
        return found.resolution

    def _arms(self) -> list[Arm]:
        return [Arm(label, self._trial.workers) for label in self._trial.builds]
