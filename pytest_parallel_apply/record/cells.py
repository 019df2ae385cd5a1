"""Where a result belongs: a build, a workload and a number of workers."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

T = TypeVar("T")


def unique(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def titled(name: str, variant: str) -> str:
    return f"{name} [{variant}]" if variant else name


class Arm(NamedTuple):
    build: str
    workers: int


class Cell(Struct, kw_only=True):
    """Where a finding belongs: a build in a cell, and the test that asked."""

    build: str
    workload: str
    workers: int
    test: str = ""
    family: str = "drain"
    variant: str = ""
    parameters: dict[str, int] = {}  # the sizes that `workload` spells, such as K

    @property
    def id(self) -> str:
        return f"{self.workload}-w{self.workers}"

    @property
    def arm(self) -> Arm:
        return Arm(self.build, self.workers)

    @property
    def title(self) -> str:
        return titled(self.id, self.variant)

    @property
    def where(self) -> dict[str, Any]:
        """The fields of a Cell, as arguments for another result of the same place."""
        return {name: getattr(self, name) for name in Cell.__struct_fields__}

    def moved_to(self, build: str) -> "Cell":
        return replace(Cell(**self.where), build=build)
