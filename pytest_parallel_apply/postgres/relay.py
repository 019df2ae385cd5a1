"""The process that makes a publisher distant."""

import subprocess
import sys
import time
from pathlib import Path

from ..errors import Killed
from ..record import Sample
from . import relay_process
from ._server import PORT

_MOST_CPU = 0.25  # of one; with more, it takes a share of a small machine that shows in the rate


class Relay:
    def __init__(self, sockets: Path, target: Path, round_trip: float) -> None:
        """Both are folders for a server's socket."""
        self.sockets, name = sockets, f".s.PGSQL.{PORT}"
        command = [
            sys.executable,
            "-I",
            "-S",
            relay_process.__file__,
            sockets / name,
            target / name,
        ]
        self._process = subprocess.Popen(
            [*map(str, command), str(round_trip / 2)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            bufsize=0,
        )
        self._began = self._end = self._ask()

    def _ask(self) -> tuple[float, float, float]:
        """The round trip since it was last asked, its CPU time, and the time."""
        asking, answering = self._process.stdin, self._process.stdout
        try:
            answer = asking and answering and asking.write(b"\n") and answering.readline()
            round_trip, cpu = map(float, (answer or b"").split())
        except (OSError, ValueError):
            raise Killed("the relay of --pa-delay has ended") from None
        return round_trip, cpu, time.monotonic()

    def begin(self) -> None:
        self._began = self._ask()

    def end(self) -> None:
        self._end = self._ask()

    def add_to(self, sample: Sample) -> None:
        """What it gave between `begin` and `end`."""
        (_, before, began), (round_trip, cpu, ended) = self._began, self._end
        sample.delay = 1000 * round_trip if ended > began and round_trip else None
        if ended > began and cpu - before > _MOST_CPU * (ended - began):
            sample.discounted = "the relay of --pa-delay set the pace"

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        with self._process:
            self._process.kill()


class NoRelay:
    has_ended = False

    def begin(self) -> None:
        pass

    def end(self) -> None:
        pass

    def add_to(self, sample: Sample) -> None:
        pass

    def close(self) -> None:
        pass
