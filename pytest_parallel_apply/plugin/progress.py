"""Live progress: a line after each test and, on a terminal, what is being done right now."""

import sys
import time
from collections.abc import Generator
from contextlib import nullcontext
from typing import Any

import pytest

from ..record import Cause, Gate, Record
from ..report import numbers, wording
from .recorder import findings

_WAITING = "waiting for another run on this machine to finish its test"
_QUIET_SECONDS = 5


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._began = time.monotonic()
        self._done = self._surveyed = 0
        self._said_waiting = False
        self._doing = ("", self._began)
        self.total = 0

    @property
    def _terminal(self) -> Any:
        """pytest's reporter, unless this run is to be quiet or is an xdist worker."""
        quiet = self._config.getoption("verbose", 0) < 0 or hasattr(self._config, "workerinput")
        return None if quiet else self._config.pluginmanager.get_plugin("terminalreporter")

    def _uncaptured(self) -> Any:
        capture: Any = self._config.pluginmanager.get_plugin("capturemanager")
        return capture.global_and_fixture_disabled() if capture else nullcontext()

    def _position(self) -> str:
        position = f"{self._done}/{self.total}"
        if not self._surveyed < self._done < self.total:
            return position
        each = (time.monotonic() - self._began) / (self._done - self._surveyed)
        left = each * (self.total - self._done)
        return f"{position}, about {numbers.duration(left)} left"

    def show(self, text: str) -> None:
        """Shown after the cursor, which stays where pytest left it."""
        if not self._terminal:
            return
        if self._terminal.isatty:
            line = f" {text} ({self._position()})" if text else ""
            line = line.encode("ascii", "backslashreplace").decode()
            with self._uncaptured():
                # Save the cursor, turn wrapping off, clear the line's rest, and undo the first two.
                print(f"\x1b7\x1b[?7l\x1b[K{line}\x1b[?7h\x1b8", end="", flush=True)
        elif text != self._doing[0]:
            self._doing = text, time.monotonic()
        elif time.monotonic() - self._doing[1] > _QUIET_SECONDS:  # in a log, only what takes long
            self._doing = text, time.monotonic()
            with self._uncaptured():
                self._terminal.write_line(f"  still {text} ({self._position()})")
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
        found = findings(report) if report.when != "teardown" else None
        if found:
            self.show("")
        yield
        if found and found.tests and not hasattr(report, "context") and self._terminal:
            self._done += 1
            surveyed = any(facts.screening for facts in found.measurements.values())
            if surveyed:  # they share one measurement, which says nothing of the time to come
                self._surveyed, self._began = self._done, time.monotonic()
            if not (surveyed and report.passed) and found.tests[0].cause != Cause.CLEARED:
                self._announce(report.nodeid.rpartition("::")[2], _gist(found))

    def _announce(self, test: str, gist: str) -> None:
        terminal, text = self._terminal, f"{gist} ({self._position()})".lstrip()
        if terminal.verbosity > 0:
            terminal.write_line(f"  {text}")
            return
        terminal.write(f" {test} {text}")
        if self._done < self.total:  # after the last test, pytest ends the line
            if terminal.currentfspath:
                terminal.currentfspath = None  # so that the next test starts a new line
            else:
                terminal.line("")


def _gist(found: Record) -> str:
    def figure(gate: Gate, ratio: float) -> str:
        cost = gate.kind == "cost"
        return f"{gate.metric} {numbers.change(1 / ratio)}" if cost else numbers.ratio(ratio)

    return ", ".join(f"{figure(g, g.ratio)} {wording.verdict(g)}" for g in found.gates if g.ratio)
