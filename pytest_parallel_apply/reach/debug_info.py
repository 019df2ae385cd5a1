"""What a program's debugging information says of its source. `-g1` gives all that is needed."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile


@dataclass
class Source:
    """One file, as it was compiled."""

    path: Path | None = None
    addresses: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))  # by line
    functions: dict[int, str] = field(default_factory=dict)  # by their first line

    def function_at(self, line: int) -> str:
        return self.functions.get(max((n for n in self.functions if n <= line), default=0), "")


class DebugInfo:
    def __init__(self, dwarf: Any) -> None:
        self._dwarf, self._ranges = dwarf, dwarf.get_aranges()

    def _unit_at(self, address: int) -> Any:
        offset = self._ranges.cu_offset_at_addr(address) if self._ranges else None
        return None if offset is None else self._dwarf.get_CU_at(offset)

    def file_at(self, address: int) -> str:
        """From `src/` or `contrib/` on, if its path has one."""
        unit = self._unit_at(address)
        path = _path_of(unit) if unit else ""
        return re.sub(r".*/(?=(src/(backend|common|port|timezone|include)|contrib)/)", "", path)

    def sources(self, files: Collection[str], addresses: Iterable[int]) -> dict[str, Source]:
        """Those of `files` that it has. A header is looked for in the code at `addresses`."""
        units = {u.cu_offset: u for u in self._dwarf.iter_CUs() if _match(_path_of(u), files)}
        if any(not file.endswith(".c") for file in files):
            units |= {unit.cu_offset: unit for unit in filter(None, map(self._unit_at, addresses))}
        found: dict[str, Source] = defaultdict(Source)
        for unit in units.values():
            self._read(unit, files, found)
        return dict(found)

    def _read(self, unit: Any, files: Collection[str], found: dict[str, Source]) -> None:
        if not (program := self._dwarf.line_program_for_CU(unit)):
            return
        first, home = int(program["version"] < 5), _text(unit.get_top_DIE(), "DW_AT_comp_dir")
        folders = ["."] * first + list(map(os.fsdecode, program["include_directory"]))
        ours = {}
        for number, entry in enumerate(program["file_entry"], first):
            path = Path(home, folders[entry.dir_index], os.fsdecode(entry.name))
            if file := _match(os.path.normpath(path), files):
                ours[number] = found[file]
                found[file].path = path
        if not ours:
            return
        # The compiler marks where a statement begins. A line may have only code that it moved.
        rows: dict[tuple[int, int], dict[bool, set[int]]] = defaultdict(lambda: defaultdict(set))
        for state in filter(None, (entry.state for entry in program.get_entries())):
            if state.file in ours and state.line and not state.end_sequence:
                rows[state.file, state.line][bool(state.is_stmt)].add(state.address)
        for (number, line), places in rows.items():
            ours[number].addresses[line] |= places[True] or places[False]
        for die in unit.get_top_DIE().iter_children():
            where = [die.attributes.get(f"DW_AT_decl_{name}") for name in ("file", "line")]
            defined = die.tag == "DW_TAG_subprogram" and "DW_AT_declaration" not in die.attributes
            if defined and all(where) and where[0].value in ours:
                ours[where[0].value].functions[where[1].value] = _text(die, "DW_AT_name")


@contextmanager
def of(path: Path) -> Iterator[DebugInfo | None]:
    with path.open("rb") as file:
        elf = ELFFile(file)
        yield DebugInfo(elf.get_dwarf_info()) if elf.has_section(".debug_line") else None


def _text(die: Any, name: str) -> str:
    return os.fsdecode(die.attributes[name].value) if name in die.attributes else ""


def _path_of(unit: Any) -> str:
    top = unit.get_top_DIE()
    return os.path.normpath(Path(_text(top, "DW_AT_comp_dir"), _text(top, "DW_AT_name")))


def _match(path: str, files: Collection[str]) -> str | None:
    return next((file for file in files if f"/{path}".endswith(f"/{file}")), None)
