"""A build: binaries plus their settings."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import UsageError
from ..record import BuildFacts
from ..settings.model import Settings
from ..settings.parsing import Assignment, choice, integer, nearest, printable
from . import install, release
from .install import Install
from .runner import Runner

OLDEST_WITH_A_STANDBY = 16  # the first version that can decode on one
_OUR_SETTINGS = {
    "max_parallel_apply_workers_per_subscription": "use --pa-workers",
    "max_sync_workers_per_subscription": "use --pa-sync-workers",
    "synchronous_standby_names": "to measure under synchronous commit, use --pa-live",
    "debug_logical_replication_streaming": "use --pa-force-streaming",
    **dict.fromkeys(
        ("listen_addresses", "port", "unix_socket_directories", "unix_socket_permissions"),
        "the servers listen only on private sockets",
    ),
    **dict.fromkeys(
        (
            "log_destination",
            "logging_collector",
            "log_line_prefix",
            "log_error_verbosity",
            "lc_messages",
        ),
        "the log is how errors are found",
    ),
    **dict.fromkeys(
        ("data_directory", "config_file", "hba_file", "wal_level", "restart_after_crash"),
        "the measurement depends on it",
    ),
}
_OUR_OPTIONS = ("connect", "create_slot", "slot_name", "enabled", "copy_data", "disable_on_error")
CHECKSUMS = "data_checksums"  # given like a setting, though it is initdb that takes it
_BOOLEAN = ("on", "off", "true", "false")
# The options of CREATE SUBSCRIPTION in the releases: the first version that has each, its values.
_OPTIONS = {
    "binary": (15, _BOOLEAN),
    "two_phase": (15, _BOOLEAN),
    "streaming": (15, (*_BOOLEAN, "parallel")),
    "synchronous_commit": (15, (*_BOOLEAN, "local", "remote_write", "remote_apply")),
    "origin": (16, ("any", "none")),
    "password_required": (16, _BOOLEAN),
    "run_as_owner": (16, _BOOLEAN),
    "failover": (17, _BOOLEAN),
}


class Configuration(NamedTuple):
    publisher: dict[str, str]
    subscriber: dict[str, str]
    subscription: dict[str, str]


@dataclass(frozen=True)
class Build:
    label: str
    where: str
    subscriber: Install
    publisher: Install
    commit: str = ""
    publisher_settings: Mapping[str, str] = field(default_factory=dict)
    subscriber_settings: Mapping[str, str] = field(default_factory=dict)
    subscription: Mapping[str, str] = field(default_factory=dict)
    subscriptions: int = 1  # among which a workload's tables are divided
    lane: int = 0  # of its servers: 0 for timed runs, and a survey has several others

    def amended(self, settings: Iterable[Assignment], options: Iterable[Assignment]) -> "Build":
        """This build with those of the assignments that are meant for it, checked."""
        settings = [a for a in settings if a.label in (None, self.label)]
        options = [a for a in options if a.label in (None, self.label)]
        for setting in settings:
            refuse_setting(setting.name, setting.value)
            _refuse_misspelt_target(setting.name, self.label)
        options = list(map(self._checked, options))
        publisher = {a.name: a.value for a in settings if a.node != "sub"}
        subscriber = {a.name: a.value for a in settings if a.node != "pub"}
        for node, chosen in ((self.publisher, publisher), (self.subscriber, subscriber)):
            node.check_settings({k: v for k, v in chosen.items() if k != CHECKSUMS})
            if CHECKSUMS in chosen:
                chosen[CHECKSUMS] = "on" if is_on(choice(chosen[CHECKSUMS], _BOOLEAN)) else "off"
        return replace(
            self,
            publisher_settings={**self.publisher_settings, **publisher},
            subscriber_settings={**self.subscriber_settings, **subscriber},
            subscription={**self.subscription, **{a.name: a.value for a in options}},
        )

    def with_defaults(self, options: Mapping[str, str]) -> "Build":
        """This build with a workload's subscription options, where the user chose no others."""
        checked = [self._checked(Assignment(None, None, *item)) for item in options.items()]
        defaults = {option.name: option.value for option in checked}
        return replace(self, subscription={**defaults, **self.subscription})

    def _checked(self, option: Assignment) -> Assignment:
        if option.name in _OUR_OPTIONS:
            raise UsageError(f"the subscription option {option.name} is the drain's own")
        known = {name: v for name, (since, v) in _OPTIONS.items() if since <= self.subscriber.major}
        hint = nearest(option.name, known, cutoff=0.8)
        if option.name in known:
            try:
                value = choice(option.value, known[option.name])
            except UsageError as error:
                raise UsageError(f"subscription option {option.name}: {error}") from None
            return replace(option, value={"true": "on", "false": "off"}.get(value, value))
        if hint or (self.subscriber.released and self.subscriber.major <= 18):
            # A development version may have options that we have never heard of.
            raise UsageError(
                f"PostgreSQL {self.subscriber.version} has no subscription option "
                f"{option.name}{hint}"
            )
        return option

    def is_unlike(self, other: "Build") -> str:
        """Why the instructions of the two say nothing of their speeds, if that is so."""
        for one, two in ((self.subscriber, other.subscriber), (self.publisher, other.publisher)):
            traits = {
                "major version": one.major != two.major,
                "compiler": one.compiler != two.compiler,
                "compiler flags": one.code_flags != two.code_flags,
                "optimisation": None not in (one.code_shape, two.code_shape)
                and one.code_shape != two.code_shape,
                "assertions": one.assertions != two.assertions,
            }
            if what := next((name for name, differs in traits.items() if differs), None):
                return f"{self.label} and {other.label} differ in their {what}"
        return ""

    @property
    def chosen(self) -> tuple[object, ...]:
        """The settings and the options that the user gave it."""
        return (
            self.publisher_settings,
            self.subscriber_settings,
            self.subscription,
            self.subscriptions,
        )

    def differs_in_settings_only(self, other: "Build") -> bool:
        return self.subscriber.checksum == other.subscriber.checksum and self.chosen != other.chosen

    @property
    def major(self) -> int:
        return min(self.publisher.major, self.subscriber.major)

    def has(self, version: int, catalog_columns: Iterable[str] = ()) -> bool:
        """Whether both nodes are of that version or later, and their catalogs have the columns."""
        installs = self.publisher, self.subscriber
        return self.major >= version and all(
            each.has_column(name) for name in catalog_columns for each in installs
        )

    @property
    def why_no_standby(self) -> str | None:
        if self.publisher.major >= OLDEST_WITH_A_STANDBY:
            return None
        needed = f"PostgreSQL {OLDEST_WITH_A_STANDBY}"
        return f"{self.label} cannot decode on a standby, which takes {needed}"

    def require_a_standby(self) -> None:
        if self.why_no_standby:
            raise UsageError(self.why_no_standby)
        self.publisher.require_program("pg_basebackup")

    @property
    def has_parallel_apply(self) -> bool:
        return self.publisher.has_parallel_apply and self.subscriber.has_parallel_apply

    def limits(self, workers: int, tables: int = 0) -> tuple[dict[str, int], dict[str, int]]:
        """The least that the publisher and the subscriber must allow, for `workers`.

        In a sync of `tables` on 15, a table keeps its origin until the apply worker gets to it.
        """
        workers = (workers + 1) * self.subscriptions - 1
        slots = 2 * workers + 8  # a finished sync's slot and origin outlive its worker
        origins = "max_active_replication_origins"
        if origins not in self.subscriber.settings:
            origins = "max_replication_slots"
        publisher = {"max_wal_senders": slots, "max_replication_slots": slots}
        subscriber = {
            "max_logical_replication_workers": workers + 4,
            "max_worker_processes": workers + 8,
            origins: slots + tables,
        }
        pairs = ((publisher, self.publisher_settings), (subscriber, self.subscriber_settings))
        for needed, chosen in pairs:
            for name in needed.keys() & chosen.keys():
                if integer(chosen[name], 0, 2**31) < needed[name]:
                    raise UsageError(
                        f"{name}={chosen[name]} is too low for {workers} workers: "
                        f"leave it out, or give at least {needed[name]}"
                    )
        return publisher, subscriber

    def configuration(
        self, common: Mapping[str, str], workers: int, durable: bool, tables: int = 0
    ) -> Configuration:
        """The run's `common` settings, limits that allow `workers`, and then the build's own."""
        limits = self.limits(workers, tables)
        publisher, subscriber = ({k: str(v) for k, v in node.items()} for node in limits)
        subscription = {
            "streaming": "parallel" if self.has_parallel_apply else "on",
            "synchronous_commit": "on" if durable else "off",
        }
        return Configuration(
            {**common, "wal_level": "logical", **publisher, **self.publisher_settings},
            {**common, **subscriber, **self.subscriber_settings},
            {**subscription, **self.subscription},
        )

    def facts(self) -> BuildFacts:
        return BuildFacts(
            label=self.label,
            version=self.subscriber.version,
            where=printable(self.where),
            commit=printable(self.commit),
            configure=self.subscriber.configure,
            assertions=self.subscriber.assertions or self.publisher.assertions,
            optimised=self.subscriber.is_optimised,
            publisher_version=self.publisher.version,
            subscriptions=self.subscriptions,
            binary=self.subscriber.checksum,
            bindir=printable(str(self.subscriber.bindir))
            if self.publisher.bindir == self.subscriber.bindir
            else "",
        )


