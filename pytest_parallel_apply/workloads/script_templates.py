"""The templates of the scripts that repeat a finding with PostgreSQL's own programs."""

from functools import cache

import jinja2

SCRIPT = "repro.sh"


@cache
def of(package: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(package, ".")
    environment = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    return environment.get_template(f"{SCRIPT}.j2")
