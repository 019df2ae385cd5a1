"""SIGTERM is treated like Ctrl-C, and neither can break into the clean-up."""

import signal
import threading
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest


class Signals:
    def __init__(self) -> None:
        self.received: str | None = None
        self._closing = False

    def _handle(self, number: int, _frame: object) -> None:
        first = self.received is None
        self.received = self.received or signal.Signals(number).name
        if first and not self._closing:
            raise KeyboardInterrupt(self.received)

    def check(self) -> None:
        """Raise again if the first exception was lost, as it is when it strikes in a `__del__`."""
        if self.received and not self._closing:
            raise KeyboardInterrupt(self.received)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        hangup = (
            [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
        )  # nohup
        for number in (signal.SIGINT, signal.SIGTERM, *hangup):
            before = signal.signal(number, self._handle)
            session.config.add_cleanup(partial(_restore, number, before))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._closing = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self) -> None:
        self.check()


def _restore(number: int, handler: Any) -> None:
    signal.signal(number, handler or signal.SIG_DFL)
