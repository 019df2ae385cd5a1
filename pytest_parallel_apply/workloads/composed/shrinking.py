"""The search for the fewest features that still show a finding. Pure: `showing` measures."""

from collections.abc import Callable, Sequence

from .naming import Parts, without

Showing = Callable[[Sequence[Parts]], Sequence[bool]]


def fewest(start: Parts, alike: Sequence[Parts], showing: Showing) -> Parts:
    """No single feature can be dropped from the result. `alike` show the finding too.

    Each call of `showing` takes seconds however many it is given, so it is given many.
    """
    best = start
    guess = without(start, [name for name in start if any(name not in each for each in alike)])
    if guess != start and showing([guess, *_one_less(guess).values()])[0]:
        best = guess
    while True:
        smaller = _one_less(best)
        shown = showing(list(smaller.values()))
        if not (spare := [name for name, shows in zip(smaller, shown, strict=True) if shows]):
            return best
        # Two features that can each be spared may be standing in for each other.
        chain = [without(best, spare[:count]) for count in range(len(spare), 1, -1)]
        still = (parts for parts, shows in zip(chain, showing(chain), strict=True) if shows)
        best = next(still, smaller[spare[0]])


def _one_less(parts: Parts) -> dict[str, Parts]:
    return {name: less for name in parts if (less := without(parts, [name])) != parts}
