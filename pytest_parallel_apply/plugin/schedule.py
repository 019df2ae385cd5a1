"""The built-in tests as questions to the engine, and the order in which they are answered."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import pytest

from ..engine.answering import Answers
from ..engine.choosing import Chooser, of_a_copy
from ..engine.context import Context
from ..engine.engine import Engine
from ..engine.events import Events
from ..engine.observations import Subject
from ..errors import BuildChanged
from ..events import scripts
from ..judging.timing_needs import Depth, Need
from ..measurements.base import Setup
from ..record import Record, Sample
from ..workloads.base import Workload
from ..workloads.recipe import Recipe
from .collection import BuiltInModule
from .plan import Plan

# Rough seconds on 2 CPUs, for the estimate of the time that is left.
_SECONDS = {Depth.NONE: 0.0, Depth.LOOK: 2.5, Depth.FULL: 9.0}
_SYNC_SECONDS = {Depth.NONE: 0.0, Depth.LOOK: 7.0, Depth.FULL: 90.0}
_CHECK_SECONDS = 2.5


def _module(item: pytest.Item) -> str:
    """Of a built-in test, such as "drain"."""
    return item.path.stem.removeprefix("test_") if isinstance(item.parent, BuiltInModule) else ""


def _parameters(item: pytest.Item) -> dict[str, Any]:
    return dict(getattr(item, "callspec").params)  # noqa: B009


def _script(item: pytest.Item) -> scripts.Script:
    return scripts.named(_parameters(item)["script"])


@contextmanager
def stopping_for_a_new_install() -> Iterator[None]:
    try:
        yield
    except BuildChanged as error:
        pytest.exit(str(error))


@dataclass
class _Part:
    """Built-in tests that share a survey and a batch of events. Each is queued on demand."""

    items: list[pytest.Item]
    plan: Plan
    engine: Engine
    is_named: Callable[[pytest.Item], bool]

    def of_module(self, module: str) -> list[pytest.Item]:
        return [item for item in self.items if _module(item) == module]

    @cached_property
    def answers(self) -> Answers:
        plan, pool = self.plan, self.engine.pool
        drained = {_parameters(item)["workload"].name for item in self.of_module("drain")}
        spares = plan.selection.survey_spares and plan.settings.comparing
        spares &= "drain" in plan.selection.modules
        subjects = []
        for item in self.of_module("survey"):
            recipe = Recipe(_parameters(item)["workload"], plan.settings.profile)
            stands_for = plan.stands_for.get(recipe.name, "")
            timed = spares or recipe.name in drained
            subjects.append(Subject(recipe, item.nodeid, self.is_named(item), timed, stands_for))
        return self.engine.survey(Setup(pool, "", pool.builds), subjects, with_timing=spares)

    @cached_property
    def events(self) -> Events:
        return self.engine.events(
            {_script(item): (item.nodeid, self.is_named(item)) for item in self.of_module("event")}
        )

    @cached_property
    def chooser(self) -> Chooser | None:
        if self.plan.selection.survey_spares and self.plan.settings.comparing:
            return Chooser(self.engine, self.answers.survey)
        return None


class Schedule:
    """Under pytest-xdist the order is xdist's, and a test waits until the engine has done all."""

    def __init__(self, config: pytest.Config, plan: Plan, engine: Engine) -> None:
        self._config, self._plan, self._engine = config, plan, engine
        self._is_a_worker = hasattr(config, "workerinput")
        self._items: list[pytest.Item] = []
        self._left: dict[str, pytest.Item] = {}
        self._owners: dict[str, int] = {}  # under xdist, the part of each test
        self._parts: dict[int, _Part] = {}
        self._needs: dict[str, Need] = {}
        self.seconds_done = 0.0  # of the tests, as they were estimated

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._items = list(session.items)
        self._left = {item.nodeid: item for item in self._items}
        if self._is_a_worker:
            count = getattr(self._config, "workerinput")["workercount"]  # noqa: B009
            self._owners = self._plan.division(list(self._left), count)

    def _part_of(self, test: str) -> _Part:
        """A plain run has one part. An xdist worker is given one, or at times a second."""
        number = self._owners.get(test, 1)
        if number not in self._parts:
            own = [item for item in self._items if self._owners.get(item.nodeid, 1) == number]
            self._parts[number] = _Part(own, self._plan, self._engine, self.is_named)
        return self._parts[number]

    def is_named(self, item: pytest.Item) -> bool:
        """Whether the user asked for this test's workload, or wrote the test."""
        by_id = item.nodeid in self._plan.selection.ids
        chosen = bool(self._plan.settings.workloads) and _module(item) not in ("oracle", "event")
        return not _module(item) or by_id or chosen

    def need_of(self, item: pytest.Item) -> Need:
        """How much timing this test needs. To tell, the engine may have to finish the survey."""
        if item.nodeid not in self._needs:
            need, module = Need(), _module(item)
            part = self._part_of(item.nodeid)
            if module == "drain" and part.chooser:
                need = part.chooser.of_a_drain(**_parameters(item))
            elif module == "tablesync" and part.chooser:
                need = part.chooser.of_a_sync(getattr(item, "callspec").id)  # noqa: B009
            elif module == "copy" and item.nodeid not in self._plan.selection.ids:
                need = of_a_copy(self._engine, **_parameters(item))
            self._needs[item.nodeid] = need
        return self._needs[item.nodeid]

    def is_answered(self, item: pytest.Item) -> bool:
        """Whether this test only has to tell what the engine has found."""
        if _module(item) == "event":
            return self._finished(self._part_of(item.nodeid).events).was_run(_script(item))
        if _module(item) != "survey":
            return False
        answers = self._part_of(item.nodeid).answers
        if self._is_a_worker:
            self._engine.reach_the_verdict()
        return answers.was_measured(_parameters(item)["workload"].name)

    def ask(self, context: Context, workload: Workload, setup: Setup) -> list[Sample]:
        """What `pa_survey` does."""
        if context.built_in:
            answers = self._part_of(context.test).answers
            subject = answers.survey.planned[workload.name]
        else:
            subject = Subject(
                Recipe(workload, self._plan.settings.profile), context.test, named=True
            )
            answers = self._engine.survey(setup, [subject], with_timing=False)
        if self._is_a_worker or not context.built_in:
            self._engine.finish()
        return answers.tell(context, subject, self._engine.has_a_verdict)

    def ask_of_an_event(self, context: Context, name: str) -> None:
        """What `pa_event` does."""
        script = scripts.named(name)
        if context.built_in:
            events = self._part_of(context.test).events
        else:
            events = self._engine.events({script: (context.test, True)})
        self._finished(events).tell(context, script)

    def _finished(self, events: Events) -> Events:
        while not events.is_done:
            self._engine.jobs.run_next()
        return events

    def rest(self) -> list[Record]:
        """What the engine has observed that no test has told."""
        part = self._part_of("")
        surveyed = "answers" in vars(part) and not self._is_a_worker
        told_late = part.answers.rest(self._engine.has_a_verdict) if surveyed else []
        return [*told_late, self._engine.follower.news()]

    @pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_runtestloop")
    def pytest_runtestloop_and_explain(self) -> Generator[None, object, object]:
        """After the verdict, unless the run was stopped, the engine explains what it found."""
        result = yield
        with stopping_for_a_new_install():
            self._engine.finish()
        return result

    @pytest.hookimpl(specname="pytest_runtestloop")
    def pytest_runtestloop_by_answers(self, session: pytest.Session) -> bool | None:
        """Each test runs as soon as its answer is known, so `-x` stops at the first finding."""
        others_order = self._is_a_worker or self._config.pluginmanager.has_plugin("dsession")
        only_lists = any(self._config.getoption(n, False) for n in ("collectonly", "setuponly"))
        if (
            others_order
            or only_lists
            or session.testsfailed
            or not self._part_of("").of_module("survey")
        ):
            return None
        own = [item for item in self._items if not _module(item)]
        following = dict(pairwise(own))
        with stopping_for_a_new_install():
            for item in self._in_order(own):
                # Which built-in test comes next is not known yet. All they share is the session.
                nextitem: Any = following.get(item, session) if len(self._left) > 1 else None
                item.ihook.pytest_runtest_protocol(item=item, nextitem=nextitem)
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if session.shouldstop:
                    raise session.Interrupted(session.shouldstop)
        return True

    def _in_order(self, own: list[pytest.Item]) -> Iterator[pytest.Item]:
        yield from own
        part = self._part_of("")
        answers, chooser, drains = part.answers, part.chooser, part.of_module("drain")
        yield from (item for item in drains if chooser and chooser.comes_first(**_parameters(item)))
        events = part.events if part.of_module("event") else None
        while not self._engine.has_a_verdict:
            self._engine.jobs.run_next()
            if events and events.is_done:
                tests = [
                    *events.failing_tests(),
                    *(item.nodeid for item in part.of_module("event")),
                ]
                yield from (self._left[test] for test in tests if test in self._left)
                events = None
            yield from (self._left[test] for test in answers.failing_tests() if test in self._left)
        if chooser:
            drains.sort(key=lambda item: chooser.rank(_parameters(item)["workload"]))
        for item in (*part.of_module("survey"), *drains, *self._items):
            if item.nodeid in self._left:
                yield item

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if item := self._left.pop(nodeid, None):
            self.seconds_done += self._seconds(item)

    def seconds_left(self) -> float:
        """Of the tests and of the engine's jobs, by their estimates."""
        of_the_engine = self._engine.jobs.seconds_left + self._engine.follower.seconds_left
        return of_the_engine + sum(map(self._seconds, self._left.values()))

    def _seconds(self, item: pytest.Item) -> float:
        module, need = _module(item), self._needs.get(item.nodeid)
        if module in ("survey", "event") or "_pa_context" not in getattr(item, "fixturenames", ()):
            return 0
        if module == "oracle":
            return _CHECK_SECONDS
        depth = need.depth if need else Depth.FULL
        if not need and (chooser := vars(self._part_of(item.nodeid)).get("chooser")):
            depth = chooser.guess(**_parameters(item)) if module == "drain" else Depth.LOOK
        return (_SYNC_SECONDS if module == "tablesync" else _SECONDS)[depth]
