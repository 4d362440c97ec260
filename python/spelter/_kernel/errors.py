"""Errors that point at the user's line, whether translation finds them or compiled code does."""

import itertools
import linecache
import re
from typing import NamedTuple


class KernelError(SyntaxError):
    """A kernel uses a part of Python that cannot be compiled."""

    __module__ = "spelter"


class Place(NamedTuple):
    file: str
    line: int
    function: str


class Fault(NamedTuple):
    """The exception that a check in compiled code stands for."""

    kind: type[BaseException]
    message: str
    place: Place


class UnsupportedError(Exception):
    """Names what a kernel cannot do. Whoever knows the place turns it into a `KernelError`."""


def refusal(what: str, place: Place) -> KernelError:
    text = linecache.getline(place.file, place.line) or None
    return KernelError(f"a kernel cannot {what}", (place.file, place.line, None, text))


def located(kind: type[BaseException], message: str, place: Place) -> BaseException:
    """An exception that names `place`, and whose traceback ends there."""
    where = f"in {place.function}, {place.file}:{place.line}"
    try:
        error = kind(f"{message} ({where})" if message else where)
    except TypeError:  # the user's own class takes other arguments
        error = kind.__new__(kind, where)
    code = compile("raise error", place.file, "exec").replace(
        co_name=place.function, co_firstlineno=place.line, co_linetable=_ONE_LINE
    )
    try:
        exec(code, {"error": error})
    except BaseException as raised:
        assert raised.__traceback__ is not None
        error.__traceback__ = raised.__traceback__.tb_next
    return error


# A table of locations that puts eight instructions on the first line, with no columns.
_ONE_LINE = bytes([0xEF, 0x00])

# A lazy array may fault long after its kernel is gone, so these stay. They are as many as the
# checks in the program's source.
_numbers: dict[Fault, int] = {}
_faults: dict[int, Fault] = {}
_unused = itertools.count()


def mark(fault: Fault) -> str:
    """A comment for the line of IR that makes the check. The engine's report quotes that line."""
    number = _numbers.setdefault(fault, next(_unused))
    _faults[number] = fault
    return f"# Python fault {number}"


def exception(report: str, bounds: tuple[int, int] | None) -> BaseException | None:
    """The exception for the engine's report, if it quotes a mark. A lookup gives its `bounds`."""
    found = re.search(r"# Python fault (\d+)", report)
    if not found or int(found[1]) not in _faults:
        return None
    kind, message, place = _faults[int(found[1])]
    if bounds:
        index, length = bounds
        written = index - length if index < 0 else index
        message = f"index {written} is out of bounds for axis 0 with size {length}"
    return located(kind, message, place)
