"""How to see a finding again: with this plugin, and with PostgreSQL's programs alone."""

import re
import shlex
from typing import NamedTuple

from ..judging.figures import Figures
from ..judging.ratios import Row
from ..record import BuildFacts, Cell, Record, unique
from ..replication.pool import file_name
from ..workloads.script_modes import USUAL_SETTINGS, key_of
from ..workloads.script_templates import SCRIPT
from . import commands, conditions
from .summary import Summary

_LIKE_A_DRAIN = ("drain", "survey", "instructions", "event")
_MOST_COMMANDS = 2
# By family, how many times as many transactions the script commits as the run did.
_LONGER = {"drain": 1, "decode": 1, "survey": 10, "instructions": 10}
_READERS = re.compile(r"subscriptions=\d+|standby")  # in a variant, and as options
_PLAIN_NAME = re.compile(r"\w[\w@+. -]{0,200}")


class Attachment(NamedTuple):
    workload: str
    folder: str  # in the output folder
    files: dict[str, str]
    commands: list[str]  # which run in that folder


def with_pytest(summary: Summary) -> list[str]:
    """For the first findings. A merged record has the options of its first run."""
    cells = (each.cell for each in summary.findings if each.cell and each.cell.test)
    given = summary.figures.record.commands[:1]
    return unique(_command(each, cell) for cell in cells for each in given)[:_MOST_COMMANDS]


def _command(command: str, cell: Cell) -> str:
    composed = "+" in cell.workload and f"/{cell.workload}" not in command  # or a folder
    if cell.test.startswith("pa/") and composed and cell.family == "survey":
        return commands.surveying(command, cell.workload)
    if cell.test.startswith("pa/") and composed and cell.family == "drain":
        readers = [f"--pa-{word}" for word in cell.variant.split() if _READERS.fullmatch(word)]
        chosen = f"--pa-workloads={cell.workload}", "--pa-workers=0"
        return commands.narrowed(command, *chosen, *readers)
    return commands.of_one_test(command, cell.test)


def attachment(summary: Summary) -> Attachment | None:
    """That of the first finding that has one, or else the user's own workload."""
    return next(iter(attachments(summary)), None)


def attachments(summary: Summary) -> list[Attachment]:
    """The first, and that of every other finding that fails."""
    record = summary.figures.record
    found: dict[str, Attachment] = {}
    failing = {each.cell.workload for each in summary.findings if each.cell and each.fails}
    cells = [(each.cell, each.against) for each in summary.findings if each.cell]
    own = (s for s in record.samples if s.workload in record.sources)
    for sample in (s for s in own if s.build == record.labels[-1]):
        other = record.reference(sample.build)
        cells.append((sample, (other, sample.workers) if other else None))
    for cell, against in cells:
        title = Row.of(cell).title()
        own_mode = record.attachments.get(key_of(title, cell.family))
        files = own_mode or record.attachments.get(title) or record.attachments.get(cell.workload)
        wanted = not found or (cell.workload in failing and cell.workload not in found)
        if files and wanted and all(map(_PLAIN_NAME.fullmatch, files)):
            arms = unique([*filter(None, [against]), cell.arm])
            script = files.get(SCRIPT, "") if own_mode or _is_like_a_drain(cell, record) else ""
            steps = _steps(cell, arms, summary.figures, script, [*files] == [SCRIPT])
            folder = f"attachments/{file_name(cell.workload.replace('+', '-'))}"
            found[cell.workload] = Attachment(cell.workload, folder, files, steps)
    return list(found.values())


def _is_like_a_drain(cell: Cell, record: Record) -> bool:
    one_reader = not record.standby and all(build.subscriptions == 1 for build in record.builds)
    return cell.family in _LIKE_A_DRAIN and one_reader


def _steps(
    cell: Cell, arms: list[tuple[str, int]], figures: Figures, script: str, is_a_transcript: bool
) -> list[str]:
    """None where the script would not do what the run did. A transcript takes no arguments."""
    record = figures.record
    builds = {build.label: build for build in record.builds if build.bindir}
    own_settings = cell.variant[:1].isalpha() and cell.family != "decode"
    if not script or record.delay is not None or record.force_streaming or own_settings:
        return []
    if any(label not in builds for label, _ in arms):
        return []
    if is_a_transcript:
        return [shlex.join(["sh", SCRIPT, builds[label].bindir]) for label, _ in arms]
    size = figures.backlog(Row.of(cell)) * _LONGER.get(cell.family, 0)
    found = []
    for label, workers in arms:
        words = ([f"workers={workers}"] if workers else []) + _settings(builds[label])
        words += [f"transactions={float(f'{size:.2g}'):.0f}"] if size else []
        if builds[label].subscriptions > 1:
            words.append(f"subscriptions={builds[label].subscriptions}")
        if loads := [
            s.values["load"] for s in figures.samples(Row.of(cell), cell.arm) if "load" in s.values
        ]:
            words.append(f"rate={max(loads):.0f}")
        words += [f"build={label}"] if "pa_build" in script else []
        if any("data_checksums" in word for word in words):  # only initdb takes it
            return []
        found.append(shlex.join(["sh", SCRIPT, builds[label].bindir, *words]))
    return found


def _settings(build: BuildFacts) -> list[str]:
    """Those that the script does not have already."""
    usual = USUAL_SETTINGS | conditions.UNREMARKABLE
    nodes = {"pub": build.publisher_settings, "sub": build.subscriber_settings}
    options = {
        "streaming": "on" if build.version.startswith("15") else "parallel",
        "synchronous_commit": "off",
    }
    return [
        f"{node}.{name}={value}"
        for node, chosen in nodes.items()
        for name, value in ({"fsync": "on"} | chosen).items()
        if usual.get(name) != value and name not in conditions.HOUSEKEEPING
    ] + [f"with.{k}={v}" for k, v in build.subscription.items() if options.get(k) != v]
