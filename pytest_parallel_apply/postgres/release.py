"""Released versions from conda-forge, downloaded once into a cache."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from ..errors import UsageError

NAMES = ("pg15", "pg16", "pg17", "pg18")


def is_release(where: str) -> bool:
    """`./pg18` is the way to name a folder that looks like a release."""
    return bool(re.fullmatch(r"pg[0-9]{1,2}(\.[0-9]{1,2})?", where.lower()))


def cache_folder() -> Path:
    if chosen := os.environ.get("PYTEST_PARALLEL_APPLY_CACHE"):
        return Path(chosen).expanduser().absolute()
    if os.geteuid() == 0:  # the servers' user cannot enter root's home
        return Path("/var/cache/pytest-parallel-apply")
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "pytest-parallel-apply")


def trim(folder: Path, most_bytes: int) -> None:
    """Remove the files of a cache that were used longest ago, until the rest fit."""
    files = []
    for path in folder.iterdir():
        with suppress(OSError):  # another run may be trimming it too
            files.append((path.stat(), path))
    total = 0
    for facts, path in sorted(files, key=lambda file: -file[0].st_mtime):
        total += facts.st_size
        if total > most_bytes:
            path.unlink(missing_ok=True)


def fetch(name: str) -> Path:
    """The install prefix of the release `name`."""
    name = name.lower()
    if int(name[2:].partition(".")[0]) < int(NAMES[0][2:]):
        raise UsageError(f"{name} is too old: PostgreSQL {NAMES[0][2:]} or later is needed")
    return download(name, f"postgresql {name[2:]}.*")


def download(name: str, package: str) -> Path:
    """The prefix in which conda-forge's `package` is installed under `name`."""
    cache = cache_folder()
    prefix = cache / name
    done = prefix / ".complete"
    if done.exists():
        return prefix
    umask = os.umask(0o022)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(name, package, prefix, cache))
                done.touch()
    except OSError as error:
        raise UsageError(
            f"cannot keep {name} in {cache} ({error.strerror}): "
            "set PYTEST_PARALLEL_APPLY_CACHE to another folder"
        ) from None
    finally:
        os.umask(umask)
    return prefix


async def _install(name: str, package: str, prefix: Path, cache: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise UsageError(
            f"downloading {name} needs the extra `fetch`: run `pip install py-rattler`"
        ) from None

    def say(text: str) -> None:
        print(f"{name}: {text}", file=sys.stderr, flush=True)

    say("looking it up on conda-forge")
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        say(f"downloading {len(records)} packages ({megabytes:.0f} MB) into {prefix}")
        await rattler.install(
            records, prefix, cache_dir=cache / "packages", show_progress=sys.stderr.isatty()
        )
    except Exception as error:  # rattler's exceptions have no common base
        raise UsageError(f"cannot download {name} from conda-forge: {error}") from None
    say("done")
