"""Finding what each candidate changes: by its patch's lines, or else by function."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..errors import UsageError
from ..postgres.build import Build
from ..postgres.valgrind import base_name
from ..record import Change, Place
from ..settings.model import Settings
from ..settings.parsing import nearest, printable
from . import by_line, debug_info, machine_code, patches
from .changes import Changes, Target
from .machine_code import Function
from .patches import Patched

_LIBRARIES = ("pgoutput", "libpqwalreceiver")
_FOLDERS = ("lib*", "lib*/*", "lib*/*/postgresql")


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
    return between(build.label, old, new, files)


def _programs(build: Build) -> dict[str, Path]:
    bindir = build.subscriber.bindir
    found = {"postgres": bindir / "postgres"}
    for name in _LIBRARIES:
        paths = (path for each in _FOLDERS for path in bindir.parent.glob(f"{each}/{name}.so"))
        if path := next(paths, None):
            found[name] = path
    return found


def _are_equal(old: Mapping[str, Path], new: Mapping[str, Path]) -> bool:
    return old.keys() == new.keys() and all(filecmp.cmp(old[n], new[n], False) for n in new)


def between(
    label: str,
    old: Mapping[str, Path] | None,
    new: Mapping[str, Path],
    files: Mapping[str, Patched] | None = None,
) -> Changes:
    """`old` and `new` are each build's programs, by name. A lone build has no `old`."""
    if old and _are_equal(old, new):
        return Changes(label, Change(same="files"))
    paths, read = [*new.values(), *(old or {}).values()], {}
    with ThreadPoolExecutor() as pool:
        for path, task in [(path, pool.submit(machine_code.functions, path)) for path in paths]:
            try:
                read[path] = task.result()
            except UsageError as error:
                whose = f"{label}'s" if path in new.values() else "the other build's"
                return Changes(label, Change(unknown=printable(f"{whose} {path.name} {error}")))
    programs = {path: read[path] for path in new.values()}
    changed = None
    if old:
        before = {name: read[path] for name, path in old.items()}
        changed = {p: machine_code.changed(before.get(n, []), read[p]) for n, p in new.items()}
        if not any(changed.values()):
            return Changes(label, Change(same="code"))
    unused = ""
    if files is not None:
        try:
            return _by_line(label, dict(files), programs, changed)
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
) -> Changes:
    if not files:
        raise UsageError("the patch is empty")
    if not (targets := by_line.targets(files, programs, changed)):
        raise UsageError("the patch has no line with code in it")
    shown = {target.place.file for target in targets}
    hunks = {file: list(by_line.hunks(files[file])) for file in files if file in shown}
    return Changes(label, Change(hunks=hunks), targets, by_address=True)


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
