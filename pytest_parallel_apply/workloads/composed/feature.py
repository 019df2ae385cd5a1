"""What a feature is, and the table of all of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .design import Design

Change = Callable[[Design, int], None]


class Growth(NamedTuple):
    """An axis along which costs may grow. `beside` are the features that it is counted with."""

    counted: int
    timed: int
    beside: str = "insert"


@dataclass(frozen=True)
class Feature:
    """Used as a decorator, it takes its name and its effect from the function."""

    words: str  # a sentence for a reader who knows PostgreSQL: "The table has {} partition(s)."
    size: int = 0  # the usual one, if it has any
    largest: int = 0
    growth: Growth | None = None
    group: str = ""  # features of one group exclude each other
    needs: tuple[str, ...] = ()  # one of these; the first is added to a name that has none
    why: str = ""  # it needs them
    conflicts: Mapping[str, str] = field(default_factory=dict)  # each with its reason
    oldest_version: int = 15
    catalog_columns: tuple[str, ...] = ()  # that came with it
    paired: bool = True  # whether the default survey has it meet every other feature

    def sentence(self, size: int | None = None) -> str:
        """Without a size, it speaks of N."""
        words = self.words.replace("(s)", "" if size == 1 else "s")
        return words.format("N" if size is None else f"{size:,}")

    def __call__(self, change: Change) -> Change:
        FEATURES[change.__name__] = self
        EFFECTS[change.__name__] = change
        return change


FEATURES: dict[str, Feature] = {}  # in the order of a name's parts, and of their effects
EFFECTS: dict[str, Change] = {}
