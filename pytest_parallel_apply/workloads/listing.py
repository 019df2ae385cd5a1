"""What `pytest-parallel-apply workloads` prints."""

import inspect
import textwrap

from ..settings.model import PROFILES
from . import catalog
from .recipe import Recipe


def overview(width: int) -> str:
    lines = []
    groups = {
        "From the mails on pgsql-hackers:": catalog.MAIL_KINDS,
        "The catalog, which every comparison runs:": catalog.CATALOG_KINDS,
    }
    for title, kinds in groups.items():
        lines += [title, ""]
        for kind in kinds:
            usual = kind._of_size(kind._usual_size)
            forms = ", ".join(filter(None, [f"{kind._stem}<{kind._size_name}>", kind._plain_name]))
            since = f" From PostgreSQL {usual._oldest_version()}." * (usual._oldest_version() > 15)
            text = f"{usual.description} Exercises {kind._feature}.{since}"
            lines.append(f"{usual.name}  ({forms})")
            lines += textwrap.wrap(text, width, initial_indent="    ", subsequent_indent="    ")
        lines.append("")
    return "\n".join([*lines, "Give a name to see its SQL."])


def sql(name: str) -> str:
    recipe = Recipe(catalog.parse(name), PROFILES["quick"])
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
