"""The hottest functions of a drain, from Linux's perf."""

import os
import re
import select
import shutil
import signal
import subprocess
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..postgres.runner import Runner

_SHOWN = 8


class Perf:
    """A recording of some processes and of their later children. `note` says how it went."""

    def __init__(self, data: Path, pids: Sequence[int]) -> None:
        self._data = data
        self._process: subprocess.Popen[str] | None = None
        self._program = shutil.which("perf")
        if not self._program:
            self.note = "no hottest functions: perf is not installed"
            return
        data.parent.mkdir(exist_ok=True)
        self.note = f"perf data, for a flame graph: {data.parent.name}/{data.name}"
        (their_orders, orders), (answers, their_answers) = os.pipe(), os.pipe()
        command = [
            *(self._program, "record", "--event=cpu-clock", "--freq=1999", "-g", "--delay=-1"),
            *("--no-buildid", "--no-buildid-cache", f"--control=fd:{their_orders},{their_answers}"),
            *(f"--output={data}", f"--pid={','.join(map(str, pids))}"),
        ]
        if os.geteuid() != 0:  # by default, only root may see the kernel's part of a stack
            command.append("--user-callchains")
        self._process = subprocess.Popen(
            Runner().command(command, {}),
            stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=(their_orders, their_answers),
            text=True,
        )
        os.close(their_orders)
        os.close(their_answers)
        self._pipes = (orders, answers)
        with suppress(BrokenPipeError):  # its answer, or its exit, says that the drain may start
            os.write(orders, b"enable\n")
            select.select([answers], [], [], 20)

    def stop(self) -> None:
        if not self._process:
            return
        refused = self._process.poll() is not None
        self._process.send_signal(signal.SIGINT)
        complaint = " ".join(self._process.communicate()[1].split())
        for pipe in self._pipes:
            os.close(pipe)
        if refused:
            self._process = None
            self.note = f"no hottest functions: perf could not record ({complaint[:300]})"

    def hottest(self, roles: Mapping[int, str]) -> dict[str, dict[str, float]]:
        """For each role, its functions' shares of its samples."""
        if not self._process or not self._program:
            return {}
        command = [self._program, "script", f"--input={self._data}", "-G", "--fields=pid,ip,sym"]
        answer = Runner().run(command, {})
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for pid, symbol in re.findall(r"^ *(\d+) +[0-9a-f]+ (.+)$", answer.stdout, re.MULTILINE):
            if int(pid) in roles:
                counts[roles[int(pid)]][symbol.strip()] += 1
        if not counts:
            self.note = f"no hottest functions: perf took no samples {answer.stderr.strip()[:300]}"
        return {
            role: {name: round(n / count.total(), 4) for name, n in count.most_common(_SHOWN)}
            for role, count in counts.items()
        }
