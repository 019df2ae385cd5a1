"""Live progress: a line after each test, and what is being done right now."""

import sys
import time
from collections.abc import Callable, Generator
from contextlib import nullcontext
from typing import Any

import pytest

from ..record import Gate, Record
from ..report import numbers, wording
from .recorder import observed

_WAITING = "waiting for another run on this machine to finish its test"
_QUIET_SECONDS = 10  # between two lines of a log
_TRUSTED_SECONDS = 30  # of estimated work; until then this machine is taken for a usual one

Estimates = Callable[[], tuple[float, float]]  # the seconds of the work that is done, and is left


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._began = self._step_began = time.monotonic()
        self._said = -float("inf")
        self._done = 0
        self._estimated_done = 0.0
        self._said_waiting = False
        self.total = 0
        self.estimates: Estimates = lambda: (0, 0)

    @property
    def _terminal(self) -> Any:
        """pytest's reporter, unless this run is to be quiet or is an xdist worker."""
        quiet = self._config.getoption("verbose", 0) < 0 or hasattr(self._config, "workerinput")
        return None if quiet else self._config.pluginmanager.get_plugin("terminalreporter")

    def _uncaptured(self) -> Any:
        capture: Any = self._config.pluginmanager.get_plugin("capturemanager")
        return capture.global_and_fixture_disabled() if capture else nullcontext()

    def _position(self) -> str:
        """The estimates are scaled by how long the work so far has really taken."""
        position, (done, left), now = (
            f"{self._done}/{self.total}",
            self.estimates(),
            time.monotonic(),
        )
        if done != self._estimated_done:
            self._estimated_done, self._step_began = done, now
        pace = (self._step_began - self._began + _TRUSTED_SECONDS) / (done + _TRUSTED_SECONDS)
        seconds = max(pace * left / 3, pace * left - (now - self._step_began))
        return f"{position}, about {numbers.duration(seconds)} left" if seconds >= 1 else position

    def show(self, text: str) -> None:
        """On a terminal it is shown after the cursor, which stays where pytest left it."""
        if not self._terminal:
            return
        if self._terminal.isatty:
            line = f" {text} ({self._position()})" if text else ""
            line = line.encode("ascii", "backslashreplace").decode()
            with self._uncaptured():
                # Save the cursor, turn wrapping off, clear the line's rest, and undo the first two.
                print(f"\x1b7\x1b[?7l\x1b[K{line}\x1b[?7h\x1b8", end="", flush=True)
        elif text and time.monotonic() - self._said > _QUIET_SECONDS:
            self._said = time.monotonic()
            with self._uncaptured():
                self._terminal.write_line(f"  {text} ({self._position()})")
                self._terminal.flush()

    def waiting(self) -> None:
        if not self._said_waiting:
            self._said_waiting = True
            with self._uncaptured():
                print(f"\n{_WAITING}", file=sys.stderr, flush=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.total = len(ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        found = observed(report) if report.when != "teardown" else None
        if found:
            self.show("")
        yield
        if found and found.tests and not hasattr(report, "context") and self._terminal:
            self._done += 1
            timed = any(not found.facts(gate.family).screening for gate in found.gates)
            timed |= bool(found.samples) and not any(
                f.screening for f in found.measurements.values()
            )
            if report.failed or timed or found.oracles or found.tests[0].outcome == "inconclusive":
                self._announce(report.nodeid.rpartition("::")[2], _gist(found))

    def _announce(self, test: str, gist: str) -> None:
        terminal, text = self._terminal, f"{gist} ({self._position()})".lstrip()
        self._said = time.monotonic()
        if terminal.verbosity > 0:
            terminal.write_line(f"  {text}")
            return
        terminal.write(f" {test} {text}")
        if self._done < self.total:  # after the last test, pytest ends the line
            if terminal.currentfspath:
                terminal.currentfspath = None  # so that the next test starts a new line
            terminal.line("")
        terminal.flush()


def _gist(found: Record) -> str:
    """A finding is told as soon as its test fails."""

    def figure(gate: Gate, ratio: float) -> str:
        cost = gate.kind == "cost"
        return f"{gate.metric} {numbers.change(1 / ratio)}" if cost else numbers.ratio(ratio)

    (test, *_), gates = found.tests, found.gates
    if test.outcome in ("failed", "error"):
        return test.message.partition("\n")[0]
    if test.cause and found.samples:
        return "no gross change"
    timed = (gate for gate in gates if not found.facts(gate.family).screening)
    return ", ".join(f"{figure(g, g.ratio)} {wording.verdict(g)}" for g in timed if g.ratio)
