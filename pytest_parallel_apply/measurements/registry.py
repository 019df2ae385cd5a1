"""The measurements that the built-in suite can run. Each registers itself by naming a `module`."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from .base import REGISTERED, Trial


@cache
def modules() -> dict[str, list[type[Trial]]]:
    """By the name in `pa/test_NAME.py`, in the order in which they run."""
    for found in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        import_module(found.name)
    every: dict[str, list[type[Trial]]] = {}
    for kind in sorted(REGISTERED, key=lambda kind: (kind.position, kind.module)):
        every.setdefault(kind.module, []).append(kind)
    return every


def metrics() -> dict[str, list[str]]:
    """Each metric's name, with the modules that measure it."""
    found: dict[str, list[str]] = {}
    for module, kinds in modules().items():
        for name in dict.fromkeys(name for kind in kinds for name in kind.metric_names()):
            found.setdefault(name, []).append(module)
    return found


def is_essential(test: str) -> bool:
    """For the id of a built-in test."""
    return any(
        test.startswith(f"pa/test_{module}.py") and kinds[0].facts.essential
        for module, kinds in modules().items()
    )
