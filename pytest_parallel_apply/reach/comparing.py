"""Finding what each candidate changes: by its patch's lines, or else by function."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Literal

from ..errors import UsageError
from ..postgres.build import Build
from ..postgres.valgrind import base_name
from ..record import Change, Place
from ..record.reach import SETTINGS, VARIABLE
from ..settings.model import Settings
from ..settings.parsing import nearest, printable
from . import by_line, debug_info, machine_code, patches
from .changes import Changes, Target
from .machine_code import Function, Program
from .patches import Patched

# These are read even if they are the same in both builds, since a patch's lines may lie in them.
_OF_REPLICATION = ("postgres", "pgoutput.so", "libpqwalreceiver.so")
_CLIENTS = ("initdb", "pgbench", "psql")
_IS_NO_CODE = re.compile(r"^doc/|^src/(test|tools)/|/(t|sql|expected)/|(README|\.md|\.sgml)$")
_LARGE = 2 << 20  # bytes; such a program is worth a process of its own


def of_the_run(settings: Settings, builds: Sequence[Build]) -> dict[str, Changes]:
    labels, given = [build.label for build in builds], defaultdict(list)
    for label, path in settings.patch:
        if label and label not in labels:
            raise UsageError(
                f"--pa-patch: no build has the label {label!r}{nearest(label, labels)}"
            )
        if label == labels[0] and len(labels) > 1:
            raise UsageError(f"--pa-patch: {label} is the baseline; a patch is of a later build")
        given[label or labels[-1]].append(path)
    found = {}
    for number, build in enumerate(builds):
        other = builds[number - 1 if settings.against == "previous" else 0] if number else None
        files = patches.read(given[build.label]) if build.label in given else None
        if (other or files is not None) and not settings.calibrate:
            found[build.label] = _of_build(build, other, files, settings.survey == "off")
    return found


def _of_build(
    build: Build, other: Build | None, files: Mapping[str, Patched] | None, off: bool
) -> Changes:
    new, old = _programs(build), _programs(other) if other else None
    if other and (unlike := other.is_unlike(build)):
        return Changes(build.label, Change(unknown=unlike))
    if off and not (old and _are_equal(old, new)):
        return Changes(build.label, Change(unknown="--pa-survey=off runs nothing under Valgrind"))
    beyond, shape = _other_differences(build, other) if other else [], build.subscriber.code_shape
    if files is not None and shape and shape.link_time:
        found = between(build.label, old, new, None, beyond)
        found.facts.patch_unused = "lines cannot be followed in a build with link-time optimisation"
    else:
        found = between(build.label, old, new, files, beyond, build.subscriber.assertions)
    return replace(found, against=other.label if other else "")


def _programs(build: Build) -> dict[str, Path]:
    """The server's program and its libraries."""
    files = build.subscriber.files
    return {name: path for name, path in files.items() if name == "postgres" or ".so" in name}


def _other_differences(build: Build, other: Build) -> list[str]:
    new, old = build.subscriber.contents, other.subscriber.contents
    names = (new.keys() | old.keys()) - {*_programs(build), *_programs(other), *_CLIENTS}
    found = sorted(name for name in names if new.get(name) != old.get(name))
    return [*found, SETTINGS] if build.chosen != other.chosen else found


def _are_equal(old: Mapping[str, Path], new: Mapping[str, Path]) -> bool:
    return old.keys() == new.keys() and all(filecmp.cmp(old[n], new[n], False) for n in new)


def _read(paths: Sequence[Path]) -> dict[Path, Program | UsageError]:
    """Reading a server's program keeps Python busy for seconds, so each gets a process."""
    large = [path for path in paths if path.stat().st_size > _LARGE]
    found: dict[Path, Program | UsageError] = {}
    with (
        ProcessPoolExecutor(mp_context=get_context("fork"))
        if large[1:]
        else ThreadPoolExecutor() as pool
    ):
        tasks = {
            path: pool.submit(machine_code.read, path) for path in dict.fromkeys([*large, *paths])
        }
        for path, task in tasks.items():
            try:
                found[path] = task.result()
            except UsageError as error:
                found[path] = error
    return found


