"""Rewrites code so that it asks Spelter wherever a lazy array could reach other code.

A hook is a constant. `hook[thing]` gives what is used in place of `thing` by the one instruction
that follows, so names, cells and attributes always hold the user's own objects. The rewritten code
depends on nothing but the original.
"""

import dis
import sys
from collections.abc import Iterator
from opcode import opmap
from types import CodeType
from typing import Any

from spelter._fuse.bytecode import Instruction, Listing, Word
from spelter._native import CALLEE, IDENTITY, INDEXED, MEMBERS, OWNER, RESULT, PropertyHook

# How far from the top of the stack the object is whose method an instruction calls. The other
# operands of `_READS` are all above it.
_READS = {"BINARY_OP": 2, "COMPARE_OP": 2, "BINARY_SUBSCR": 2, "BINARY_SLICE": 3}
_OWNERS = _READS | {
    "DELETE_SUBSCR": 2,
    "STORE_SUBSCR": 2,
    "STORE_SLICE": 3,
    "STORE_ATTR": 1,
}
_COMPILERS = {"numba", "jit", "njit", "guvectorize", "cfunc"}
_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_ENDS = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD"}
_ENDS |= {"JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"}
_VARIABLES = {"LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_DEREF"}
# A call has two slots below its arguments: a method and its `self`, or any callable and a null.
_NULL_COMES_FIRST = sys.version_info < (3, 13)
_METHOD_IS_FLAGGED = sys.version_info >= (3, 12)
_ADD_NULL = [("PUSH_NULL", 0), ("SWAP", 2)] if _NULL_COMES_FIRST else [("PUSH_NULL", 0)]
_SUBSCRIPT = Listing((lambda a, b: a[b]).__code__).instructions[-2].words


class _Original:
    """The last constant of rewritten code."""

    def __init__(self, code: CodeType) -> None:
        self.code = code


def original(code: CodeType) -> CodeType:
    """`code` as it was written, which is what a kernel is translated from."""
    last = code.co_consts[-1] if code.co_consts else None
    return last.code if isinstance(last, _Original) else code


def hooked(code: CodeType, is_nested: bool = False) -> CodeType:
    """`code`, and the code nested in it, with hooks."""
    if original(code) is not code:
        return code
    listing = Listing(code)
    # Numba reads a function's bytecode, and could make nothing of hooks.
    may_compile = not _COMPILERS.isdisjoint((*code.co_names, *code.co_freevars))
    constants = list(code.co_consts)
    for at, it in enumerate(constants):
        if type(it) is CodeType and (not may_compile or it.co_name.endswith(("comp>", "expr>"))):
            constants[at] = hooked(it, is_nested=True)
    numbers: dict[Any, int] = {}
    for at, hook, depth in _places(listing, is_nested):
        swap = [("SWAP", depth)] if depth > 1 else []
        number = numbers.setdefault(hook, len(constants) + len(numbers))
        ask = [("LOAD_CONST", number), ("SWAP", 2), *_SUBSCRIPT]
        listing.instructions[at].words[:0] = [*swap, *ask, *swap]
    return listing.assemble((*constants, *numbers, _Original(code)), more_stack=1)


def _places(listing: Listing, is_nested: bool) -> Iterator[tuple[int, Any, int]]:
    """The instruction that each hook comes before, the hook, and how deep its object is."""
    instructions = listing.instructions
    targets = {it.target for it in instructions}

    def are_constants(count: int, at: int) -> bool:
        """Whether the top of the stack is made of constants, and so holds nothing lazy."""
        while count and at not in targets:
            at -= 1
            if instructions[at].name in ("BUILD_SLICE", "BUILD_TUPLE"):
                count += instructions[at].argument
            elif instructions[at].name not in _CONSTANTS:
                return False
            count -= 1
        return count == 0

    def has_constant(at: int, depth: int) -> bool:
        is_second = instructions[at - 1].name in _VARIABLES and at not in targets and depth == 2
        return are_constants(depth - 1, at) or (is_second and are_constants(1, at - 1))

    for at, it in enumerate(instructions):
        if depth := _OWNERS.get(it.name):
            if it.name not in _READS or not has_constant(at, depth):
                is_item = it.words == _SUBSCRIPT or it.name in ("STORE_SUBSCR", "STORE_SLICE")
                yield at, INDEXED if is_item else OWNER, depth
        elif it.name == "CONTAINS_OP" and not are_constants(1, at):
            yield at, MEMBERS, 1
        elif it.name == "IS_OP" and not has_constant(at, 2):
            yield from ((at, IDENTITY, depth) for depth in (1, 2))
        elif it.name == "YIELD_VALUE" or (it.name == "RETURN_VALUE" and is_nested):
            # A library may be given an inner function or a generator. `yield from` is one piece.
            if instructions[at - 1].name != "SEND":
                yield at, RESULT, 1
        elif load := _as_attribute(it):
            it.words = [load, *_ADD_NULL]
        elif it.name == "LOAD_ATTR":
            yield at, PropertyHook(listing.code.co_names[it.argument >> _METHOD_IS_FLAGGED]), 1
    yield from _callees(listing)


def _as_attribute(it: Instruction) -> Word | None:
    """If it loads a method and its `self`, the load of the bound method."""
    if it.name == "LOAD_METHOD":
        return "LOAD_ATTR", it.argument
    is_flagged = it.name in ("LOAD_ATTR", "LOAD_SUPER_ATTR") and _METHOD_IS_FLAGGED
    return (it.name, it.argument - 1) if is_flagged and it.argument & 1 else None


def _callees(listing: Listing) -> Iterator[tuple[int, Any, int]]:
    """Follows the stack's height and its nulls, which mark the calls that the user wrote."""
    instructions = listing.instructions
    entries = [0, *(handler for _, _, handler, _ in listing.handlers)]
    waiting: list[tuple[int, int, tuple[int, ...]]] = [(at, 0, ()) for at in reversed(entries)]
    heights: dict[int, int] = {}
    while waiting:
        at, height, nulls = waiting.pop()
        while at < len(instructions) and at not in heights:
            it, heights[at] = instructions[at], height
            if it.target is not None:
                waiting.append((it.target, height + _effect(it, jump=True), nulls))
            height += _effect(it, jump=False)
            if it.name == "PUSH_NULL":
                nulls += (height - 1,)
            elif _as_attribute(it) or (it.name == "LOAD_GLOBAL" and it.argument & 1):
                nulls += (height - 1 - _NULL_COMES_FIRST,)
            elif it.name in _CALLS:
                null, callee = (height - 1, height) if _NULL_COMES_FIRST else (height, height - 1)
                start = at
                while instructions[start - 1].name in ("PRECALL", "KW_NAMES"):
                    start -= 1
                if null in nulls:
                    yield start, CALLEE, heights[start] - callee
                nulls = tuple(slot for slot in nulls if slot < height - 1)
            elif it.name in _ENDS:
                break
            at += 1


def _effect(it: Instruction, jump: bool) -> int:
    operation = opmap[it.name]
    argument = it.argument if operation >= dis.HAVE_ARGUMENT else None
    return dis.stack_effect(operation, argument, jump=jump)
