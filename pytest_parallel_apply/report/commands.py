"""Commands that repeat a part of a run."""

import shlex

_CHOOSING = (
    "--pa-workloads=",
    "--pa-workers=",
    "--pa-survey=",
    "--pa-min-reach=",
    "--pa-time-budget=",
)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []


def without_known_files(command: str) -> str:
    words = _words(command)
    kept = [word for word in words if not word.startswith("--pa-known=")]
    return command if kept == words else shlex.join(kept)


def narrowed(command: str, *options: str) -> str:
    """`command` with its builds, settings and thresholds, and `options` to choose what runs."""
    kept = [w for w in _words(command) if w.startswith("--pa-") and not w.startswith(_CHOOSING)]
    return shlex.join(["pytest", *kept, *options])


def surveying(command: str, workload: str) -> str:
    words = shlex.split(narrowed(command, "--pa-survey=only", f"--pa-workloads={workload}"))
    return shlex.join(word for word in words if not word.startswith(("--pa-delay=", "--pa-copy")))


def of_one_test(command: str, test: str) -> str:
    surveys = test.startswith("pa/test_survey.py")
    grid = [word for word in _words(command) if word.startswith(_CHOOSING[: 1 if surveys else 2])]
    if surveys:
        grid.append("--pa-survey=only")
    return narrowed(command, *grid, test)
