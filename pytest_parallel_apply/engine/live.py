"""What `pa_live` gives."""

from collections.abc import Mapping

from ..measurements.live.lag import LagTrial
from ..measurements.live.sync_commit import SyncCommitTrial
from ..measurements.live.trial import Load
from ..settings import parsing
from ..workloads import catalog
from ..workloads.base import Workload
from .context import Context
from .result import Result


class Live:
    """Each method returns a cell to assert on. What is not given comes from `--pa-live-*`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def lag(
        self,
        workload: Workload | str,
        workers: int = 4,
        *,
        rate: float | str | None = None,
        clients: int | None = None,
        seconds: int | None = None,
        subscriptions: int | None = None,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
    ) -> Result:
        """How far behind the subscriber runs. `rate` is in txn/s, or a share such as "5%"."""
        own = {"rate": rate, "clients": clients, "seconds": seconds}
        setup = self._context.setup(settings, subscription, own, subscriptions)
        asked = None if rate is None else parsing.rate(str(rate))
        trial = LagTrial(setup, catalog.resolve(workload), workers, Load(clients, seconds), asked)
        return Result(self._context, trial)

    def sync_commit(
        self,
        workload: Workload | str,
        workers: int = 4,
        *,
        level: str | None = None,
        clients: int | None = None,
        seconds: int | None = None,
        subscriptions: int | None = None,
        settings: Mapping[str, object] | None = None,
        subscription: Mapping[str, object] | None = None,
    ) -> Result:
        """The publisher's throughput when its commits wait, with `synchronous_commit = level`."""
        own = {"level": level, "clients": clients, "seconds": seconds}
        setup = self._context.setup(settings, subscription, own, subscriptions)
        load = Load(clients, seconds)
        trial = SyncCommitTrial(setup, catalog.resolve(workload), workers, load, level)
        return Result(self._context, trial)
