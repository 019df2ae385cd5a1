"""The output folder."""

from pathlib import Path

from ..record import Record, dumps, write_atomically
from . import exports, html, mail, markdown

_REPORTS = {
    "mail.txt": mail.render,
    "summary.md": markdown.render,
    "report.html": html.render,
    "samples.csv": exports.samples_csv,
    "junit.xml": exports.junit,
}


def write_record(record: Record, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "results.json", dumps(record))


def write_reports(record: Record, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, render in _REPORTS.items():
        write_atomically(folder / name, render(record).encode())


def remove_reports(folder: Path) -> None:
    """Clear out an earlier run's reports, which must not pass for those of a killed one."""
    logs = [
        path for node in ("publisher", "subscriber") for path in folder.glob(f"logs/*-{node}.log")
    ]
    for path in (*(folder / name for name in _REPORTS), *logs):
        path.unlink(missing_ok=True)
