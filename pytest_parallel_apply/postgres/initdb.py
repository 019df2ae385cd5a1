"""Fresh data directories to copy clusters from. The newest few are kept between runs."""

import hashlib
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from ..errors import ServerError
from . import release
from .install import Install

_KEPT = 8
_SEAL = "checksum"


def template(install: Install, checksums: bool, scratch: Path) -> Path:
    """A data directory of this install, from the cache or else made in `scratch`."""
    options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]
    wanted = "--data-checksums" if checksums else "--no-data-checksums"
    options += {wanted} & install.initdb_options
    cached = release.cache_folder() / "initdb" / _key(install, options)
    with suppress(OSError):
        if (cached / _SEAL).read_text() == _contents(cached / "data"):
            os.utime(cached)
            return cached / "data"
    shutil.rmtree(cached, ignore_errors=True)  # if it is there, it is damaged
    data = scratch / "data"
    command: list[str | Path] = [install.bindir / "initdb", "--no-sync", *options, "--pgdata", data]
    answer = install.runner.run(command, install.env)
    if answer.returncode:
        raise ServerError(f"{command[0]} failed: {answer.stderr.strip()}")
    _keep(data, cached)
    return data


def _contents(folder: Path) -> str:
    """A checksum of every name and byte in `folder`."""
    total = 0
    for path in sorted(folder.rglob("*")):
        total = zlib.crc32(os.fsencode(path.relative_to(folder)), total)
        total = zlib.crc32(path.read_bytes(), total) if path.is_file() else total
    return f"{total:08x}"


def _key(install: Install, options: list[str]) -> str:
    """Installing again gives another key, even if only the catalog's SQL has changed."""
    prefix = install.bindir.parent
    inputs = [install.bindir / "postgres", install.bindir / "initdb"]
    for share in (prefix / "share", prefix / "share/postgresql"):
        inputs += sorted([*share.glob("*.bki"), *share.glob("*.sql")])
    stamps = [(str(path), path.stat().st_size, path.stat().st_ctime_ns) for path in inputs]
    return hashlib.sha256(ascii((stamps, options, os.geteuid(), _SEAL)).encode()).hexdigest()[:24]


def _keep(data: Path, cached: Path) -> None:
    draft = cached.with_name(f"{cached.name}.{os.urandom(4).hex()}")
    with suppress(OSError):  # without the cache, the next run only takes longer
        shutil.copytree(data, draft / "data")
        (draft / _SEAL).write_text(_contents(data))
        draft.rename(cached)
        os.utime(cached)
        for old in sorted(cached.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            # Renamed first, so that no other run finds half of it.
            shutil.rmtree(old.rename(old.with_name(f"{old.name}.old")))
    shutil.rmtree(draft, ignore_errors=True)
