"""Which tests run: the project's own, the built-in ones, or both."""

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import pytest

from ..errors import UsageError
from ..measurements import registry
from ..settings.model import Settings
from .fixtures import NAMES

_ORACLE, _SURVEY, _EVENT = "oracle", "survey", "event"
_PACKAGE = "pytest_parallel_apply"
_FOREIGN = ("pyvenv.cfg", "conda-meta", _PACKAGE)  # an environment, or a checkout of this plugin
_BUILT_IN_ID = re.compile(r"(?:\.{1,2}/)*(pa(?:/|/test_\w+\.py(?:::.*)?)?)")


@dataclass(frozen=True)
class Selection:
    own_tests: bool
    paths: list[str]  # what pytest itself collects
    modules: tuple[str, ...]  # the built-in suite's, without `test_`
    ids: list[str]  # built-in ids given as arguments
    survey_spares: bool = False  # whether the survey decides which of the catalog's cells are timed


def select(config: pytest.Config, settings: Settings) -> Selection:
    given = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
    ids, paths = [], []
    for argument in given:
        built_in = _BUILT_IN_ID.fullmatch(argument)
        if built_in and not (config.invocation_params.dir / argument.partition("::")[0]).exists():
            ids.append(built_in[1].rstrip("/"))
        else:
            paths.append(argument)
    if settings.calibrate:
        return Selection(False, [], ("calibrate",), ids)
    if not given and any(map(_uses_fixtures, _test_files(config))):
        paths = config.args
    modules: tuple[str, ...] = ()
    if ids:
        known = (_SURVEY, _EVENT, *registry.modules(), _ORACLE)
        of_ids = (module for module in known if any(f"test_{module}.py" in i for i in ids))
        modules = tuple(of_ids)
        if "pa" in ids:
            modules = _modules(config, settings)
    elif settings.suite or not paths:
        modules = _modules(config, settings)
    keyword, named = config.getoption("keyword"), set(ids) - {"pa"}
    whole = modules == _by_default() and not (
        keyword or named or settings.workloads or settings.has_more_readers
    )
    by_default = modules and (
        (whole and settings.comparing and not settings.measure_only) or _SURVEY in keyword.lower()
    )
    asks_for_events = modules and not ids and _names_an_event(keyword)
    if _EVENT not in modules and (
        asks_for_events or (whole and by_default and settings.survey != "off")
    ):
        modules = (_EVENT, *modules)
    if settings.survey == "only":
        if any("test_survey.py" not in each for each in named):
            raise UsageError(
                "--pa-survey=only times nothing, so it cannot run other built-in tests"
            )
        modules, paths = (_SURVEY,), paths if given else []
    elif _SURVEY not in modules and (
        settings.survey == "on" or (by_default and not settings.survey)
    ):
        modules = (_SURVEY, *modules)
        ids = [*ids, "pa/test_survey.py"] if ids else ids
    spares = whole and _SURVEY in modules
    if not modules:
        _refuse_options_of_the_suite(config, given)
    return Selection(bool(paths), paths, modules, ids, spares)


def _names_an_event(keyword: str) -> bool:
    """Whether `-k` asks for the events, or for some by a script's name or a part of one."""
    words = {word.lower() for word in re.findall(r"(?<!not )\b\w+", keyword)}
    return any(_EVENT in word or re.search("(^|_)when(_|$)", word) for word in words)


def _refuse_options_of_the_suite(config: pytest.Config, given: list[str]) -> None:
    """The project's own tests take the place of the built-in ones, which alone have these."""
    for name in ("workloads", "copy", "live", "decode"):
        if config.getoption(f"pa_{name}"):
            own = given or [
                os.path.relpath(path) for path in _test_files(config) if _uses_fixtures(path)
            ]
            raise UsageError(
                f"--pa-{name} is for the built-in tests, but those of {own[0]} take their place: "
                "add --pa-suite to run both, or give `pa` as the path to run only the built-in ones"
            )


def _by_default() -> tuple[str, ...]:
    return (*(name for name, kinds in registry.modules().items() if kinds[0].by_default), _ORACLE)


def _modules(config: pytest.Config, settings: Settings) -> tuple[str, ...]:
    """Naming the workloads, or the axes of another measurement, narrows the suite to those."""
    named = [name for name, kinds in registry.modules().items() if kinds[0].is_named(settings)]
    if not named or (config.getoption("keyword") and {*named} <= {*_by_default()}):
        return _by_default()
    return (*named, _ORACLE) if settings.crashes else tuple(named)


def _test_files(config: pytest.Config) -> Iterator[Path]:
    patterns = [*config.getini("python_files"), "conftest.py"]
    closed = config.getini("norecursedirs")
    for start in config.args:
        if Path(start).is_file():
            yield Path(start)
        for folder, subfolders, files in os.walk(start):
            subfolders[:] = [
                name
                for name in subfolders
                if not any(fnmatch(name, pattern) for pattern in closed)
                and name not in ("site-packages", "dist-packages", _PACKAGE)
                and not any(os.path.exists(Path(folder, name, sign)) for sign in _FOREIGN)
            ]
            yield from (Path(folder, f) for f in files if any(fnmatch(f, p) for p in patterns))


def _uses_fixtures(path: Path) -> bool:
    """Found by reading, because importing a stranger's tests could fail or do anything."""
    try:
        source = path.read_bytes()
        if not any(name.encode() in source for name in NAMES):
            return False
        return any(isinstance(n, ast.arg) and n.arg in NAMES for n in ast.walk(ast.parse(source)))
    except SyntaxError:
        return True  # pytest will report it
    except OSError:
        return False
