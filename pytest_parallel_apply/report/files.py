"""The output folder."""

import shutil
from contextlib import suppress
from pathlib import Path

from ..errors import RecordError
from ..record import Record, dumps, load, write_atomically
from ..workloads.script_templates import SCRIPT
from . import exports, html, mail, markdown, reasons, repeating
from .summary import summarised

_REPORTS = {
    "mail.txt": mail.render,
    "summary.md": markdown.render,
    "report.html": html.render,
    "samples.csv": exports.samples_csv,
    "junit.xml": exports.junit,
}


def write_record(record: Record, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "results.json", dumps(reasons.worded(record)))


def write_reports(record: Record, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, render in _REPORTS.items():
        write_atomically(folder / name, render(record).encode())
    _remove_attachments(folder)
    for found in repeating.attachments(summarised(record)):
        (folder / found.folder).mkdir(parents=True, exist_ok=True)
        for name, text in sorted(found.files.items(), key=lambda file: file[0] == SCRIPT):
            write_atomically(folder / found.folder / name, text.encode())


def _remove_attachments(folder: Path) -> None:
    """The script was written last, so a folder with a later file has become the user's."""
    for script in folder.glob(f"attachments/*/{SCRIPT}"):
        times = (path.lstat().st_mtime_ns for path in script.parent.iterdir())
        if max(times) <= script.lstat().st_mtime_ns:
            shutil.rmtree(script.parent)


def remove_reports(folder: Path) -> None:
    """Clear out an earlier run's reports, which must not pass for those of a killed one."""
    ours = (
        "logs/*-publisher.log",
        "logs/*-subscriber.log",
        "logs/*-standby.log",
        "perf/*-w*.data*",
        "profiles/callgrind.out.*",
    )
    for pattern in (*_REPORTS, *ours):
        for path in folder.glob(pattern):
            path.unlink()
    for name in ("logs", "perf", "profiles"):
        with suppress(OSError):  # it is not there, or holds a file of the user's
            (folder / name).rmdir()


def set_aside(folder: Path) -> None:
    """Keep an earlier run's record under another name, and remove what was drawn from it."""
    with suppress(RecordError, OSError):  # a file that is not ours stays as it is
        load(folder / "results.json")
        (folder / "results.json").replace(folder / "results.previous.json")
        for name in _REPORTS:
            (folder / name).unlink(missing_ok=True)
