"""Whole comparisons, surveys included, in a made-up world. No server starts."""

from dataclasses import dataclass, field
from unittest import mock

import pytest
from msgspec.structs import replace

from pytest_parallel_apply import record
from pytest_parallel_apply.engine import oracle
from pytest_parallel_apply.errors import (
    Diagnosis,
    FailureKind,
    Hang,
    InstrumentError,
    InvalidDrain,
    Killed,
    MachineError,
    WrongRows,
)
from pytest_parallel_apply.events import runner, scripts
from pytest_parallel_apply.measurements.drain import DrainTrial
from pytest_parallel_apply.measurements.tablesync import SyncTrial
from pytest_parallel_apply.postgres import machine
from pytest_parallel_apply.reach import comparing
from pytest_parallel_apply.reach.changes import Changes, Target
from pytest_parallel_apply.record import Change, Message, Place, Sample
from pytest_parallel_apply.replication import probe
from pytest_parallel_apply.replication.pool import Pool
from pytest_parallel_apply.settings.model import PROFILES
from pytest_parallel_apply.survey.bench import Bench
from pytest_parallel_apply.survey.runs import Broken, Reading
from pytest_parallel_apply.workloads import catalog, scenarios
from pytest_parallel_apply.workloads.composed import covering

COMPOSED = ["update+toast+row_filter", "delete+indexes"]
LEAKS = {"leak": 64, "large leak": 9000, "another leak": 500}  # all in one memory context
# Instructions in two functions. The limit is 1.11e4.
WORK = {"work": 5e4, "just under": 1.1e4, "just over": 1.12e4, "a little": 2e3}
OTHER_WORK = {"other work": 5e4, "a little other": 3e3}
EVENTS = ["enable_when_new", "enable_when_idle", "drop_when_idle"]


def _crash(_):
    error = InvalidDrain("replication failed")
    summary = "the worker was terminated by signal 11"
    error.diagnosis = Diagnosis(FailureKind.CRASH, "subscriber", "signal 11", summary)
    return error


def _hang_on(lock):
    def hang(_):
        error = Hang(f"apply hangs, the leader on Lock/{lock}")
        error.lock = lock
        return error

    return hang


ERRORS = {
    "hang on a table": _hang_on("relation"),
    "hang on a worker": _hang_on("applytransaction"),
    "crash": _crash,
    "error": lambda label: InvalidDrain(f"{label}'s subscriber could not go on"),
    "race": lambda label: InvalidDrain("the origin is already active"),
    "wrong rows": lambda label: WrongRows(f"wrong rows on {label}'s subscriber"),
    "killed": lambda label: Killed("pgbench was ended by signal 9"),
    "valgrind": lambda label: InstrumentError("valgrind: the impossible happened"),
    "disk": lambda label: MachineError("the disk is full"),
}


@dataclass
class Step:
    """One workload on one build. `build` is 0 for the baseline, and 1 for the candidate."""

    number: int
    build: int
    workload: str
    how: str  # an instrument, "timed" or "oracle"
    alone: bool = True
    servers: int = 0  # equal for steps that had the same ones
    at_once: int = 1  # how many runs the bench had


