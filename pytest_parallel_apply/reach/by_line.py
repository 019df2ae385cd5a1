"""The lines of a patch that have code in a build, if the patch fits that build."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import UsageError
from ..postgres.valgrind import base_name
from ..record import Line, Place
from . import c_text, debug_info, machine_code
from .changes import Target
from .debug_info import Source
from .machine_code import Function
from .patches import Patched

_NEXT_LINES = 3  # in which the code after a removal is looked for
_FEWEST_STATEMENTS = 4


def targets(
    files: dict[str, Patched],
    programs: Mapping[Path, Sequence[Function]],
    changed: Mapping[Path, Sequence[Function]] | None,
    has_assertions: bool,
) -> list[Target]:
    """Raises with the reason why lines cannot be gone by. `changed` is None for a lone build.

    `files` get the line numbers of the source, where that is still as it was compiled.
    """
    code = [file for file in files if file.endswith((".c", ".h"))]
    found: list[Target] = []
    compiled: set[str] = set()
    differing = 0
    for path, functions in programs.items():
        own = {function.start for function in changed[path]} if changed else set()
        with debug_info.of(path) as info:
            if not info:
                raise UsageError(f"its {path.name} has no line numbers: build it with -g1 or -g")
            sources = info.sources(code, own)
        starts = [function.start for function in functions]
        for file, source in sources.items():
            compiled.add(file)
            files[file] = _placed(file, files[file], source, path)
            raising = c_text.raising(files[file].known)
            idle = set() if has_assertions else c_text.assertions(files[file].known)
            for line in (line for line in _lines(files[file], source) if line not in idle):
                within = [functions[bisect_right(starts, a) - 1] for a in source.addresses[line]]
                differing += any(function.start in own for function in within)
                place = Place(source.function_at(line), file, [line], only_raises=line in raising)
                names = frozenset(base_name(function.name) for function in within)
                telling = _behind_a_jump(line, files[file], source, within, path)
                place.branch_free = not telling
                found.append(Target(place, names, telling))
    if absent := [file for file in code if _is_of_the_server(file) and file not in compiled]:
        raise UsageError(f"the patch does not match it, since it was not built from {absent[0]}")
    if changed is not None and 2 * differing < len(found):
        raise UsageError(
            "the patch does not match it, since the code at its lines is the same in both builds"
        )
    return found


def _behind_a_jump(
    line: int, patched: Patched, source: Source, within: Sequence[Function], program: Path
) -> set[int]:
    """The addresses that run only if the line does. A conditional move runs in any case."""
    addresses = source.addresses[line]
    if (condition := c_text.condition_of(line, patched.known)) is None:
        return addresses
    jumps = sorted(
        at for each in within for at in machine_code.jumps(program, each.start, each.end)
    )
    tested = (
        at
        for at in source.addresses.get(condition, ())
        if any(f.start <= at < f.end for f in within)
    )
    stretches = {bisect_left(jumps, at) for at in tested}
    return {at for at in addresses if bisect_left(jumps, at) not in stretches}


def _is_of_the_server(file: str) -> bool:
    """Some of the server's folders hold libraries, and files that others include."""
    built = ("access", "catalog", "commands", "executor", "replication", "postmaster")
    return (
        file.endswith(".c")
        and file.startswith(tuple(f"src/backend/{each}/" for each in built))
        and "pgrepack" not in file
    )


def _lines(patched: Patched, source: Source) -> list[int]:
    """Where code was only removed, the code that follows stands for it."""
    lines = patched.added & source.addresses.keys()
    for line, texts in patched.removed.items():
        if not all(map(c_text.is_blank, texts)) and not {line - 1, line} & patched.added:
            following = (n for n in range(line, line + _NEXT_LINES) if n in source.addresses)
            inside = all(text[:1].isspace() for text in texts if text)
            lines |= {*list(following)[:inside]}
    return sorted(lines)


def _placed(file: str, patched: Patched, source: Source, program: Path) -> Patched:
    with suppress(OSError):
        if source.path and source.path.stat().st_mtime <= program.stat().st_mtime:
            try:
                return patched.found_in(source.path.read_text(errors="replace").split("\n"))
            except ValueError as line:
                raise UsageError(f"the patch does not match it at {line} of {file}") from None
    _check_fit(file, patched, source)
    return patched


def _check_fit(file: str, patched: Patched, source: Source) -> None:
    """Comments have no code, and calls have."""
    odd = [
        n for n, text in patched.known.items() if c_text.is_blank(text) and n in source.addresses
    ]
    calls = [n for n, text in patched.known.items() if c_text.is_statement(text)]
    lacking = [n for n in calls if n not in source.addresses]
    if file.endswith(".c") and len(calls) >= _FEWEST_STATEMENTS and 2 * len(lacking) > len(calls):
        odd += lacking
    if odd:
        raise UsageError(
            f"the patch does not match it at line {min(odd)} of {file}; if it was applied with an "
            "offset, give the `git diff` of the tree that was built"
        )


def hunks(patched: Patched) -> Iterator[Line]:
    numbers: Collection[int] = {*patched.known, *patched.removed}
    for number in sorted(numbers):
        yield from (Line(0, "-", text) for text in patched.removed.get(number, ()))
        if number in patched.known:
            yield Line(number, "+" if number in patched.added else " ", patched.known[number])
