"""The pytest entry point. Without a build it only declares options and fixtures that skip."""

import pytest

from . import options
from .fixtures import (
    _pa_context,
    _pa_schedule,
    pa_copy,
    pa_decode,
    pa_drain,
    pa_event,
    pa_live,
    pa_measure,
    pa_oracle,
    pa_pair,
    pa_survey,
    pa_tablesync,
)

__all__ = [
    "_pa_context",
    "_pa_schedule",
    "pa_copy",
    "pa_decode",
    "pa_drain",
    "pa_event",
    "pa_live",
    "pa_measure",
    "pa_oracle",
    "pa_pair",
    "pa_survey",
    "pa_tablesync",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


def pytest_configure(config: pytest.Config) -> None:
    if options.asked_for(config):
        from .start import start

        start(config)
