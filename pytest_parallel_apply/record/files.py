"""A record as bytes and as a file."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..errors import RecordError
from . import migration
from .model import FORMAT, Record

MAX_BYTES = 256 << 20


def dumps(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def loads(data: bytes | str, name: str = "the record") -> Record:
    try:
        raw = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cut = not data.strip() or "truncated" in str(error)
        raise RecordError(f"{name} is {'cut off' if cut else 'not JSON'}: {error}") from None
    version = raw.get("format") if isinstance(raw, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise RecordError(
            f"{name} has format {version}, newer than this release reads ({FORMAT}): "
            "upgrade pytest-parallel-apply"
        )
    if version != FORMAT or not {"gates", "samples"} <= raw.keys():
        raise RecordError(f"{name} is not a results file of pytest-parallel-apply")
    try:
        record = msgspec.convert(raw, Record)
        if "failures" in raw:  # no earlier release wrote this key
            return record
        migration.complete(raw)
        return msgspec.convert(raw, Record)
    except msgspec.ValidationError as error:
        raise RecordError(f"{name} is damaged: {error}") from None


def load(path: Path) -> Record:
    """Read a results file, or the `results.json` in a folder."""
    if path.is_dir():
        path /= "results.json"
    try:
        if path.stat().st_size > MAX_BYTES:
            raise RecordError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
        record = loads(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), str(path))
    except OSError as error:
        raise RecordError(f"cannot read {path}: {error.strerror}") from None
    _check_builds(record, path)
    return record


def _check_builds(record: Record, path: Path) -> None:
    listed = [build.label for build in record.builds]
    named = {*replace(record, builds=[]).labels, *(run.build for run in record.oracles)}
    if listed and (missing := named - set(listed)):
        raise RecordError(
            f"{path} is damaged: it has results of the build {min(missing)!r}, which its list "
            "of builds lacks"
        )
    for gate in record.gates:
        if gate.build == record.baseline != gate.reference.build:
            raise RecordError(
                f"{path} is damaged: its first build, {gate.build!r}, is compared with "
                f"{gate.against_build!r}, but the first must be the baseline"
            )


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path`, or leave it as it was."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
