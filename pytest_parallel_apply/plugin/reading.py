"""From the command line and the ini file to Settings, and back to a command line."""

import os
import random
import re
import shlex
from collections.abc import Callable, Collection
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest

from ..errors import UsageError
from ..postgres.release import is_release
from ..record import MAX_ROUNDS, unique
from ..settings import known_file, parsing
from ..settings import model as settings
from ..settings.model import Settings
from ..settings.parsing import THRESHOLDS, integer, integers, printable, thresholds
from ..workloads.catalog import hides_a_folder
from .options import OPTIONS, Option

_APART = (
    *(("copy", other) for other in ("live", "calibrate", "instructions", "force_streaming")),
    *(("copy", f"sync_{axis}") for axis in ("busy", "tables", "rows")),
    ("measure_only", "calibrate"),
    *(
        ("decode", other)
        for other in ("live", "copy", "subscriptions", "calibrate", "instructions")
    ),
    *((one, other) for one in ("subscriptions", "standby") for other in ("copy", "instructions")),
    ("shard", "calibrate"),
)
_ONLY_TIMED = ("live", "subscriptions", "decode", "standby", "calibrate")
_TAKE_PATHS = (
    "--pa-bin",
    "--pa-publisher",
    "--pa-workloads",
    "--pa-patch",
    "--pa-known",
    "--pa-out",
    "--pa-work-dir",
)


def _path(base: Path, text: str) -> Path:
    if not text.strip():
        raise UsageError("the path is empty")
    return base / os.path.expanduser(text)


def _where(base: Path, text: str) -> str:
    return text.strip() if is_release(text.strip()) else str(_path(base, text))


def _labelled(base: Path, text: str) -> tuple[str, str]:
    """`[LABEL=]PLACE`. A path may itself hold an equals sign."""
    label, equals, where = text.partition("=")
    return (label, where) if equals and not os.path.exists(_path(base, text)) else ("", text)


def _build(base: Path, text: str) -> tuple[str, str]:
    label, where = _labelled(base, text)
    if not label.isprintable() or len(label) > 100:
        raise UsageError("a label must be printable, and at most 100 characters")
    return label.strip(), _where(base, where)


def _patch(base: Path, text: str) -> tuple[str, Path]:
    label, where = _labelled(base, text)
    return label.strip(), _path(base, where)


def _workloads(base: Path, text: str) -> tuple[str, ...]:
    def located(name: str) -> str:
        folder = not hides_a_folder(name) and ("/" in name or os.path.isdir(_path(base, name)))
        return str(_path(base, name)) if folder else name

    whole = os.path.isdir(_path(base, text))  # a folder may have a comma in its path
    return tuple(map(located, [text] if whole else parsing.items(text)))


def _cut(text: str) -> float:
    if 0 < (value := parsing.factor(text)) < 2:
        raise UsageError(f"{text} would cut arms that are not slow: give 2 or more, or 0")
    return value


