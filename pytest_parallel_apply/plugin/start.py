"""Switching the plugin on."""

import pytest

from ..errors import Error
from . import plan, remote
from .collection import Collection
from .executor import Executor
from .fixtures import EXECUTOR
from .progress import Progress
from .recorder import Recorder, claim_the_output, set_earlier_results_aside
from .signals import Signals


def start(config: pytest.Config) -> None:
    """Under pytest-xdist, tests run in the workers and only the controller keeps the record."""
    signals = Signals()
    claim_the_output(config)
    try:
        planned = plan.make(config)
        progress = Progress(config)
        plugins = [signals, Collection(planned)]
        if not hasattr(config, "workerinput"):
            plugins += [
                Recorder(config, planned),
                progress,
                remote.Controller(planned.settings, planned.changes),
            ]
    except Error as error:
        set_earlier_results_aside(config)
        raise pytest.UsageError(str(error)) from None
    executor = Executor(config, planned, progress, signals)
    config.pluginmanager.register(executor, EXECUTOR)
    for plugin in (executor.schedule, *plugins):
        config.pluginmanager.register(plugin)
