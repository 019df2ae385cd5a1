"""The steps that a `Stage` has taken, as a script that takes them again with psql alone."""

import textwrap
from collections.abc import Mapping, Sequence

from ..workloads import script_templates
from ..workloads.script_templates import SCRIPT


def files(
    description: str, tables: str, steps: Sequence[str], settings: Mapping[str, str] = {}
) -> dict[str, str]:
    """`tables` is SQL for both nodes, which both get the `settings`."""
    text = script_templates.of(__package__).render(
        description=textwrap.wrap(description, 70),
        tables=textwrap.dedent(tables).strip(),
        settings=settings,
        steps=steps,
    )
    return {SCRIPT: text}
