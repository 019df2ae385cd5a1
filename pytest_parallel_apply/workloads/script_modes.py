"""What a repro.sh measures. Each family of measurement has its template in repro/."""

import shlex
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from . import script_templates

USUAL_SETTINGS = {"autovacuum": "off", "fsync": "off", "shared_buffers": "256MB"}


class Argument(NamedTuple):
    """One that the script takes as NAME=VALUE."""

    name: str
    meaning: str
    usual: str
    form: str = "N"


APPLY_WORKERS = Argument("workers", "max_parallel_apply_workers_per_subscription", "0")
SYNC_WORKERS = Argument("workers", "max_sync_workers_per_subscription", "2")
SUBSCRIPTIONS = Argument("subscriptions", "among which the tables are divided", "1")


@dataclass(frozen=True)
class Mode:
    family: str
    does: str  # it completes "Starts a publisher and a subscriber in a temporary folder,"
    arguments: Sequence[Argument] = (APPLY_WORKERS,)
    variables: Mapping[str, object] = field(default_factory=dict)  # that its template takes
    transactions: int = 0  # that the starting rows must last for, if not as many as in a drain
    clients: int = 0  # if not as many as in a drain
    commits: bool = True  # whether it runs the workload's transactions
    standby: bool = False
    divided: bool = False

    def script(self, description: str, more: Sequence[Argument] = (), **variables: object) -> str:
        servers = "a publisher, its standby" if self.standby else "a publisher"
        summary = f"Starts {servers} and a subscriber in a temporary folder, {self.does}."
        return script_templates.of(__package__, f"repro/{self.family}.sh").render(
            description=textwrap.wrap(description, 70),
            summary=textwrap.wrap(summary, 70),
            arguments=[*self.arguments, *([SUBSCRIPTIONS] if self.divided else []), *more],
            usual=[f"{name}={value}" for name, value in USUAL_SETTINGS.items()],
            standby=self.standby,
            divided=self.divided,
            syncs=SYNC_WORKERS in self.arguments,
            **self.variables,
            **variables,
        )

    def key(self, title: str) -> str:
        """Of its files among a record's attachments. A plain drain's serve the survey too."""
        return title if self == DRAIN else key_of(title, self.family)


def key_of(title: str, family: str) -> str:
    return f"{title} ({family})"


DRAIN = Mode("drain", "commits the transactions, and then times the subscriber as it applies them")


def decoding(plugin: str, options: Mapping[str, str], readers: int, by_sql: bool) -> Mode:
    words = (
        word.replace("\\", r"\\").replace('"', r"\"") for pair in options.items() for word in pair
    )
    array = ",".join(f'"{word}"' for word in words)
    return Mode(
        "decode",
        "commits the transactions, and then times the readers as they decode them",
        [
            Argument("plugin", "the output plugin", plugin, "NAME"),
            Argument("readers", "slots that are read at once", str(readers)),
        ],
        {
            "decodes": True,
            "by_sql": by_sql,
            "plugin_array": shlex.quote(f"{{{array}}}"),
            "plugin_options": shlex.join(f"--option={k}={v}" for k, v in options.items()),
        },
    )
