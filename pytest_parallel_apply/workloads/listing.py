"""What `pytest-parallel-apply workloads` prints."""

import inspect
import textwrap

from ..errors import UsageError
from ..settings.model import PROFILES
from . import catalog
from .base import Workload
from .composed.feature import FEATURES
from .recipe import Recipe
from .scenarios import SCENARIOS


def overview(width: int) -> str:
    lines = []
    groups = {
        "From the mails on pgsql-hackers:": catalog.MAIL_KINDS,
        "Apply that waits:": catalog.WAITING_KINDS,
        "Only by name:": catalog.OTHER_KINDS,
        "The catalog, which every comparison runs:": catalog.CATALOG_KINDS,
    }
    for title, kinds in groups.items():
        lines += [title, ""]
        for kind in kinds:
            usual = kind._of_size(kind._usual_size)
            forms = ", ".join(filter(None, [f"{kind._stem}<{kind._size_name}>", kind._plain_name]))
            oldest = usual._pa_needs(PROFILES["quick"]).oldest_version
            since = f" From PostgreSQL {oldest}." if oldest > 15 else ""
            text = f"{usual.description} Exercises {kind._feature}.{since}"
            lines.append(f"{usual.name}  ({forms})")
            lines += textwrap.wrap(text, width, initial_indent="    ", subsequent_indent="    ")
        lines.append("")
    lines += ["Features, which make a workload such as update+toast+row_filter:", ""]
    for name, feature in FEATURES.items():
        text = feature.sentence()
        if feature.size:
            text += f" N is {feature.size} if left out."
        if feature.oldest_version > 15:
            text += f" From PostgreSQL {feature.oldest_version}."
        head = (f"{name}<N>" if feature.size else name).ljust(27)
        lines += textwrap.wrap(text, width, initial_indent=head, subsequent_indent=" " * len(head))
    return "\n".join([*lines, "", "Give a name to see its SQL, and --out to write it as files."])


def named(name: str) -> list[Recipe]:
    """The workload, the correctness check, or both where they share the name."""
    found: list[Workload] = [SCENARIOS[name]] if name in SCENARIOS else []
    try:
        found.insert(0, catalog.parse(name))
    except UsageError:
        if not found:
            raise
    return [Recipe(workload, PROFILES["quick"]) for workload in found]


def sql(name: str) -> str:
    return "\n\n".join(map(_sql, named(name)))


def _sql(recipe: Recipe) -> str:
    parts = [f"-- {recipe.name}: {recipe.description}"]
    parts += [f"-- on the publisher: {k} = {v}" for k, v in recipe.publisher_settings.items()]
    parts += [f"-- in the subscription: {k} = {v}" for k, v in recipe.subscription.items()]
    parts += [f"-- publication: {publication}" for publication in recipe.publications]
    for file, text in recipe.shown_files.items():
        parts.append(f"\n-- {file}\n{inspect.cleandoc(text)}")
    if not recipe.uses_pgbench:
        source = inspect.getsourcefile(type(recipe.workload))
        parts.append(f"\n-- The transactions come from commit() in {source}")
    elif recipe.pgbench_options:
        parts.append(f"\n-- pgbench {' '.join(recipe.pgbench_options)}")
    return "\n".join(parts)
