"""What a run has to share among its tests: time, and the chance of a false failure."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from ..judging.evidence import WATCHED_ROUNDS
from ..judging.signtest import RUN_FAIL_BUDGET


class TimeBudget:
    """The time left for the run, and for the tests that have not had their turn."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds or math.inf
        self._deadline = time.monotonic() + self._seconds
        self._costs: list[float] = []
        self._shared = 0.0
        self.untried = 0

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - began

    @contextmanager
    def uncharged(self) -> Iterator[None]:
        """For work that many tests share, which says nothing of what the next one will take."""
        began = time.monotonic()
        try:
            yield
        finally:
            self._shared += time.monotonic() - began

    def note_cost(self, seconds: float) -> None:
        self._costs.append(max(0, seconds - self._shared))
        self._shared = 0.0

    def allows(self, urgent: bool) -> bool:
        """Urgent work may use any time left; the rest must leave enough for the untried tests."""
        if urgent or self.left == math.inf:
            return self.left > 0
        each = fmean(self._costs) if self._costs else self._seconds / (self.untried + 1)
        return self.left > each * self.untried


class ErrorBudget:
    """One test's share. Nobody knows how often a user's test will assert."""

    def __init__(self, tests: int, asserts_once: bool) -> None:
        self._share = RUN_FAIL_BUDGET / tests
        # The run as a whole watches each build for long enough to meet a rare gross round.
        self.least_rounds = math.ceil(WATCHED_ROUNDS / tests)
        self._asserts_once = asserts_once
        self._assertions = 0

    def for_each_of(self, gates: int) -> float:
        """For the gates of the next assertion. 1/2, 1/6, 1/12 and so on add up to 1."""
        self._assertions += bool(gates)
        n = max(1, self._assertions)
        return self._share / max(1, gates) / (1 if self._asserts_once else n * (n + 1))
