"""The built-in workloads by name. This table drives parsing, hints, the listing and the docs."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from importlib import import_module

from ..errors import UsageError
from ..settings.model import PROFILES, Profile
from ..settings.parsing import nearest
from .base import Workload
from .builtin.shape import BuiltIn
from .composed import naming
from .composed.feature import FEATURES
from .composed.workload import Composed
from .folder import Folder

_MAILS = ("hot", "indep", "tpcb")
# The files of builtin/ that make the catalog, in the order in which they run.
_CATALOG = (
    "compositions",
    "bulk",
    "wide_rows",
    "toast",
    "indexes",
    "identity_full",
    "partitions",
    "subxacts",
    "spilling",
    "many_tables",
    "ddl_long_txn",
    "row_filter",
    "binary",
)


def _kinds(files: Iterable[str]) -> list[type[BuiltIn]]:
    modules = [import_module(f"{__package__}.builtin.{name}") for name in files]
    return [
        kind
        for module in modules
        for kind in vars(module).values()
        if getattr(kind, "__module__", "") == module.__name__ and "_stem" in vars(kind)
    ]


MAIL_KINDS, CATALOG_KINDS = _kinds(_MAILS), _kinds(_CATALOG)
WAITING_KINDS, OTHER_KINDS = _kinds(["waiting"]), _kinds(["local_writers", "small_tables"])
KINDS = MAIL_KINDS + WAITING_KINDS + CATALOG_KINDS + OTHER_KINDS
_BY_STEM = {kind._stem.lower(): kind for kind in KINDS}
_BY_PLAIN_NAME = {kind._plain_name: kind for kind in KINDS if kind._plain_name}


def catalog() -> list[Workload]:
    return [kind._of_size(kind._usual_size) for kind in CATALOG_KINDS]


def for_the_survey(workload: Workload) -> Workload:
    """What stands for a workload of the default suite there: itself, or a smaller one."""
    if isinstance(workload, BuiltIn) and workload._survey_size:
        sizes = workload._pa_needs(PROFILES["quick"]).parameters.values()
        if any(size > workload._survey_size for size in sizes):
            return workload._of_size(workload._survey_size)
    return workload


def _split(name: str) -> tuple[type[BuiltIn], int | None] | None:
    if name.lower() in _BY_PLAIN_NAME:
        return _BY_PLAIN_NAME[name.lower()], None
    found = re.fullmatch(r"([a-z_]+)(-?[0-9]{1,30})?", name.lower())
    kind = _BY_STEM.get(found[1]) if found else None
    if not found or not kind or (kind in MAIL_KINDS and not found[2]):
        return None
    return kind, int(found[2] or kind._usual_size)


def hides_a_folder(name: str) -> bool:
    """The mails' names always mean the built-in workloads. Any other name yields to a folder."""
    found = _split(name)
    return found is not None and found[0] in MAIL_KINDS


def parse(name: str) -> Workload:
    """A built-in workload, or the folder of that name."""
    if not hides_a_folder(name) and ("/" in name or os.path.isdir(name)):
        return Folder(name)
    if found := _split(name):
        try:
            return found[0]._of_size(found[1])
        except UsageError as error:
            raise UsageError(f"{name}: {error}{nearest(name, spellings(['1']))}") from None
    if naming.is_composed(name):
        return Composed(name)
    hint = nearest(name, [*spellings(re.findall(r"[0-9]+", name) or ["10"]), *FEATURES])
    raise UsageError(
        f"{name!r} is neither a folder nor a built-in workload, which "
        f"`pytest-parallel-apply workloads` lists{hint}"
    )


def resolve(workload: Workload | str) -> Workload:
    """What a test has given a fixture."""
    if not isinstance(workload, Workload | str):
        raise UsageError(f"the fixture takes a Workload or its name, not {workload!r}")
    return parse(workload) if isinstance(workload, str) else workload


def select(word: str, profile: Profile) -> list[Workload]:
    """What one word of `--pa-workloads` names: a workload, a pattern, or `all`."""
    pattern = "*" if word.lower() == "all" else word.lower()
    if "/" in word or not re.search(r"[*?[]", pattern):
        return [parse(word)]
    every = [*map(parse, profile.workloads), *catalog()]
    if found := [workload for workload in every if fnmatchcase(workload.name.lower(), pattern)]:
        return found
    hint = nearest(word, (workload.name for workload in every))
    raise UsageError(f"no built-in workload matches the pattern {word!r}{hint}")


def spellings(numbers: Iterable[str]) -> list[str]:
    return [*_BY_PLAIN_NAME, *(f"{k._stem}{n}" for n in numbers for k in KINDS if int(n))]
