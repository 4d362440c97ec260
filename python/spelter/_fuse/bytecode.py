"""Takes CPython's bytecode apart and puts it together again, so that instructions can be inserted.

Jumps, exception handlers, lines and columns stay with the instructions that they belong to.
Knows nothing of what is inserted; `hooks` chooses that.
"""

import dis
import sys
from collections.abc import Iterator
from itertools import accumulate
from opcode import opmap, opname
from types import CodeType
from typing import Any

KNOWN = sys.implementation.name == "cpython" and sys.version_info < (3, 16)

_CACHE, _EXTENDED_ARG = opmap["CACHE"], opmap["EXTENDED_ARG"]
_JUMPS = {opname[operation] for operation in dis.hasjrel}
_BACKWARD = {name for name in _JUMPS if "BACKWARD" in name or name == "END_ASYNC_FOR"}
_LONG_LOCATION, _NO_LOCATION = 0xF0, 0xF8

# An instruction's name and argument.
Word = tuple[str, int]
# The first and last line, and the first and last column.
Location = tuple[int | None, int | None, int | None, int | None]


def _cache_sizes() -> dict[str, int]:
    sizes: Any = getattr(dis, "_inline_cache_entries", {})
    return dict(zip(opname, sizes, strict=False) if isinstance(sizes, list) else sizes)


_CACHES = _cache_sizes()


class Instruction:
    """`words` is what it is assembled as. A jump is the last of its words."""

    __slots__ = ("argument", "location", "name", "target", "words")

    def __init__(self, name: str, argument: int, location: Location) -> None:
        self.name, self.argument, self.location = name, argument, location
        self.words: list[Word] = [(name, argument)]
        self.target: int | None = None


class Listing:
    """Instructions, which jumps and handlers name by their index."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.instructions: list[Instruction] = []
        raw, locations = code.co_code, list(code.co_positions())
        starts, argument, is_extended = [], 0, False
        for unit, operation in enumerate(raw[::2]):
            if operation == _CACHE:
                continue
            if not is_extended:
                starts.append(unit)
            argument = (argument << 8 if is_extended else 0) | raw[2 * unit + 1]
            is_extended = operation == _EXTENDED_ARG
            if not is_extended:
                location = locations[unit] if unit < len(locations) else (None,) * 4
                self.instructions.append(Instruction(opname[operation], argument, location))
        starts.append(len(raw) // 2)
        index_at = {unit: index for index, unit in enumerate(starts)}
        for it, end in zip(self.instructions, starts[1:], strict=True):
            if it.name in _JUMPS:
                it.target = index_at[end + (-it.argument if it.name in _BACKWARD else it.argument)]
        numbers = _read_numbers(code.co_exceptiontable)
        # The first instruction that is covered, the first that is not, the handler and its depth.
        self.handlers = [
            (index_at[start], index_at[start + length], index_at[handler], depth)
            for start, length, handler, depth in zip(*[numbers] * 4, strict=True)
        ]

    def assemble(self, constants: tuple[Any, ...], more_stack: int) -> CodeType:
        pieces = [_encode(it.words) for it in self.instructions]
        jumps = [(at, it, it.target) for at, it in enumerate(self.instructions) if it.target]
        starts: list[int] = []
        # A jump that gets longer may need a prefix, which lengthens others in turn.
        while starts != (starts := [0, *accumulate(len(piece) // 2 for piece in pieces)]):
            for at, jump, target in jumps:
                distance = abs(starts[target] - starts[at + 1])
                pieces[at] = _encode([*jump.words[:-1], (jump.name, distance)])
        handlers = bytearray()
        for start, end, handler, depth in self.handlers:
            entry = len(handlers)
            for number in (starts[start], starts[end] - starts[start], starts[handler], depth):
                handlers += _marked(_digits(number)[::-1])
            handlers[entry] |= 0x80
        return self.code.replace(
            co_code=b"".join(pieces),
            co_consts=constants,
            co_stacksize=self.code.co_stacksize + more_stack,
            co_exceptiontable=bytes(handlers),
            co_linetable=self._line_table(pieces),
        )

    def _line_table(self, pieces: list[bytes]) -> bytes:
        table, previous = bytearray(), self.code.co_firstlineno
        for it, piece in zip(self.instructions, pieces, strict=True):
            line, last_line, *columns = it.location
            for units in range(len(piece) // 2, 0, -8):
                table.append((_NO_LOCATION if line is None else _LONG_LOCATION) | min(units, 8) - 1)
                if line is not None:
                    step = abs(line - previous) << 1 | (line < previous)
                    known = (0 if column is None else column + 1 for column in columns)
                    for number in (step, (last_line or line) - line, *known):
                        table += _marked(_digits(number)) if number >> 6 else bytes([number])
                    previous = line
        return bytes(table)


def _encode(words: list[Word]) -> bytes:
    raw = []
    for name, argument in words:
        for shift in (24, 16, 8):
            if argument >> shift:
                raw += [_EXTENDED_ARG, argument >> shift & 0xFF]
        raw += [opmap[name], argument & 0xFF, *[_CACHE, 0] * _CACHES.get(name, 0)]
    return bytes(raw)


def _digits(number: int) -> list[int]:
    """Both tables have numbers in base 64. The lowest digit comes first here."""
    return [number >> shift & 63 for shift in range(0, max(number.bit_length(), 1), 6)]


def _marked(digits: list[int]) -> bytes:
    return bytes([*(digit | 64 for digit in digits[:-1]), digits[-1]])


def _read_numbers(table: bytes) -> Iterator[int]:
    number = 0
    for byte in table:
        number = number << 6 | byte & 63
        if not byte & 64:
            yield number
            number = 0
