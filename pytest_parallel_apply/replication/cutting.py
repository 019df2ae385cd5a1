"""When a drain that is overdue may be cut short."""

from ..postgres import processes
from .link import Link


class Cutter:
    """A slow drain is cut; one that hangs must be left for the watchdog to report."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._overdue: tuple[int, float, float] | None = None
        self.at_a_commit = False

    def may_cut(self, applied: int, seconds: float) -> bool:
        """At the next commit, or if none comes though the processes are hard at work."""
        if self._overdue is None:
            self._overdue = applied, seconds, self._cpu()
        applied_then, since, cpu_then = self._overdue
        self.at_a_commit = applied != applied_then
        waited = seconds - since
        return self.at_a_commit or (waited > since / 3 and self._cpu() - cpu_then > waited / 5)

    def _cpu(self) -> float:
        return sum(usage.cpu for pid in self._link.roles() if (usage := processes.usage(pid)))
