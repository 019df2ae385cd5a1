"""The functions of a program or a library, each with a hash of what it does."""

import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ..errors import UsageError
from ..postgres import release, valgrind
from ..postgres.install import file_checksum
from ..record import write_atomically
from .program_data import Data, short_hash

_CACHED = "functions-3"  # a new way of hashing needs a new name
_MOST_BYTES = 100 << 20  # of that cache
_HEAD = re.compile(r"^([0-9a-f]+) <(.+)>:$", re.MULTILINE)
_PADDING = re.compile(r"^\t(?:data16 |cs )*(?:nop.*|int3|xchg +%ax,%ax)\n", re.MULTILINE)
_DATA = re.compile(r"-?0x[0-9a-f]+\(%rip\)(.*?) *# (?:<([^>+]+)(?:\+(0x\w+))?>)?.*")
_JUMP = re.compile(r"^ *([0-9a-f]+):\t(?:\w+ )?(?:j\w+|ret)", re.MULTILINE)
_CLONE = re.compile(r"\.(?:isra|constprop|part|lto_priv|llvm)\.\d+")
_FIXED_ADDRESS = re.compile(r"0x[4-9a-f][0-9a-f]{5}\b|0x1[0-9a-f]{6}\b")
# Where these are told __LINE__.
_LINE_ARGUMENTS = {"errfinish": "esi", "errsave_finish": "edx", "ExceptionalCondition": "edx"}
_REPORTS = re.compile(rf"<({'|'.join(_LINE_ARGUMENTS)}|__func__)(?:@\w+)?>")
_HOLDS_THE_PREFIX = "make_relative_path"  # the folder of the install is compiled into it
_NEAR = 6  # instructions


class Function(msgspec.Struct, array_like=True):
    """A symbol. The compiler may make several of one function, such as its cold part."""

    name: str
    start: int
    end: int
    digest: str
    constants: str  # a hash of the strings and the nameless numbers that it reads


class Program(msgspec.Struct, array_like=True):
    functions: list[Function]
    variables: dict[str, list[str]]  # by name, the hash of each one's initial value


def read(path: Path) -> Program:
    """An error's words follow the name of the file."""
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            if not elf.has_section(".symtab"):
                raise UsageError("is stripped of its symbols")
            if elf.get_machine_arch() != "x64":
                raise UsageError("is not for x86-64, whose code alone can be compared")
    except ELFError:
        raise UsageError("is not an ELF file") from None
    cached = release.cache_folder() / _CACHED / file_checksum(path)
    with suppress(OSError, msgspec.DecodeError):
        found = msgspec.json.decode(cached.read_bytes(), type=Program)
        with suppress(OSError):
            cached.touch()
        return found
    symbols, _, code = _disassembled(path, "--syms").partition("\nDisassembly of section .text:")
    data = Data(path, symbols)
    found = Program(_functions(code, data), data.variables())
    with suppress(OSError):  # it only saves time
        cached.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cached, msgspec.json.encode(found))
        release.trim(cached.parent, _MOST_BYTES)
    return found


def _disassembled(path: Path, *options: str) -> str:
    if not (objdump := shutil.which("objdump")):
        raise UsageError("cannot be read without objdump, from binutils")
    command = [objdump, *options, "--disassemble", "--no-show-raw-insn", str(path)]
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace", env={})
    if answer.returncode:
        raise UsageError(f"cannot be read: {answer.stderr.strip()}")
    return answer.stdout


def _functions(code: str, data: Data) -> list[Function]:
    _, *parts = _HEAD.split(code.partition("\nDisassembly of section ")[0])
    found = []
    for start, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        last = body.rstrip().rpartition("\n")[2].partition(":")[0].strip()
        end = int(last, 16) + 1 if re.fullmatch("[0-9a-f]+", last) else int(start, 16) + 1
        digest = short_hash(_placeless(body, data.movable, data.sizes).encode())
        found.append(Function(name, int(start, 16), end, digest, data.constants_of(body)))
    return found


def _placeless(body: str, movable: bool, sizes: Mapping[str, int]) -> str:
    """Without all that changes when code only moves, in the file or in its source."""

    def data(found: re.Match[str]) -> str:
        """Beyond a symbol's end lies a nameless constant, and that symbol is only its neighbour."""
        operands, symbol, offset = found[1], found[2] or "", found[3] or ""
        inside = not offset or int(offset, 16) < sizes.get(symbol, 0)
        name = symbol.partition(".")[0]
        return (f"<{name}>{offset}" if inside else "") + operands

    body = re.sub(r"\n *[0-9a-f]+:", "\n", body)
    body = _CLONE.sub("", re.sub(r" [0-9a-f]+ <", " <", body))
    body = _PADDING.sub("", _DATA.sub(data, body.rstrip() + "\n"))
    if not movable:
        body = _FIXED_ADDRESS.sub("", body)
    if not _REPORTS.search(body):
        return body
    lines = body.splitlines()
    for number, line in enumerate(lines):
        if report := _REPORTS.search(line):
            # Calls that end alike are merged, and then only __func__ marks a line's number.
            named = report[1] == "__func__"
            register = _LINE_ARGUMENTS.get(report[1], "edx" if "%rcx" in line else "esi")
            for near in range(max(0, number - _NEAR), min(len(lines), number + _NEAR * named)):
                between = "".join(lines[min(near, number) + 1 : max(near, number)])
                if "call" not in between:
                    lines[near] = re.sub(rf"\$0x[0-9a-f]+(?=,%{register}$)", "", lines[near])
    return "\n".join(lines)


def changed(old: list[Function], new: list[Function]) -> list[Function]:
    """Every symbol of each function that is new, or does something else now."""
    before = defaultdict(set)
    for function in old:
        before[valgrind.base_name(function.name)].add(function.digest)
    named = ((valgrind.base_name(function.name), function) for function in new)
    return [f for name, f in named if f.digest not in before[name] and name != _HOLDS_THE_PREFIX]


def with_other_constants(old: list[Function], new: list[Function]) -> set[str]:
    """The functions that read another string or number, whether or not their code has changed."""
    before = {(valgrind.base_name(each.name), each.constants) for each in old}
    now = {(valgrind.base_name(each.name), each.constants) for each in new}
    return {name for name, _ in now - before} - {_HOLDS_THE_PREFIX}


def changed_variables(old: Program, new: Program) -> list[str]:
    """A variable that only one of them has can be reached only through something that changed."""
    both = old.variables.keys() & new.variables.keys()
    return sorted(name for name in both if old.variables[name] != new.variables[name])


@cache
def jumps(path: Path, start: int, end: int) -> list[int]:
    """The addresses between which the code of a function runs straight on."""
    code = _disassembled(path, f"--start-address={start}", f"--stop-address={end}")
    return [int(address, 16) for address in _JUMP.findall(code)]
