"""What a candidate changes, and which workloads ran it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from .cells import unique

SETTINGS = "their settings"  # among what differs beyond functions
VARIABLE = "the variable "  # there too, before its name


class Place(Struct):
    """A changed function, or with a patch those of its lines that the same workloads ran."""

    function: str
    file: str
    lines: list[int]
    workloads: list[str] = []
    only_raises: bool = False  # whether its lines only raise an error
    branch_free: bool = False  # whether the compiler runs them whatever their condition says


class Line(Struct, array_like=True):
    """Of a patch. One that was removed has no number."""

    number: int
    mark: Literal["+", "-", " "]
    text: str


class Change(Struct, kw_only=True):
    same: Literal["", "files", "code"] = ""  # what it has in common with its reference, if all
    unknown: str = ""  # why its places are not known, or could not be followed
    patch_unused: str = ""  # why its places are functions, though a patch was given
    hunks: dict[str, list[Line]] = {}  # by file
    traced: dict[str, float] = {}  # by workload, the share of its instructions in the places
    with_workers: list[str] = []  # those of them that were also followed with parallel workers
    unfollowed: list[str] = []  # files of the patch in which no line has code of its own
    beyond_functions: list[str] = []  # what else differs, such as a variable or the catalog's SQL
    untouched: list[str] = []  # workloads that were not counted, as they run none of the places
    untouched_walsender: list[str] = []  # the same, of those whose apply was counted

    def joined(self, other: "Change") -> "Change":
        return Change(
            same=self.same or other.same,
            unknown=self.unknown or other.unknown,
            patch_unused=self.patch_unused or other.patch_unused,
            hunks=self.hunks or other.hunks,
            with_workers=unique(self.with_workers + other.with_workers),
            unfollowed=self.unfollowed or other.unfollowed,
            beyond_functions=self.beyond_functions or other.beyond_functions,
            untouched=unique(self.untouched + other.untouched),
            untouched_walsender=unique(self.untouched_walsender + other.untouched_walsender),
            traced={
                k: max(v, self.traced.get(k, 0)) for k, v in (self.traced | other.traced).items()
            },
        )


def joined(places: Iterable[Place]) -> list[Place]:
    """Each line once, with every workload that ran it."""
    ran: dict[tuple[str, str, bool, bool, int], dict[str, None]] = {}
    for place in places:
        kind = place.function, place.file, place.only_raises, place.branch_free
        for line in place.lines or [0]:
            ran.setdefault((*kind, line), {}).update(dict.fromkeys(place.workloads))
    groups: dict[object, Place] = {}
    for (function, file, raises, free, line), workloads in ran.items():
        new = Place(function, file, [], list(workloads), raises, free)
        group = groups.setdefault((function, file, raises, free, not line, *workloads), new)
        if line:
            group.lines.append(line)
    return [replace(place, lines=sorted(place.lines)) for place in groups.values()]
