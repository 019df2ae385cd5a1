"""Floors for later runs, from a run that is known to be good."""

import glob
import math
import re

from ..errors import RecordError
from ..record import Record


def floors(record: Record, margin: float) -> tuple[dict[str, float], list[str]]:
    """The low end of each cell's interval less the margin, and the failed cells, which get none."""
    failed = sorted({gate.id for gate in record.gates if gate.verdict == "fail"})
    left_out = set(failed)
    found: dict[str, float] = {}
    for gate in record.gates:
        if gate.by_floor and gate.low and gate.engaged and gate.id not in left_out:
            value = gate.low * (1 - margin)
            scale = 10 ** max(2, 1 - math.floor(math.log10(value)))
            pattern = re.sub("[,;]", r"[\g<0>]", glob.escape(gate.id))
            found[pattern] = min(math.floor(value * scale) / scale, found.get(pattern, math.inf))
    if not found and failed:
        raise RecordError(
            f"every cell that could give a floor failed ({', '.join(failed)}); if the run is good, "
            "first judge it again with --min-speedup=0 --out=DIR"
        )
    if not found:
        raise RecordError("the record has no speedup gate in which parallel workers did the work")
    return found, failed
