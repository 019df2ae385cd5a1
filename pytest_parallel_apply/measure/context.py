"""What one test measures with, and where its findings go."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from ..parsing import assignment
from ..postgres.build import Build
from ..record import Record
from .lab import Lab


class Budget:
    """The time left for the run, and for the tests that have not had their turn."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds or math.inf
        self._deadline = time.monotonic() + self._seconds
        self._costs: list[float] = []
        self.untried = 0

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def note_cost(self, seconds: float) -> None:
        self._costs.append(seconds)

    def allows(self, urgent: bool) -> bool:
        """Urgent work may use any time left; the rest must leave enough for the untried tests."""
        if urgent or self.left == math.inf:
            return self.left > 0
        each = fmean(self._costs) if self._costs else self._seconds / (self.untried + 1)
        return self.left > each * self.untried


@dataclass
class Context:
    lab: Lab
    test: str
    gates_in_run: int
    budget: Budget
    say: Callable[[str], None]
    rerun: str
    record: Record = field(default_factory=Record)

    def builds(
        self, settings: Mapping[str, object] | None, subscription: Mapping[str, object] | None
    ) -> tuple[list[Build], str]:
        """The run's builds with a test's own settings and options, and a name for that variant."""
        texts = [
            [f"{name}={_text(value)}" for name, value in (given or {}).items()]
            for given in (settings, subscription)
        ]
        parsed = [[assignment(text) for text in group] for group in texts]
        return [build.amended(*parsed) for build in self.lab.builds], " ".join(texts[0] + texts[1])


def _text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)
