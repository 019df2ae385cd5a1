"""The options and their ini twins. Every pytest run loads this, so it holds only the table."""

from typing import Literal, NamedTuple

import pytest


class Option(NamedTuple):
    name: str  # the field of Settings
    metavar: str | None  # None for a flag
    help: str
    repeats: Literal["no", "replacing ini", "after ini"] = "no"
    families: tuple[str, ...] = ()  # the only measurements that take it

    @property
    def flag(self) -> str:
        return f"--pa-{self.name.replace('_', '-')}"

    @property
    def key(self) -> str:
        return f"pa_{self.name}"


LIVE = ("lag", "sync_commit")
OPTIONS = (
    Option(
        "bin",
        "[LABEL=]WHERE",
        "a bin folder, a prefix, or a release such as pg18 or pg17.2; the first is the baseline",
        "replacing ini",
    ),
    Option("publisher", "WHERE", "the publisher of every build"),
    Option("commit", "[LABEL=]TEXT", "a build's commit, for the reports", "replacing ini"),
    Option(
        "set", "[LABEL:][pub.|sub.]NAME=VALUE", "a server setting, or data_checksums", "after ini"
    ),
    Option("subscription", "[LABEL:]NAME=VALUE", "a subscription option", "after ini"),
    Option("profile", "quick|ci|full", "the grid and its sizes (default: quick)"),
    Option(
        "workloads",
        "LIST",
        "names, features joined by +, patterns, `all`, or folders",
        "replacing ini",
    ),
    Option(
        "workers",
        "LIST",
        "parallel apply workers; 0 is serial apply, which comparisons always add",
        "replacing ini",
    ),
    Option(
        "min_speedup",
        "[PATTERN=]X",
        "floor on parallel/serial (default: 0.6; 0: none)",
        "after ini",
    ),
    Option("tolerance", "[PATTERN=]X", "allowed slowdown of a build (default: 10%)", "after ini"),
    Option("min_gain", "[PATTERN=]X", "fail unless a build is X times as fast", "after ini"),
    Option("max_cost", "[PATTERN:]METRIC=X", "fail a cost more than X higher", "after ini"),
    Option("against", "first|previous", "the build that each is gated against (default: first)"),
    Option(
        "survey", "on|only|off", "count every workload first (default: on in a whole comparison)"
    ),
    Option("cache", "on|off", "use the baseline's counts of earlier runs again (default: on)"),
    Option("allow_log", "REGEX", "a log message that is expected", "after ini"),
    Option(
        "patch",
        "[LABEL=]FILE",
        "a build's patch, or a folder of them: report its lines that ran",
        "replacing ini",
    ),
    Option("known", "FILE", "accept the findings that this file lists", "replacing ini"),
    Option("shard", "K/N", "run the Kth of N parts; `merge` gives the verdict"),
    Option("min_reach", "X%", "exit 5 unless that share of the changed code ran"),
    Option("instructions", None, "also count instructions, with Valgrind"),
    Option("copy", None, "time the initial copy of the workloads' tables, in place of the drains"),
    Option(
        "delay",
        "TIME",
        "the round trip between the nodes, such as 20ms; at most 2s",
        families=(*LIVE, "drain", "tablesync", "copy"),
    ),
    Option(
        "subscriptions",
        "[LABEL:]N",
        "divide a workload's tables among N subscriptions; at most 32",
        "after ini",
        families=(*LIVE, "drain"),
    ),
    Option(
        "decode",
        "PLUGIN[,OPTION=VALUE]",
        "time decoding alone with this output plugin, in place of the drains",
        families=("decode",),
    ),
    Option(
        "readers",
        "LIST",
        "decoding: slots that are read at once (default: 1); at most 64",
        "replacing ini",
        families=("decode",),
    ),
    Option(
        "standby",
        None,
        "subscribers and readers take their changes from a physical standby",
        families=("lag", "drain", "decode"),
    ),
    Option("measure_only", None, "gate no speed and no cost"),
    Option("live", None, "test lag and synchronous commit, in place of the drains"),
    Option(
        "live_rate",
        "N|X%",
        "lag: txn/s, or a share of serial apply's rate (default: 5%)",
        families=("lag",),
    ),
    Option(
        "live_clients",
        "N",
        "live load: pgbench clients (default: the workload's, or 4)",
        families=LIVE,
    ),
    Option("live_time", "TIME", "live load: the duration of each run", families=LIVE),
    Option(
        "live_sync",
        "LEVEL",
        "the publisher's synchronous_commit (default: remote_apply)",
        families=("sync_commit",),
    ),
    Option("force_streaming", None, "stream every transaction when there are workers"),
    Option("require_parallel", None, "fail where parallel workers did not do the work"),
    Option("strict", None, "fail inconclusive gates, and tests left out for time"),
    Option("durable", None, "fsync on, synchronous commit in the subscription, data on disk"),
    Option("suite", None, "run the built-in tests beside the project's own"),
    Option("explain", None, "show where the time goes in every cell"),
    Option("perf", None, "as --pa-explain, with the hottest functions; needs --pa-out"),
    Option("sync_workers", "LIST", "table sync and copy: sync workers", "replacing ini"),
    Option("sync_busy", "LIST", "table sync: inserts per busy transaction", "replacing ini"),
    Option("sync_tables", "LIST", "table sync: tables (default: 100)", "replacing ini"),
    Option("sync_rows", "LIST", "table sync: rows per table (default: 0)", "replacing ini"),
    Option("sync_time", "TIME", "table sync: cut it after this long", families=("tablesync",)),
    Option(
        "crashes", "N", "immediate stops in the correctness check `crash`", families=("oracle",)
    ),
    Option("calibrate", "TIME", "run a build against itself and print what can be resolved"),
    Option(
        "time_budget",
        "TIME",
        "the time for the run, without waits for other runs; a round that has begun is finished",
    ),
    Option("rounds", "N", "draw exactly this many rounds; a pass takes at least 5"),
    Option("max_rounds", "N", "call a gate inconclusive after this many (default: 30)"),
    Option("transactions", "N", "a fixed size for every backlog"),
    Option("drain_time", "TIME", "size backlogs so that the fastest drain lasts this long"),
    Option("cut", "X", "cut a drain after X times the serial time (default: 3; 0: never)"),
    Option("hang_time", "TIME", "call it a hang after this long without progress (default: 30)"),
    Option("whole_drains", None, "compare builds without time slices"),
    Option("seed", "N", "the seed of workloads and orders (default: random)"),
    Option("out", "DIR", "write results.json, the reports and the server logs here"),
    Option("work_dir", "DIR", "where the clusters live (default: tmpfs if there is room)"),
    Option("keep", None, "leave the stopped clusters behind"),
    Option("user", "NAME", "as root, the user that runs the servers (default: nobody)"),
    Option("cpus", "LIST", "the CPUs for the servers, such as 0-3,8"),
)


def declare(parser: pytest.Parser) -> None:
    group = parser.getgroup("parallel-apply", "logical replication performance tests")
    for option in OPTIONS:
        text = option.help.replace("%", "%%")
        if option.metavar:
            group.addoption(
                option.flag, dest=option.key, action="append", metavar=option.metavar, help=text
            )
            parser.addini(option.key, f"as {option.flag}", type="linelist")
        else:
            group.addoption(option.flag, dest=option.key, action="store_true", help=text)
            parser.addini(option.key, f"as {option.flag}", type="bool", default=False)


def asked_for(config: pytest.Config) -> bool:
    """Whether this run names a build."""
    if config.getoption("help") or config.getoption("version"):
        return False
    if "pa_settings" in getattr(config, "workerinput", {}):  # the ini file may not be here
        return True
    try:
        return bool(config.getoption("pa_bin") or config.getini("pa_bin"))
    except TypeError as error:
        raise pytest.UsageError(str(error)) from None
