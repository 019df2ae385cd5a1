"""A workload as a folder of plain files, which we can run again, and others can follow."""

import re
import shlex
from pathlib import Path

import tomli_w
from psycopg import sql

from ..errors import UsageError
from ..settings.parsing import printable
from .recipe import Recipe
from .script_modes import DRAIN, Argument, Mode
from .script_templates import SCRIPT
from .tidy import tidy

_ROWS = 200_000  # in the backlog that SCRIPT makes
_FEWEST = 8
_MOST_CHARACTERS = 100_000  # in a record


def files(recipe: Recipe, mode: Mode = DRAIN) -> dict[str, str]:
    workload, portable = recipe.workload, recipe.workload._pa_portable()
    scripts = {
        f"{name.removesuffix('.pgbench')}.pgbench": text
        for name, text in workload.scripts().items()
    }
    sources = dict(zip(scripts, map(recipe.source, workload.scripts()), strict=True))
    weights, local = (
        {name: given[source][1] for name, source in sources.items() if source in given}
        for given in (recipe.scripts, recipe.subscriber_scripts)
    )
    if portable.script:
        scripts, weights = {"transaction.pgbench": portable.script}, {"transaction.pgbench": 1}
    parts = {
        "schema.sql": workload.schema(),
        "load.sql": portable.load or workload.load(1),
        "subscriber.sql": workload.subscriber(),
    }
    found = {
        name: tidy(text, is_sql=name in parts) if not recipe.needs.home else text
        for name, text in (parts | scripts).items()
        if text.strip()
    }
    included = recipe.needs.included
    named = "".join(t for n, t in (parts | dict(included)).items() if n != "workload.toml")
    found |= {name: text for name, text in included.items() if Path(name).name in named}
    protocols = (o.partition("=")[2] for o in recipe.pgbench_options if o.startswith("--protocol="))
    options = {
        "description": recipe.description,
        "publications": recipe.publications,
        "protocol": next(protocols, ""),
        "clients": portable.clients or recipe.chosen_clients,
        "check": recipe.check,
        "missing_rows": recipe.missing_rows,
        "scripts": weights if set(weights.values()) != {1} else {},
        "subscriber_clients": recipe.subscriber_clients if local else 0,
        "subscriber_scripts": local,
        "variables": recipe.variables,
        "publisher_settings": recipe.publisher_settings,
        "subscription": recipe.subscription,
    }
    toml = tomli_w.dumps(
        {key: value for key, value in options.items() if value}, multiline_strings=True
    )
    clients = portable.clients or mode.clients or recipe.clients
    script = _script(recipe, mode, found, weights, local, clients)
    return {**found, "workload.toml": toml, SCRIPT: script}


def attachments(recipe: Recipe, mode: Mode = DRAIN, title: str = "") -> dict[str, dict[str, str]]:
    """By their key, its files, if they are few enough for a mail and stand for it truly."""
    portable = recipe.workload._pa_portable()
    if not (portable.is_whole and (recipe.scripts or portable.script or not mode.commits)):
        return {}
    if not portable.load and recipe.has_rows_for_each_transaction:
        return {}
    found = files(recipe, mode)
    text = "".join(found.values())
    whole = len(text) <= _MOST_CHARACTERS and not re.search(r"(?i)\\copy\b.*\bfrom\s+'", text)
    key = mode.key(title or recipe.name)
    return {key: {printable(n): printable(t) for n, t in found.items()}} if whole else {}


def _script(
    recipe: Recipe,
    mode: Mode,
    present: dict[str, str],
    weights: dict[str, int],
    local: dict[str, int],
    clients: int,
) -> str:
    """The same as the measurement, with PostgreSQL's own programs alone."""

    def chosen(scripts: dict[str, int]) -> list[str]:
        return [*recipe.pgbench_options, *(f"-f{name}@{n}" for name, n in scripts.items())]

    used = "".join(present.get(name, "") for name in weights)
    by_build = "pa_build" in "".join(present.values())
    variables = [shlex.quote(f"-v{name}={value}") for name, value in recipe.variables.items()]
    variables += ['-v pa_build="$build"'] if by_build else []
    names = (sql.Identifier(name).as_string() for name in ("repro", *recipe.publications))
    transactions = str(mode.transactions or max(_FEWEST, _ROWS // max(1, recipe.work)))
    meaning = "that the starting rows are for" if mode.transactions else "how many to commit"
    arguments = [Argument("transactions", meaning, transactions)]
    if by_build:
        arguments.append(Argument("build", "the value of :pa_build in the SQL files", "", "TEXT"))
    warms_up, first = ":pa_warm_up" in used, ""
    if warms_up or ":pa_first" in used:
        first = f" -Dpa_first={clients if warms_up else 0} -Dpa_warm_up=0"
    return mode.script(
        f"{recipe.name}: {recipe.description}",
        arguments,
        files=present,
        clients=clients,
        settings=[shlex.quote(f"{k}={v}") for k, v in recipe.publisher_settings.items()],
        options=[shlex.quote(f"{k}={v}") for k, v in recipe.subscription.items()],
        subscriber_settings=[
            shlex.quote(f"{k}={v}") for k, v in recipe.subscriber_settings.items()
        ],
        compares_rows=not local,
        check=recipe.check and shlex.quote(recipe.check),
        publications=recipe.publications,
        names=shlex.quote(", ".join(names)),
        psql_variables="".join(f"{each} " for each in variables),
        pgbench=shlex.join(
            [*([f"-Dpa_clients={clients}"] if ":pa_clients" in used else []), *chosen(weights)]
        ),
        warms_up=warms_up,
        first=first,
        local=local and shlex.join([f"-c{recipe.subscriber_clients}", *chosen(local)]),
    )


def write(recipe: Recipe, folder: Path) -> list[str]:
    """Nothing is overwritten, and no stray file becomes a part of the workload."""
    if recipe.needs.home:
        raise UsageError(f"{recipe.name} is a folder already: {recipe.needs.home}")
    found = files(recipe)
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.iterdir():
        if not path.name.startswith(".") and not (
            path.is_file() and path.read_bytes() == found.get(path.name, "").encode()
        ):
            raise UsageError(
                f"{folder} already holds {path.name}: give an empty folder, or a new one"
            )
    for name, text in found.items():
        (folder / name).write_text(text, encoding="utf-8")
    return list(found)
