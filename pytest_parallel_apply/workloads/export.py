"""A workload as a folder of plain files, which we can run again, and others can follow."""

import shlex
from pathlib import Path

import tomli_w

from ..errors import UsageError
from .folder import COUNT_VARIABLE
from .recipe import Recipe
from .tidy import tidy

_ROWS = 200_000  # in the backlog that the instructions make
_FEWEST = 8


def files(recipe: Recipe) -> dict[str, str]:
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
    sql = {
        "schema.sql": workload.schema(),
        "load.sql": portable.load or workload.load(1),
        "subscriber.sql": workload.subscriber(),
    }
    found = {
        name: tidy(text, is_sql=name in sql)
        for name, text in (sql | scripts).items()
        if text.strip()
    }
    protocols = (o.partition("=")[2] for o in recipe.pgbench_options if o.startswith("--protocol="))
    options = {
        "description": recipe.description,
        "publications": recipe.publications,
        "protocol": next(protocols, ""),
        "clients": portable.clients or recipe.chosen_clients,
        "check": recipe.check,
        "missing_rows": recipe.missing_rows,
        "scripts": weights if set(weights.values()) != {1} else {},
        "subscriber_clients": recipe.subscriber_clients * bool(local),
        "subscriber_scripts": local,
        "variables": recipe.variables,
        "publisher_settings": recipe.publisher_settings,
        "subscription": recipe.subscription,
    }
    toml = tomli_w.dumps(
        {key: value for key, value in options.items() if value}, multiline_strings=True
    )
    clients = portable.clients or recipe.clients
    steps = _steps(recipe, found, weights, clients, str(options["protocol"]))
    if local:
        chosen = " ".join(f"-f {name}@{weight}" for name, weight in local.items())
        steps += f'pgbench -n -c {recipe.subscriber_clients} -T 5 {chosen} "$SUB"\n'
    return {**found, "workload.toml": toml, "README.txt": steps}


def _steps(
    recipe: Recipe, present: dict[str, str], weights: dict[str, int], clients: int, protocol: str
) -> str:
    """The same as a drain, by hand. It is also a shell script."""
    each = max(1, max(_FEWEST, _ROWS // max(1, recipe.work)) // clients)
    stop = "psql -X -q -v ON_ERROR_STOP=1"
    pub, sub = f'{stop} -d "$PUB"', f'{stop} -d "$SUB"'
    publications = ", ".join(recipe.publications) or "everything"
    options = {"copy_data": "off", "enabled": "off", **recipe.subscription}
    count = f" -v {COUNT_VARIABLE}={each * clients}" * (
        COUNT_VARIABLE in present.get("load.sql", "")
    )
    variables = {"pa_first": 0, "pa_clients": clients, "pa_warm_up": 0, **recipe.variables}
    used = "".join(present[name] for name in weights)
    pgbench = [f"pgbench -n -c {clients} -t {each}", *[f"-M {protocol}"] * bool(protocol)]
    pgbench += [
        shlex.quote(f"-D{name}={value}") for name, value in variables.items() if f":{name}" in used
    ]
    pgbench += [shlex.quote(f"-f{name}@{weight}") for name, weight in weights.items()]
    chosen = recipe.publisher_settings.items()
    settings = [f'ALTER DATABASE :"DBNAME" SET {name} = {_literal(text)};' for name, text in chosen]
    lines = [
        "# PUB and SUB are connection strings for two empty databases, in two clusters.",
        "# The publisher needs wal_level = logical.",
        *["# Both need max_prepared_transactions = 128."] * ("PREPARE TRANSACTION" in used),
        f"{pub} -f schema.sql",
        f"{sub} -f schema.sql",
        *[f"{pub}{count} -f load.sql", f"{sub}{count} -f load.sql"] * ("load.sql" in present),
        *[f"{sub} -f subscriber.sql"] * ("subscriber.sql" in present),
        *[f"{pub} -c 'CREATE PUBLICATION everything FOR ALL TABLES'"] * (not recipe.publications),
        *[f"{pub} <<'END'", *settings, "END"] * bool(settings),
        f"""{sub} -v pub="$PUB" <<'END'""",
        f"CREATE SUBSCRIPTION s CONNECTION :'pub' PUBLICATION {publications}",
        f"    WITH ({', '.join(f'{k} = {v}' for k, v in options.items())});",
        "END",
        "# Make the backlog.",
        " \\\n    ".join([*pgbench, '"$PUB"']),
        "# Apply it. That is done when confirmed_flush_lsn, in the publisher's",
        "# pg_replication_slots, has passed the position that is printed.",
        f"{pub} -At -c 'SELECT pg_current_wal_lsn()'",
        f"{sub} -c 'ALTER SUBSCRIPTION s ENABLE'",
    ]
    return "\n".join(lines) + "\n"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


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
