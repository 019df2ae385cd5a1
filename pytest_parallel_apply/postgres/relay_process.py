"""Delay what passes between two Unix sockets: `python -I -S relay_process.py FROM TO SECONDS`.

For each line of its input it prints what it has measured since the last, and it ends with its
input, and so with the process that started it. It runs as a script, on the standard library alone.
"""

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from queue import Queue

_CHUNK = 1 << 20
_MOST_CHUNKS = 20_000  # on their way; only then does it hold the sender back
_MOST_BYTES = 256 << 20
_GATHER = 0.0003  # seconds, so that a flood of small messages costs few wake-ups
_delays: tuple[list[float], list[float]] = ([], [])  # in each direction


class _Direction:
    def __init__(self, source: socket.socket, target: socket.socket, number: int) -> None:
        self._source, self._target, self._measured = source, target, _delays[number]
        self._queue: Queue[tuple[float, bytes]] = Queue(_MOST_CHUNKS)
        self._received = self._sent = 0
        for task in (self._receive, self._send):
            threading.Thread(target=task, daemon=True).start()

    def _receive(self) -> None:
        buffer, last, flood = memoryview(bytearray(_CHUNK)), 0.0, 0
        with suppress(OSError):
            while size := self._source.recv_into(buffer):
                now = time.monotonic()
                self._queue.put((now, bytes(buffer[:size])))
                self._received += size
                flood = flood + 1 if now - last < _GATHER else 0
                if flood > 8 and size < _CHUNK // 32:
                    time.sleep(_GATHER)
                while self._received - self._sent > _MOST_BYTES:
                    time.sleep(0.001)
                last = time.monotonic()
        self._queue.put((time.monotonic(), b""))

    def _send(self) -> None:
        delay, free_since = float(sys.argv[3]), 0.0
        with suppress(OSError):
            while True:
                arrived, data = self._queue.get()
                if (wait := arrived + delay - time.monotonic()) > 0:
                    time.sleep(wait)
                if not data:
                    break
                if free_since <= arrived + delay:  # else the receiver kept it waiting
                    self._measured.append(time.monotonic() - arrived)
                self._target.sendall(data)
                self._sent, free_since = self._sent + len(data), time.monotonic()
        for each in (self._target, self._source):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        while data:
            self._sent = self._received
            _, data = self._queue.get()


def _accept(listener: socket.socket) -> None:
    while True:
        near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
        with suppress(OSError):
            far.connect(sys.argv[2])
        _Direction(near, far, 0)
        _Direction(far, near, 1)


def main() -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(sys.argv[1])
    os.chmod(sys.argv[1], 0o777)  # noqa: PTH101 (only the servers' user can enter its folder)
    listener.listen(128)
    threading.Thread(target=_accept, args=[listener], daemon=True).start()
    for _ in sys.stdin:
        medians = [sorted(each)[len(each) // 2] for each in _delays if each]
        print(2 * sum(medians) / max(1, len(medians)), time.process_time(), flush=True)
        for each in _delays:
            each.clear()


if __name__ == "__main__":
    main()
