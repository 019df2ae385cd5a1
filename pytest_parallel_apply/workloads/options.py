"""What `workload.toml`, or `Workload.workload_options`, may say."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from ..errors import WorkloadError
from ..settings.model import MAX_CLIENTS
from ..settings.parsing import nearest

Value = str | bool | int | float


class Options(Struct, kw_only=True):
    description: str = ""
    publications: list[str] = []
    protocol: Literal["simple", "extended", "prepared"] | None = None
    clients: Annotated[int, Meta(ge=1, le=MAX_CLIENTS)] | None = None
    check: str = ""
    missing_rows: bool = False
    scripts: dict[str, Annotated[int, Meta(ge=0, le=1_000_000)]] = {}
    subscriber_scripts: dict[str, Annotated[int, Meta(ge=0, le=1_000_000)]] = {}
    subscriber_clients: Annotated[int, Meta(ge=1, le=MAX_CLIENTS)] | None = None
    variables: dict[str, Value] = {}
    publisher_settings: dict[str, Value] = {}
    subscription: dict[str, Value] = {}


_KEYS = Options.__struct_fields__
_PLAIN_KEYS = ("publications", "protocol", "missing_rows", "subscriber_clients")
_RESERVED = ("pa_first", "pa_clients", "pa_warm_up", "pa_build", "pa_transactions", "client_id")


def read(table: Mapping[str, object], source: str) -> Options:
    """An error names `source` and the key."""

    def refuse(key: str, problem: str) -> WorkloadError:
        return WorkloadError(f"{source}: {key}: {problem}")

    for key, value in table.items():
        if key not in _KEYS:
            hint = nearest(key, _KEYS) or f"; the keys are {', '.join(_KEYS)}"
            raise refuse(key, f"unknown key{hint}")
        # Entry by entry, because msgspec does not say which entry of a table was wrong.
        entries = value.items() if isinstance(value, Mapping) else [("", None)]
        for name, entry in entries:
            if key == "variables" and name in _PLAIN_KEYS:
                raise refuse(f"{key}.{name}", "this key belongs above the first [table]")
            if key.endswith("scripts") and name in (*_PLAIN_KEYS, "check", "clients"):
                raise refuse(f"{key}.{name}", "this key belongs above the first [table]")
            if key.endswith("scripts") and isinstance(entry, Mapping):
                raise refuse(f"{key}.{name}", "a file name with a dot needs quotes")
            try:
                msgspec.convert({key: {name: entry} if name else value}, Options)
            except msgspec.ValidationError as error:
                problem = str(error).partition(" - at ")[0]
                problem += ", not simple, extended or prepared" if key == "protocol" else ""
                raise refuse(f"{key}.{name}" if name else key, problem) from None
    options = msgspec.convert(dict(table), Options)
    for name in options.variables:
        if not re.fullmatch(r"[^\W\d]\w*", name) or name in _RESERVED:
            raise refuse(f"variables.{name}", "not a name that a variable can have")
    for key in ("scripts", "subscriber_scripts"):
        if getattr(options, key) and not any(getattr(options, key).values()):
            raise refuse(key, "every weight is 0")
    if options.subscriber_clients and not options.subscriber_scripts:
        raise refuse("subscriber_clients", "they have nothing to run: add [subscriber_scripts]")
    if both := options.scripts.keys() & options.subscriber_scripts.keys():
        raise refuse(f"subscriber_scripts.{min(both)}", "it is under [scripts] too")
    return options


def as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {
        name: ("on" if value else "off") if isinstance(value, bool) else str(value)
        for name, value in values.items()
    }