@dataclass
class World:
    """`effects` gives the names of what a step shows: symptoms, and keys of ERRORS."""

    effects: object = lambda step: ()
    changed: str = ""  # the one function in which the builds differ
    labels: tuple = ("old", "new")
    parallel: bool = False  # whether the builds hand every transaction to workers
    steps: list = field(default_factory=list)
    restarts: int = 0  # how often all servers were discarded
    at_once: int = 1

    def shows(self, label, workload, how, alone=True):
        step = Step(len(self.steps), self.labels.index(label), workload, how, alone, self.restarts)
        step.at_once = self.at_once
        self.steps.append(step)
        shown = set(self.effects(step) or ())
        for name in sorted(shown & ERRORS.keys()):
            error = ERRORS[name](label)
            error.build, error.workload = label, workload
            raise error
        return shown

    def take(self, runs, has_time):
        taken, self.at_once = {}, len(runs)
        for run in runs if has_time() else ():
            try:
                taken[run] = {name: self.reading(run, name) for name in run.stream.names}
            except MachineError:
                raise
            except (InvalidDrain, Killed, InstrumentError) as error:
                taken[run] = Broken(error)
        return taken

    def reading(self, run, name):
        how = str(run.instrument)
        shown = self.shows(run.build, name, how, len(run.stream.names) == 1)
        sample = Sample(
            build=run.build, workload=name, workers=0, round=0, seconds=1, transactions=100
        )
        if how == "large":
            sample.values = {"apply_cpu": 9e4 if "square" in shown else 3e4, "decode_cpu": 1e4}
            return Reading([sample])
        if how in ("native", "workers", "long"):
            leak = sum(size for symptom, size in LEAKS.items() if symptom in shown)
            sample.values = {"apply_leak": 0, "decode_leak": leak}
            if name == "four_subscriptions":
                sample.values["decode_cpu"] = 900 if "square" in shown else 300
            sample.values["apply_memory"] = 90 if "peak" in shown else 3
            sample.leaks = {"decode_leak": {"cache": leak}} if leak else {}
            if "warning" in shown:
                sample.messages = [Message(level="WARNING", text="oops", example="oops", count=300)]
            return Reading([sample])
        added = {
            function: sum(work[symptom] for symptom in shown & work.keys() if how == "apply")
            for function, work in (("planted", WORK), ("another", OTHER_WORK))
        }
        sample.values = {f"{how}_instructions": 1e5 + sum(added.values())}
        sample.functions = {"main": 1e5, **added}
        functions = {"main", f"in_{how}", f"in_{name}"}
        places = {0} & {0 if self.changed in functions else None}
        samples = [] if how == "trace" else [sample] * (2 if run.stream.confirming else 1)
        return Reading(samples, functions, places if self.labels.index(run.build) else None)

    def events(self, turns, has_time):
        for turn in turns if has_time() else ():
            try:
                shown = self.shows(turn.build, turn.script.name, "event")
            except MachineError:
                raise
            except (InvalidDrain, Killed, InstrumentError) as error:
                turn.error = error
                continue
            turn.transcript = ["sleep 1"]
            turn.sample = Sample(
                build=turn.build,
                workload=turn.script.name,
                workers=0,
                round=0,
                seconds=1,
                transactions=1,
            )
            turn.sample.values = {"event_time": 5.0 if "stall" in shown else 0.02}
            if "hang" in shown:
                turn.sample.values["event_time"], turn.sample.endless = 12, "event_time"
                turn.sample.cut, turn.sample.shortfall = True, "we waited 12 s in vain for a row"

    def timed(self, trial, arms, method):
        samples = []
        for arm in arms:
            shown = self.shows(arm.build, trial.name, "timed")
            seconds = 2 if shown & {"work", "slow", "square"} else 1
            sample = Sample(**trial.cell(arm).where, round=0, seconds=seconds, transactions=100)
            samples.append(replace(sample, method=method, started=1.0))
        return samples

    def changes(self, settings, builds):
        if not self.changed:
            return {}
        target = Target(Place(self.changed, "", []), frozenset([self.changed]), ())
        found = Changes(self.labels[1], Change(), [target], False, self.labels[0], target.symbols)
        return {self.labels[1]: found}


@pytest.fixture
def compare(pytester, pg18, monkeypatch, tmp_path):
    """Run the default comparison on a few workloads. The result has `.record` and `.world`."""
    now = World()
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setitem(vars(PROFILES["quick"]), "workloads", ("hot10", "indep"))
    monkeypatch.setitem(vars(PROFILES["quick"]), "workers", (2,))
    monkeypatch.setattr(catalog, "catalog", lambda: [catalog.parse("truncate10")])
    monkeypatch.setattr(covering, "default_set", lambda _: list(map(catalog.parse, COMPOSED)))
    monkeypatch.setattr("pytest_parallel_apply.survey.count_cache.folder", lambda: tmp_path)
    monkeypatch.setattr(comparing, "of_the_run", lambda *given: now.changes(*given))
    monkeypatch.setattr(Bench, "take", lambda _, runs, has_time: now.take(runs, has_time))
    some_events = {name: scripts.named(name) for name in EVENTS}
    monkeypatch.setattr(scripts, "every", lambda: some_events)
    monkeypatch.setattr(runner, "run", lambda _, turns, has_time: now.events(turns, has_time))
    monkeypatch.setattr(machine.OtherWork, "_seconds", lambda _: 0.0)
    discard = Pool.discard

    def counted_discard(pool, pairs=None):
        now.restarts += pairs is None or not isinstance(pairs, list)
        discard(pool, pairs)

    monkeypatch.setattr(Pool, "discard", counted_discard)
    monkeypatch.setattr(Pool, "equip", lambda *_: None)
    monkeypatch.setattr(probe, "_try", lambda *_: "all" if now.parallel else "none")
    monkeypatch.setattr(DrainTrial, "explain", lambda *_: None)
    monkeypatch.setattr(DrainTrial, "inability", lambda *_: None)
    for kind in (DrainTrial, SyncTrial):
        monkeypatch.setattr(kind, "run_round", lambda t, arms, how, _: now.timed(t, arms, how))
    monkeypatch.setattr(
        oracle, "examine", lambda _, pair, *more: now.shows(pair.build.label, "fk", "oracle")
    )

    def compare(effects=World.effects, *options, status=None, **keys):
        nonlocal now
        now = World(effects, **keys)
        builds = [f"--pa-bin={label}=pg18" for label in now.labels]
        plugins = ["-p", "no:hypothesispytest", "-p", "no:xdist", "-p", "no:benchmark"]
        result = pytester.runpytest_inprocess(
            *plugins, *builds, "--pa-out=out", "--pa-seed=1", "--pa-cache=off", *options
        )
        assert result.ret == status or (status is None and result.ret in (0, 1, 5))
        result.record, result.world = record.load(pytester.path / "out"), now
        result.folder = pytester.path
        result.mail = " ".join((pytester.path / "out/mail.txt").read_text().split())
        return result

    # monkeypatch would put the others back in another order.
    with mock.patch.dict(scenarios.SCENARIOS, {"fk": scenarios.SCENARIOS["fk"]}, clear=True):
        yield compare
