"""The size of transaction from which parallel apply is faster than serial apply."""

from typing import NamedTuple

from ..record import Arm
from .figures import Figures


class Crossover(NamedTuple):
    last_loss: int | None  # the last K at which parallel apply does not win
    wins_from: int | None  # the K from which it always does


def crossover(figures: Figures, arm: Arm) -> Crossover | None:
    """None if fewer than two values of K were measured."""
    swept = [
        (k, figures.speedup(row, arm)) for row in figures.rows("drain") if (k := figures.k(row))
    ]
    wins = sorted((k, c.ratio > 1 and (not c.gate or c.gate.engaged)) for k, c in swept if c)
    if len(wins) < 2:
        return None
    last_loss = max((k for k, won in wins if not won), default=None)
    return Crossover(last_loss, min((k for k, _ in wins if k > (last_loss or 0)), default=None))