def is_on(value: str) -> bool:
    """For a Boolean setting, in any spelling that the server takes."""
    return value.lower().startswith(("on", "t", "y", "1"))


def refuse_setting(name: str, value: str) -> None:
    """Raise for a setting that would blind a check, or take the servers out of our hands."""
    if name in _OUR_SETTINGS:
        raise UsageError(f"{name} cannot be set: {_OUR_SETTINGS[name]}")
    if name == "log_min_messages" and re.search(r"\b(error|log|fatal|panic)\b", value.lower()):
        raise UsageError(
            f"{name}={value} would hide warnings or errors, and the log is how they are found"
        )


def _refuse_misspelt_target(name: str, label: str) -> None:
    """The server takes any dotted name for an extension's setting, and would ignore it."""
    prefix, dot, rest = name.partition(".")
    if dot and prefix == label.lower():
        raise UsageError(f"{name}: did you mean {label}:{rest}?")
    for node in ("publisher", "subscriber"):
        if dot and nearest(prefix, [node, node[:3]], cutoff=0.75):
            raise UsageError(f"{name}: did you mean {node[:3]}.{rest}?")


def resolve(settings: Settings, runner: Runner) -> list[Build]:
    """The builds that the settings name, the baseline first. No server is started."""
    places = [where for _, where in settings.bin] + list(filter(None, [settings.publisher]))
    installs = {where: install.find(where, runner) for where in dict.fromkeys(places)}
    labels = [label or _default_label(where, installs[where]) for label, where in settings.bin]
    if settings.calibrate:
        labels[1] = f"{labels[0]} again"
    for label in labels:
        if labels.count(label) > 1:
            raise UsageError(f"two builds have the label {label!r}: write --pa-bin=LABEL=WHERE")
    commits = {}
    for text in settings.commit:
        label, _, commit = text.partition("=") if "=" in text else (labels[-1], "", text)
        commits[label] = commit
    assigned = (each.label for each in (*settings.set, *settings.subscription))
    for named in (*commits, *assigned, *(label or None for label, _ in settings.subscriptions)):
        if named is not None and named not in labels:
            raise UsageError(f"no build has the label {named!r}{nearest(named, labels)}")
    builds = []
    for label, (_, where) in zip(labels, settings.bin, strict=True):
        publisher = installs[settings.publisher or where]
        build = Build(label, where, installs[where], publisher, commits.get(label, ""))
        for whose, count in settings.subscriptions:
            if whose in ("", label):
                build = replace(build, subscriptions=count)
        builds.append(build.amended(settings.set, settings.subscription))
        builds[-1].limits(settings.most_workers)
    if settings.calibrate:
        builds[1] = replace(builds[0], label=labels[1])
    return builds


def _default_label(where: str, found: Install) -> str:
    if release.is_release(where):
        return where.lower()
    return printable(found.bindir.parent.name) or "postgres"
