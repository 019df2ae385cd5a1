"""What an event is, and the table of all of them."""

from collections.abc import Callable
from dataclasses import dataclass

from ...replication.steps import Stage
from ..states import Is

Steps = Callable[[Stage], dict[str, float] | None]  # an event may give further metrics


@dataclass(frozen=True)
class Event:
    """Used as a decorator. It meets each state that is like `where`, and not like `but`."""

    words: str
    where: Is = Is.LASTING
    but: Is = Is(0)  # noqa: RUF009
    wait: float = 0  # seconds that PostgreSQL makes it wait on purpose
    seconds: float = 0  # that its other steps take, if they are slow
    oldest_version: int = 15

    def __call__(self, steps: Steps) -> None:
        EVENTS[steps.__name__] = self, steps


EVENTS: dict[str, tuple[Event, Steps]] = {}
ANYWHERE = Is.LASTING | Is.FLEETING
NO_NEW_TABLE = Is.IN_A_TRANSACTION | Is.AWAITED | Is.SYNCING
