"""The templates of the scripts that repeat a finding with PostgreSQL's own programs."""

import shlex
from functools import cache

import jinja2

SCRIPT = "repro.sh"


@cache
def of(package: str, name: str = SCRIPT) -> jinja2.Template:
    loader = jinja2.PackageLoader(package, ".")
    environment = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["quoted"] = shlex.quote
    return environment.get_template(f"{name}.j2")
