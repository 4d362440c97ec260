"""Reroutes a function's reads of some globals and methods, without touching its module.

Such a read is followed by room for the interpreter's caches. That room fits the load of a constant
and an operator, by which the constant does the lookup: `-lookup` or `lookup + owner`. No
instruction moves, so jumps, handlers and line numbers stay right. Writes to globals, and
`globals()`, are as they were.
"""

import sys
from collections.abc import Callable, Iterator
from opcode import opmap
from types import CodeType
from typing import Any

# On other versions functions run as they are: still right, but `np.zeros` and its kind are eager.
KNOWN = sys.implementation.name == "cpython" and sys.version_info < (3, 15)

_CACHE, _NOP, _EXTENDED_ARG = opmap["CACHE"], opmap["NOP"], opmap["EXTENDED_ARG"]
_PUSH_NULL, _SWAP, _NEGATE = opmap["PUSH_NULL"], opmap["SWAP"], opmap["UNARY_NEGATIVE"]
_LOAD_GLOBAL, _LOAD_CONST = opmap["LOAD_GLOBAL"], opmap["LOAD_CONST"]
_METHOD_IS_FLAGGED, _NULL_COMES_FIRST = sys.version_info >= (3, 12), sys.version_info < (3, 13)
_LOAD_METHOD = opmap["LOAD_ATTR" if _METHOD_IS_FLAGGED else "LOAD_METHOD"]
_LOAD_ATTR, _IMPORT_NAME = opmap["LOAD_ATTR"], opmap["IMPORT_NAME"]
_REROUTED = {_LOAD_GLOBAL, _LOAD_METHOD, _LOAD_ATTR, _IMPORT_NAME}
_CONSTANT_LOADS = {_LOAD_CONST, opmap.get("LOAD_SMALL_INT")}
_CELL_WRITES = {opmap["STORE_DEREF"], opmap["DELETE_DEREF"]}


def _instructions(raw: bytes, wanted: set[int]) -> Iterator[tuple[int, int, int, int]]:
    """Each wanted instruction's start, end, opcode and argument, with its prefixes and caches."""
    for index, operation in enumerate(raw[::2]):
        if operation in wanted:
            start, end, argument, shift = 2 * index, 2 * index + 2, raw[2 * index + 1], 8
            while start and raw[start - 2] == _EXTENDED_ARG:
                argument |= raw[start - 1] << shift
                start, shift = start - 2, shift + 8
            while end < len(raw) and raw[end] == _CACHE:
                end += 2
            yield start, end, operation, argument


def _addition() -> list[int]:
    """The instruction for `+`, with this version's room for caches."""
    raw = (lambda a, b: a + b).__code__.co_code
    start, end, *_ = next(_instructions(raw, {opmap["BINARY_OP"]}))
    return list(raw[start:end])


_ADD = _addition()


def rerouted(
    code: CodeType,
    for_global: Callable[[str, bool], Any],
    for_method: Callable[[str, str | None], Any],
    for_numpy: Any,
) -> CodeType:
    """`code` and the code nested in it, with lookups for globals, methods and `import numpy`.

    The first two give the lookup for a name, if any. A global may be about to be called, and a
    method may be known to belong to a global.
    """
    constants = [
        rerouted(it, for_global, for_method, for_numpy) if type(it) is CodeType else it
        for it in code.co_consts
    ]
    changed = any(new is not old for new, old in zip(constants, code.co_consts, strict=True))
    raw, patched = code.co_code, bytearray(code.co_code)
    owner, owner_end, owner_is_called = "", -1, False
    for start, end, operation, argument in _instructions(raw, _REROUTED):
        lookup, use, called = None, [_NEGATE, 0], bool(argument & 1)
        if operation == _LOAD_GLOBAL:
            owner, owner_end, owner_is_called = code.co_names[argument >> 1], end, called
            lookup = for_global(owner, called)
        elif operation == _LOAD_METHOD and (called or not _METHOD_IS_FLAGGED):
            lookup = for_method(code.co_names[argument >> _METHOD_IS_FLAGGED], None)
            use, called = [_SWAP, 2, *_ADD], True
        elif operation == _LOAD_ATTR and start == owner_end:
            # For `module.name(...)`, Python loads an attribute and marks the call separately.
            if owner_is_called if _NULL_COMES_FIRST else raw[end] == _PUSH_NULL:
                lookup = for_method(code.co_names[argument >> _METHOD_IS_FLAGGED], owner)
            use, called = [_SWAP, 2, *_ADD], False
        elif operation == _IMPORT_NAME and _imports_numpy(code, start, argument):
            lookup, start, called = for_numpy, start - 4, False
        words = [_EXTENDED_ARG, len(constants) >> 8, _LOAD_CONST, len(constants) & 0xFF, *use]
        if called:
            words += [_PUSH_NULL, 0, _SWAP, 2] if _NULL_COMES_FIRST else [_PUSH_NULL, 0]
        if lookup is not None and len(constants) <= 0xFFFF and len(words) <= end - start:
            patched[start:end] = words + [_NOP, 0] * ((end - start - len(words)) // 2)
            constants.append(lookup)
            changed = True
    if not changed:
        return code
    return code.replace(co_code=bytes(patched), co_consts=(*constants, _Original(code)))


class _Original:
    """The last constant of rerouted code."""

    def __init__(self, code: CodeType) -> None:
        self.code = code


def original(code: CodeType) -> CodeType:
    """`code` as it was written, which is what a kernel is translated from."""
    while code.co_consts and isinstance(last := code.co_consts[-1], _Original):
        code = last.code
    return code


def _imports_numpy(code: CodeType, start: int, argument: int) -> bool:
    """Whether an import is of `numpy`, after two words that load the level 0 and its names."""
    if code.co_names[argument] != "numpy":
        return False
    prefix, _, load_level, level, load_names, _ = code.co_code[start - 6 : start]
    if prefix == _EXTENDED_ARG or load_names != _LOAD_CONST or load_level not in _CONSTANT_LOADS:
        return False
    return bool((code.co_consts[level] if load_level == _LOAD_CONST else level) == 0)


def assigned_cells(code: CodeType) -> set[str]:
    """The names of the closure variables that `code`, or code nested in it, assigns to."""
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    names = (*code.co_varnames, *cells, *code.co_freevars)
    assigned = {names[argument] for *_, argument in _instructions(code.co_code, _CELL_WRITES)}
    nested = (constant for constant in code.co_consts if type(constant) is CodeType)
    return assigned.union(*map(assigned_cells, nested))