def between(
    label: str,
    old: Mapping[str, Path] | None,
    new: Mapping[str, Path],
    files: Mapping[str, Patched] | None = None,
    beyond: Sequence[str] = (),
    has_assertions: bool = False,
) -> Changes:
    """`old` and `new` are each build's programs, by name. A lone build has no `old`.

    `beyond` names whatever else differs.
    """
    if old and _are_equal(old, new):
        same: Literal["files", "code"] = "code" if {*beyond} - {SETTINGS} else "files"
        return Changes(label, Change(same=same, beyond_functions=list(beyond)))
    names = [
        name
        for name, path in new.items()
        if name in _OF_REPLICATION
        or not (old and name in old and filecmp.cmp(old[name], path, False))
    ]
    read = _read([each[name] for each in (new, old or {}) for name in names if name in each])
    programs: dict[Path, Sequence[Function]] = {}
    changed: dict[Path, Sequence[Function]] = {}
    beyond, differing = list(beyond), set[str]()
    for name in names:
        now, before = read[new[name]], read[old[name]] if old and name in old else Program([], {})
        if isinstance(now, UsageError) or isinstance(before, UsageError):
            if name in _OF_REPLICATION or len(names) == 1:
                own = isinstance(now, UsageError)
                why = f"{label}'s {name} {now}" if own else f"the other build's {name} {before}"
                return Changes(label, Change(unknown=printable(why)))
            beyond.append(name)
            continue
        programs[new[name]] = now.functions
        if old:
            changed[new[name]] = machine_code.changed(before.functions, now.functions)
            differing |= machine_code.with_other_constants(before.functions, now.functions)
            beyond += (VARIABLE + each for each in machine_code.changed_variables(before, now))
    if old and not any(changed.values()):
        beyond += (f"a constant in {function}" for function in sorted(differing))
        return Changes(label, Change(same="code", beyond_functions=beyond))
    found = _places(label, programs, changed or None, files, has_assertions)
    found.facts.beyond_functions = beyond
    differing |= {base_name(each.name) for functions in changed.values() for each in functions}
    return replace(found, only_functions=frozenset(differing) if old and not beyond else None)


def _places(
    label: str,
    programs: Mapping[Path, Sequence[Function]],
    changed: Mapping[Path, Sequence[Function]] | None,
    files: Mapping[str, Patched] | None,
    has_assertions: bool,
) -> Changes:
    unused = ""
    if files is not None:
        try:
            return _by_line(label, dict(files), programs, changed, has_assertions)
        except UsageError as error:
            unused = printable(str(error))
    if not changed:
        return Changes(label, Change(unknown=unused))
    names = Counter(f.name for functions in programs.values() for f in functions)
    ambiguous = any(names[f.name] > 1 for functions in changed.values() for f in functions)
    return Changes(label, Change(patch_unused=unused), _by_function(changed), ambiguous)


def _by_line(
    label: str,
    files: dict[str, Patched],
    programs: Mapping[Path, Sequence[Function]],
    changed: Mapping[Path, Sequence[Function]] | None,
    has_assertions: bool,
) -> Changes:
    if not files:
        raise UsageError("the patch is empty")
    if not (targets := by_line.targets(files, programs, changed, has_assertions)):
        raise UsageError("the patch has no line with code in it")
    shown = {target.place.file for target in targets}
    hunks = {file: list(by_line.hunks(files[file])) for file in files if file in shown}
    unfollowed = [file for file in files if file not in shown and not _IS_NO_CODE.search(file)]
    # A macro, or a line that left no mark, changes functions that have none of these lines.
    covered = {symbol for target in targets for symbol in target.symbols}
    targets += [t for t in _by_function(changed or {}) if not t.symbols & covered]
    return Changes(label, Change(hunks=hunks, unfollowed=unfollowed), targets, by_address=True)


def _by_function(changed: Mapping[Path, Sequence[Function]]) -> list[Target]:
    parts: dict[tuple[str, str], set[int]] = defaultdict(set)
    for path, functions in changed.items():
        with debug_info.of(path) as info:
            for each in functions:
                file = info.file_at(each.start) if info else ""
                parts[base_name(each.name), file].update(range(each.start, each.end))
    return [
        Target(Place(name, file, []), frozenset([name]), addresses)
        for (name, file), addresses in parts.items()
    ]