_WITH_BASE: dict[str, Callable[[Path, str], Any]] = {
    "bin": _build,
    "publisher": _where,
    "workloads": _workloads,
    "patch": _patch,
    "known": lambda base, text: known_file.read(_path(base, text)),
    "out": _path,
    "work_dir": _path,
}
_PARSERS: dict[str, Callable[[str], Any]] = {
    "commit": str.strip,
    "user": str.strip,
    "set": parsing.assignment,
    "subscription": parsing.assignment,
    "profile": lambda text: settings.PROFILES[parsing.choice(text, list(settings.PROFILES))],
    **{name: partial(thresholds, parse) for name, parse in THRESHOLDS.items()},
    "against": partial(parsing.choice, choices=("first", "previous")),
    "survey": partial(parsing.choice, choices=("on", "only", "off")),
    "cache": partial(parsing.choice, choices=("on", "off")),
    "allow_log": parsing.regex,
    "min_reach": parsing.share,
    "shard": parsing.shard,
    "subscriptions": partial(parsing.for_a_label, low=1, high=settings.MAX_SUBSCRIPTIONS),
    "decode": parsing.plugin,
    "readers": partial(integers, low=1, high=settings.MAX_READERS),
    "delay": parsing.delay,
    "live_rate": parsing.rate,
    "live_clients": partial(integer, low=1, high=settings.MAX_CLIENTS),
    "live_time": parsing.whole_seconds,
    "live_sync": partial(parsing.choice, choices=settings.SYNC_LEVELS),
    "workers": partial(integers, low=0, high=settings.MAX_WORKERS),
    "sync_workers": partial(integers, low=1, high=settings.MAX_WORKERS),
    "sync_busy": partial(integers, low=0, high=settings.MAX_BUSY),
    "sync_tables": partial(integers, low=1, high=settings.MAX_TABLES),
    "sync_rows": partial(integers, low=0, high=settings.MAX_TABLE_ROWS),
    "crashes": partial(integer, low=1, high=1000),
    "rounds": partial(integer, low=1, high=MAX_ROUNDS),
    "max_rounds": partial(integer, low=1, high=MAX_ROUNDS),
    "transactions": partial(integer, low=1, high=settings.MAX_TRANSACTIONS),
    "seed": partial(integer, low=0, high=2**32),
    "cut": _cut,
    "cpus": parsing.cpus,
    **dict.fromkeys(
        ("sync_time", "calibrate", "time_budget", "drain_time", "hang_time"), parsing.duration
    ),
}


def read(config: pytest.Config) -> Settings:
    _refuse_detached_paths(config)
    _refuse_misspelt_keys(config)
    _refuse_a_table_of_our_own(config)
    values = {o.name: value for o in OPTIONS if (value := _value(config, o)) is not None}
    values.setdefault("seed", random.SystemRandom().randrange(100_000))
    if len(values["bin"]) > settings.MAX_BUILDS:
        raise UsageError(f"--pa-bin: the limit is {settings.MAX_BUILDS} builds")
    if "calibrate" in values:
        if len(values["bin"]) > 1:
            raise UsageError("--pa-calibrate runs one build against itself: give one --pa-bin")
        values["bin"] *= 2
    if "calibrate" in values and values["live"]:
        raise UsageError("--pa-calibrate times drains: leave --pa-live out")
    if "readers" in values:
        values.setdefault("decode", parsing.Plugin("pgoutput"))
    timing = [name for name in _ONLY_TIMED if values.get(name)]
    if (values.get("survey") == "only" and timing) or (
        values.get("survey") == "on" and "calibrate" in timing
    ):
        raise UsageError(f"--pa-survey={values['survey']} cannot go with --pa-{timing[-1]}")
    for name in ("decode", "standby"):
        if values.get(name) and "delay" in values:
            raise UsageError(f"--pa-{name} cannot go with --pa-delay")
    for one, other in _APART:
        if values.get(one) and values.get(other):
            flags = (f"--pa-{name.replace('_', '-')}" for name in (one, other))
            raise UsageError(" cannot go with ".join(flags))
    if values.get("survey") == "only" and (values["copy"] or "delay" in values):
        raise UsageError("--pa-survey=only times nothing: leave --pa-copy and --pa-delay out")
    if values["measure_only"] and values.get("survey") in ("on", "only"):
        raise UsageError("--pa-measure-only cannot go with the survey, which gates counts")
    for name in {"patch", "min_reach"} & values.keys():
        flag = f"--pa-{name.replace('_', '-')}"
        if "calibrate" in values or values.get("survey") == "off":
            other = "calibrate" if "calibrate" in values else "survey=off"
            raise UsageError(f"{flag} cannot go with --pa-{other}, which follows no code")
    if "min_reach" in values and "patch" not in values and len(values["bin"]) == 1:
        raise UsageError("--pa-min-reach needs a change: add a second --pa-bin, or --pa-patch")
    if values.get("perf") and "out" not in values:
        raise UsageError("--pa-perf needs --pa-out, to keep its data in")
    return Settings(**values)


