"""Commands that repeat a part of a run."""

import shlex

_CHOOSING = ("--pa-workloads=", "--pa-workers=", "--pa-survey=", "--pa-min-reach=")


def narrowed(command: str, *options: str) -> str:
    """`command` with its builds, settings and thresholds, and `options` to choose what runs."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    kept = [word for word in words if word.startswith("--pa-") and not word.startswith(_CHOOSING)]
    return shlex.join(["pytest", *kept, *options])


def surveying(command: str, workload: str) -> str:
    words = shlex.split(narrowed(command, "--pa-survey=only", f"--pa-workloads={workload}"))
    return shlex.join(word for word in words if not word.startswith(("--pa-delay=", "--pa-copy")))
