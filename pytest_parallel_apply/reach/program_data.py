"""A program's constants and initial values, in a form that stays the same when code only moves."""

import hashlib
import re
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from pathlib import Path

from elftools.elf.elffile import ELFFile

_SYMBOL = re.compile(r"^([0-9a-f]+) .{6}([OF]) (\S+)\t([0-9a-f]+) .* (\S+)$", re.MULTILINE)
_READ = re.compile(r":\t(\w+) [^\n(]*\(%rip\)[^\n#]*# ([0-9a-f]+)")
_TEXT = re.compile(rb"[\t\n\x20-\x7e]*(?=\0)")
_RELOCATION = struct.Struct("<QQq")
_RELATIVE = 8  # R_X86_64_RELATIVE: a pointer to a place in the same file
_POINTER = 8  # bytes
_SECTIONS = (".rodata", ".data", ".data.rel.ro")


def short_hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


class Data:
    """`symbols` is the table that `objdump --syms` prints."""

    def __init__(self, path: Path, symbols: str) -> None:
        with path.open("rb") as file:
            elf = ELFFile(file)
            self.movable = elf["e_type"] == "ET_DYN"
            found = {name: elf.get_section_by_name(name) for name in (*_SECTIONS, ".rela.dyn")}
            self._sections = {n: (s["sh_addr"], s.data()) for n, s in found.items() if s}
        _, relocations = self._sections.pop(".rela.dyn", (0, b""))
        self._pointers = {
            place: target if kind == _RELATIVE else None
            for place, kind, target in _RELOCATION.iter_unpack(relocations)
        }
        self._places = sorted(self._pointers)
        self._symbols = sorted(
            (int(start, 16), int(size, 16), name, kind, section)
            for start, kind, section, size, name in _SYMBOL.findall(symbols)
        )
        self._starts = [start for start, *_ in self._symbols]
        self.sizes = {name: size for _, size, name, kind, _ in self._symbols if kind == "O"}

    def variables(self) -> dict[str, list[str]]:
        """Several files may each have a static variable of one name."""
        found = defaultdict(list)
        for start, size, name, kind, section in self._symbols:
            if kind == "O" and not name.startswith(("_", "CSWTCH", ".")):
                value = self._value(start, size, section) if section in self._sections else b""
                found[name.partition(".")[0]].append(short_hash(b"%d %b" % (size, value)))
        return {name: sorted(hashes) for name, hashes in found.items()}

    def _value(self, start: int, size: int, section: str) -> bytes:
        """With what each pointer points at in place of its address."""
        base, data = self._sections[section]
        parts, done = [], start
        for place in self._places[
            bisect_left(self._places, start) : bisect_left(self._places, start + size)
        ]:
            target = self._pointers[place]
            parts += [data[done - base : place - base], self._pointed_at(target) if target else b""]
            done = place + _POINTER
        return b"\0".join([*parts, data[done - base : start + size - base]])

    def _symbol_at(self, address: int) -> tuple[str, int] | None:
        start, size, name, *_ = self._symbols[bisect_right(self._starts, address) - 1]
        return (name, address - start) if start <= address < start + size else None

    def _pointed_at(self, address: int) -> bytes:
        """A path is left out, since it differs with the folder of the install."""
        if symbol := self._symbol_at(address):
            return f"{symbol[0].partition('.')[0]}+{symbol[1]}".encode()
        base, data = self._sections.get(".rodata", (0, b""))
        text = _TEXT.match(data, address - base) if 0 <= address - base < len(data) else None
        return text[0] if text and not text[0].startswith(b"/") else b""

    def constants_of(self, code: str) -> str:
        """A hash of the nameless constants that a function's instructions read."""
        base, data = self._sections.get(".rodata", (0, b""))
        found = []
        for mnemonic, text in _READ.findall(code):
            address = int(text, 16)
            if not 0 <= address - base < len(data):
                continue
            if mnemonic == "lea":
                symbol = self._symbol_at(address)
                if symbol and symbol[0].startswith("CSWTCH"):  # the values of a switch
                    found.append(self._value(address - symbol[1], self.sizes[symbol[0]], ".rodata"))
                else:
                    found.append(self._pointed_at(address))
            else:
                found.append(data[address - base : address - base + _bytes_read_by(mnemonic)])
        return short_hash(b"\0".join(found))


def _bytes_read_by(mnemonic: str) -> int:
    if mnemonic.endswith(("ps", "pd", "dqa", "dqu")) or mnemonic.startswith("p"):
        return 8 if mnemonic.startswith(("movh", "movl")) else 16
    return 8 if mnemonic.endswith(("sd", "q")) else 4