def _value(config: pytest.Config, option: Option) -> Any:
    try:
        in_file = config.getini(option.key)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{option.key}: {error}") from None
    typed = config.getoption(option.key)
    if not option.metavar:
        return bool(typed or in_file)
    here = config.invocation_params.dir
    sources = [(option.flag, here, text) for text in typed or []]
    if not typed or option.repeats == "after ini":
        home = config.inipath.parent if config.inipath else here
        sources[:0] = [(option.key, home, str(text)) for text in in_file]
    found = []
    for name, base, text in sources:
        try:
            with_base = _WITH_BASE.get(option.name)
            found.append(with_base(base, text) if with_base else _PARSERS[option.name](text))
        except UsageError as error:
            raise UsageError(f"{name}={text}: {error}") from None
    if not found or option.repeats == "no":
        return found[-1] if found else None
    if option.name in (*THRESHOLDS, "known"):
        return tuple(threshold for line in found for threshold in line)
    return tuple(unique(x for xs in found for x in xs) if option.metavar == "LIST" else found)


def _refuse_detached_paths(config: pytest.Config) -> None:
    """pytest takes the DIR of `--pa-bin DIR` for a test path, and looks for its ini file there."""
    words = [
        *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")),
        *map(str, config.invocation_params.args),
    ]
    for flag, value in pairwise(words):
        if flag in _TAKE_PATHS and os.path.exists(config.invocation_params.dir / value):
            raise UsageError(
                f"write {flag}={value}, with `=`: after a space, pytest takes the path for its "
                "rootdir and may drop the project's configuration"
            )


def _refuse_misspelt_keys(config: pytest.Config) -> None:
    """pytest would only warn, and the run could pass without the floor that the key was to set."""
    for key in sorted(config._get_unknown_ini_keys()):
        hint = parsing.nearest(key, [option.key for option in OPTIONS], cutoff=0.75)
        if key.lower().lstrip("-").startswith(("pa_", "pa-")):
            hint = hint or "; `pytest --help` lists those that start with pa_"
            raise UsageError(f"the configuration has the unknown key {key}{hint}")


def _refuse_a_table_of_our_own(config: pytest.Config) -> None:
    """Nothing would read it."""
    heading = re.compile(r"(?im)^\s*\[(tool[.:])?(pytest\.)?\"?(pytest[-_])?parallel[-_]apply\b.*")
    names = ("pyproject.toml", "pytest.toml", "pytest.ini", "tox.ini", "setup.cfg")
    for path in unique([config.inipath, *(config.rootpath / name for name in names)]):
        text = path.read_text(errors="replace") if path and path.is_file() else ""
        if found := heading.search(text):
            raise UsageError(
                f"{path}: nothing reads {found[0].strip()}; put keys such as pa_min_speedup with "
                "pytest's own, under [tool.pytest.ini_options] or [pytest]"
            )


def output_folder(config: pytest.Config) -> Path | None:
    """`--pa-out`, even if some other option is bad."""
    try:
        folder: Path | None = _value(config, next(o for o in OPTIONS if o.name == "out"))
    except UsageError:
        return None
    return folder


def typed_options(
    config: pytest.Config, seed: int, without: Collection[str], with_ini: bool = False
) -> list[str]:
    """The options that repeat this run. `with_ini` is for a reader who lacks the ini file."""
    words = []
    for option in OPTIONS:
        typed = config.getoption(option.key)
        if option.name in ("seed", *without):
            continue
        if not option.metavar:
            words += [option.flag] if typed or (with_ini and config.getini(option.key)) else []
            continue
        applies = with_ini and (not typed or option.repeats == "after ini")
        in_file = config.getini(option.key) if applies else []
        words += [printable(f"{option.flag}={text}") for text in (*in_file, *(typed or []))]
    return [*words, f"--pa-seed={seed}"]
