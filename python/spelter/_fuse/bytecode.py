"""Reroutes a function's reads of some globals, without touching its module.

`LOAD_GLOBAL` is followed by room for the interpreter's caches. That room fits a load of a
constant and a negation, and the constant's `__neg__` does the lookup. No instruction moves, so
jumps, handlers and line numbers stay right. Writes to globals, and `globals()`, are as they were.
"""

import sys
from collections.abc import Callable, Iterator
from opcode import opmap
from types import CodeType
from typing import Any

# On other versions functions run as they are: still right, but `np.zeros` and its kind are eager.
KNOWN = sys.implementation.name == "cpython" and sys.version_info < (3, 15)

_CACHE, _NOP, _EXTENDED_ARG = opmap["CACHE"], opmap["NOP"], opmap["EXTENDED_ARG"]
_LOAD_GLOBAL, _LOAD_CONST = opmap["LOAD_GLOBAL"], opmap["LOAD_CONST"]
_IMPORT_NAME, _PUSH_NULL, _NEGATE = (
    opmap["IMPORT_NAME"],
    opmap["PUSH_NULL"],
    opmap["UNARY_NEGATIVE"],
)
_CONSTANT_LOADS = {_LOAD_CONST, opmap.get("LOAD_SMALL_INT")}
_CELL_WRITES = {opmap["STORE_DEREF"], opmap["DELETE_DEREF"]}
_NULL_COMES_FIRST = sys.version_info < (3, 13)

# Takes a global's name, and whether it is about to be called. Gives the lookup to use, if any.
Reroute = Callable[[str, bool], Any]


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


def rerouted(code: CodeType, reroute: Reroute, numpy_lookup: Any) -> CodeType:
    """`code` and the code nested in it, with lookups for globals and for `import numpy`."""
    constants = [
        rerouted(constant, reroute, numpy_lookup) if type(constant) is CodeType else constant
        for constant in code.co_consts
    ]
    changed = any(new is not old for new, old in zip(constants, code.co_consts, strict=True))
    raw, patched = code.co_code, bytearray(code.co_code)
    for start, end, operation, argument in _instructions(raw, {_LOAD_GLOBAL, _IMPORT_NAME}):
        called = operation == _LOAD_GLOBAL and bool(argument & 1)
        if operation == _LOAD_GLOBAL:
            lookup = reroute(code.co_names[argument >> 1], called)
        elif code.co_names[argument] == "numpy" and _is_absolute_import(code, start):
            lookup, start = numpy_lookup, start - 4
        else:
            continue
        if lookup is None or len(constants) > 0xFFFF:
            continue
        load = [_EXTENDED_ARG, len(constants) >> 8, _LOAD_CONST, len(constants) & 0xFF, _NEGATE, 0]
        if called:
            load = [_PUSH_NULL, 0, *load] if _NULL_COMES_FIRST else [*load, _PUSH_NULL, 0]
        patched[start:end] = load + [_NOP, 0] * ((end - start - len(load)) // 2)
        constants.append(lookup)
        changed = True
    return code.replace(co_code=bytes(patched), co_consts=tuple(constants)) if changed else code


def _is_absolute_import(code: CodeType, start: int) -> bool:
    """Whether the two words before an import load the level 0 and its list of names."""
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
