"""Whose fault it is that builds broke in a cell."""

from collections.abc import Mapping, Sequence

from msgspec.structs import asdict, replace

from ..errors import Error, Fault, WorkloadError
from ..record import Break, Cause, Cell, Gate, Sample, unique
from ..settings.parsing import printable

Broken = Mapping[str, Error]  # by label


class Unsupported(Exception):
    """No build can run the workload, so its test is skipped."""


def fault(labels: Sequence[str], every: Sequence[str], broken: Broken, sound: bool) -> Fault | None:
    """The workload is suspected until some arm has run it soundly.

    `labels` are those of `every` build that can run it at all.
    """
    baseline, comparing = every[0], len(every) > 1
    errors = [broken[label] for label in labels if label in broken]
    if not errors:
        return None
    if len(labels) == 1:
        suspected = errors[0].suspicion and not sound
        if suspected or isinstance(errors[0], WorkloadError):
            return "workload"
        return "baseline" if comparing and labels[0] == baseline else "candidate"
    if baseline in broken and len(errors) > 1 and not sound:
        return "workload"
    return "baseline" if [*broken] == [baseline] else "candidate"


def first_error(labels: Sequence[str], broken: Broken, whose: Fault) -> Error:
    """The one that the test raises."""
    errors = [broken[label] for label in labels if label in broken]
    if whose == "candidate":
        errors.sort(key=lambda error: error.build == labels[0])
    error = errors[0]
    everywhere = whose == "workload" and len(errors) > 1
    if everywhere and not isinstance(error, WorkloadError) and not error.blamed:
        error.reword(f"it breaks every build; on {error.build}: {error}")
    return error


def blocked(
    gate: Gate, label: str, labels: Sequence[str], broken: Broken, whose: Fault | None
) -> Gate:
    """`gate`, which could not be measured because `label` broke."""
    obstacle, detail = Cause.BUILD_BROKE, label
    if whose == "workload":
        obstacle, detail = Cause.WORKLOAD_BROKE, gate.workload
    elif label != gate.build and label == labels[0]:
        obstacle, detail = Cause.BASELINE_BROKE, printable(str(broken[label]))
    return replace(gate, obstacle=obstacle, detail=detail, blocked=True, unable=False)


def breaks(
    cell: Cell,
    labels: Sequence[str],
    broken: Broken,
    whose: Fault | None,
    samples: Sequence[Sample],
) -> list[Break]:
    if len(labels) == 1 or labels[0] not in broken or whose == "workload":
        return []
    sound = unique(sample.build for sample in samples if sample.build not in broken)
    return [Break(**asdict(cell), message=printable(str(broken[labels[0]])), mended_by=sound)]
