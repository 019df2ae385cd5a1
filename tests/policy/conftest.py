"""Whole runs of the plugin, on a measurement that returns made-up timings. No server starts."""

import pytest

from pytest_parallel_apply import record
from pytest_parallel_apply.postgres import machine

_MADE_UP = """
import pytest

from pytest_parallel_apply import Result
from pytest_parallel_apply.judging.comparisons import Inability
from pytest_parallel_apply.measurements.base import Trial
from pytest_parallel_apply.measurements.drain import DrainTrial
from pytest_parallel_apply.record import Sample
from msgspec.structs import asdict


class MadeUp(Trial):
    facts, can_slice, own_sql = DrainTrial.facts, True, True

    def __init__(self, setup, name, workers, rate, unable, fields):
        super().__init__(setup, name, workers)
        self.rate, self.unable, self.fields = rate, unable, fields

    def run(self, arm, method="whole"):
        rate = self.rate(arm)
        fields = dict(worker_share=0.5, workers_started=arm.workers, started=1.0)
        fields |= dict(worker_share=0, workers_started=0) if arm.build in self.unable else {}
        fields |= self.fields(arm)
        fields |= asdict(self.cell(arm))
        return Sample(round=0, seconds=1000 / rate, transactions=1000, method=method, **fields)

    def run_round(self, arms, method, number):
        return [self.run(arm, method) for arm in arms]

    def inability(self, label):
        return Inability("it cannot") if label in self.unable else None


@pytest.fixture
def pa_drain(_pa_context):
    def drain(rate, workers=0, name="cell", unable="", fields=lambda arm: {}):
        return Result(_pa_context, MadeUp(_pa_context.setup(), name, workers, rate, unable, fields))

    return drain
"""


@pytest.fixture
def play(pytester, pg18, monkeypatch):
    """Run tests whose `pa_drain` takes a function from an arm to its rate. A letter is a build."""
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(machine.OtherWork, "_seconds", lambda _: 0.0)
    pytester.makeconftest(_MADE_UP)

    def play(source, *options, builds="ab", status):
        pytester.makepyfile(test_it=source)
        path = pytester.path / "test_it.py"
        path.write_text(f"import pytest\nfrom pytest_parallel_apply import *\n{path.read_text()}")
        bins = [f"--pa-bin={label}=pg18" for label in builds]
        plugins = ["-p", "no:hypothesispytest", "-p", "no:xdist"]
        result = pytester.runpytest_inprocess(
            *plugins, *bins, "--pa-out=out", "test_it.py", *options
        )
        assert status is None or result.ret == status
        results = pytester.path / "out/results.json"
        result.record = record.load(results) if results.exists() else None
        result.text = f"{result.stdout}\n{result.stderr}"
        return result

    return play
