"""Whether a threshold's pattern could match any cell."""

import re
from collections.abc import Iterable

from ..errors import UsageError
from ..settings.parsing import Threshold, nearest
from .catalog import KINDS, MAIL_KINDS, spellings
from .composed.feature import FEATURES
from .composed.naming import split


def check_pattern(threshold: Threshold, workloads: Iterable[str], others_exist: bool) -> bool:
    """Whether a cell of `workloads` or of any built-in workload could match the pattern.

    A pattern that none could match is refused, unless workloads that we cannot know of may exist
    and it does not look like a slip.
    """
    pattern = threshold.pattern
    concrete = re.sub(r"\[(\d)[^]]*]", r"\1", pattern).replace("?", "1")
    numbers = {n[:9] for n in re.findall(r"[0-9]+", concrete)} | {"1", "4"}
    numbers = {str(int(lead + n)) for n in numbers for lead in ("", "1")}
    names = [*dict.fromkeys(workloads), *spellings(numbers)]
    names += [re.sub(r"-w.*", "", concrete)] if _is_composed(concrete) else []
    names += [
        f"busy{busy}{tables}{rows}"
        for busy in numbers
        for tables in ("", *(f"-t{n}" for n in numbers))
        for rows in ("", *(f"-r{n}" for n in numbers))
    ]
    cells = [f"{name}-w{n}" for name in names for n in numbers]
    if any(threshold.matches(cell) for cell in cells):
        return True
    stem = re.sub(r"-w.*|[*?]", "", pattern)
    # A user's folder may well be called much like a shape of the catalog.
    shapes = tuple(kind._stem for kind in KINDS if kind not in MAIL_KINDS)
    close = nearest(stem, (name for name in names if not name.startswith(shapes)), cutoff=0.8)
    if others_exist and not close and not is_malformed(pattern):
        return False
    raise UsageError(f"no cell could match the pattern {pattern!r}{nearest(pattern, cells)}")


def _is_composed(pattern: str) -> bool:
    """Whether it is made of features, so that it can stand for a workload's name."""
    parts = filter(None, re.split(r"[+*]", re.sub(r"-w.*", "", pattern)))
    return all(split(part)[0] in FEATURES for part in parts)


def is_malformed(pattern: str) -> bool:
    """Whether it tries to name a cell, in another form than WORKLOAD-wN."""
    ending = r"([_.: ]w|\dw|-w[_ =-]|-workers?)[0-9*?]+$|-w0[0-9]+$|^(pa/)?test_\w+(\.py::\w+)?\["
    return bool(re.search(ending, pattern.lower()))
