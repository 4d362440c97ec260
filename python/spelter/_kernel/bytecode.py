"""CPython's bytecode as a graph of a few plain instructions. No other module knows its versions.

Bytecode is used rather than source because it is always there, and is always what would run.
An opcode that is not listed here is refused.
"""

import dis
from types import CodeType
from typing import Any, NamedTuple

from spelter._kernel.errors import Place, refusal
from spelter._kernel.values import Message


class Instruction(NamedTuple):
    """`name` is a method of `machine.Machine`, or is `branch` or `jump`."""

    name: str
    argument: Any = None
    line: int = 0


class Node:
    """An instruction, and those after it: two for a `branch`, the one for true first."""

    __slots__ = ("instruction", "origin", "successors")

    def __init__(self, instruction: Instruction, origin: object) -> None:
        self.instruction = instruction
        self.origin = origin
        """Equal for the copies that CPython makes of one piece of source."""
        self.successors: list[Node] = []


NULL = type("Null", (), {})()
"""Fills the places on CPython's stack that hold no value."""

_IGNORED = {
    *("CACHE", "COPY_FREE_VARS", "EXTENDED_ARG", "MAKE_CELL", "NOP", "NOT_TAKEN", "PRECALL"),
    *("RESUME", "KW_NAMES", "CONVERT_VALUE", "END_SEND", "CLEANUP_THROW"),
}
_JUMPS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "SEND"}
_PLAIN = {
    "BUILD_SLICE": "build_slice",
    "BUILD_STRING": "build_string",
    "BUILD_TUPLE": "build_tuple",
    "COMPARE_OP": "binary",
    "COPY": "copy",
    "LOAD_CONST": "constant",
    "LOAD_SMALL_INT": "constant",
    "RAISE_VARARGS": "throw",
    "SWAP": "swap",
    "UNPACK_SEQUENCE": "unpack",
}
_FIXED: dict[str, list[tuple[str, Any]]] = {
    "BINARY_SLICE": [("build_slice", 2), ("binary", "[]")],
    "BINARY_SUBSCR": [("binary", "[]")],
    "LOAD_ASSERTION_ERROR": [("constant", AssertionError)],
    "PUSH_NULL": [("constant", NULL)],
    "RERAISE": [("throw", 0)],
    "RETURN_GENERATOR": [("constant", None)],
    "RETURN_VALUE": [("leave", None)],
    "TO_BOOL": [("unary", "bool")],
    "UNARY_INVERT": [("unary", "~")],
    "UNARY_NEGATIVE": [("unary", "-")],
    "UNARY_NOT": [("unary", "not")],
    "UNARY_POSITIVE": [("unary", "+")],
    "YIELD_VALUE": [("emit", None)],
    # All of a `yield from` happens at its start, so its loop is left at once.
    "GET_YIELD_FROM_ITER": [("delegate", None)],
    "SEND": [("pop", 1)],
}
# Copies of these may differ in their positions, and merging them joins no values that were apart.
_PLACELESS = {"branch", "constant", "jump", "load"}
_REFUSALS = {
    "define a function, a class or a comprehension": "CLOSURE|FUNCTION|BUILD_CLASS|AND_CLEAR",
    "assign to an item: it returns its results": "STORE_SUBSCR|STORE_SLICE",
    "assign to an attribute": "STORE_ATTR",
    "assign to a global or nonlocal variable": "STORE_GLOBAL|STORE_DEREF",
    "make a list; use a tuple": "LIST",
    "make a dict or a set": "MAP|SET",
    "use `del`": "DELETE",
    "use `with`": "WITH|LOAD_SPECIAL",
    "use `try`": "EXC_INFO",
    "await": "AWAIT|ASYNC",
    "import": "IMPORT",
    "match on structure": "MATCH|GET_LEN",
    "unpack with `*`": "UNPACK_EX|CALL_FUNCTION_EX",
}


def decode(code: CodeType) -> list[Node]:
    """The nodes in the order of the bytecode, so that the first is the entry."""
    listing = list(dis.get_instructions(code))
    at: dict[int, Node] = {}
    links: list[tuple[Node, list[Node | int]]] = []
    line, keywords = code.co_firstlineno, ()
    for index, raw in enumerate(listing):
        line = (raw.positions and raw.positions.lineno) or line
        if raw.opname == "KW_NAMES":
            keywords = code.co_consts[raw.arg or 0]
        steps = _steps(raw, keywords)
        if steps is None:
            raise _refuse(code, listing, index)
        if raw.opname == "CALL":
            keywords = ()
        made = [_node(name, argument, line, raw) for name, argument in steps or [("jump", None)]]
        at[raw.offset] = made[0]
        following = listing[min(index + 1, len(listing) - 1)].offset
        links += _link(made, raw, following, line)
    for node, successors in links:
        node.successors = [at[each] if isinstance(each, int) else each for each in successors]
    return [node for node, _ in links]


def _node(name: str, argument: Any, line: int, raw: dis.Instruction) -> Node:
    where = None if name in _PLACELESS else (line, raw.positions)
    # `repr` tells 0 from 0.0 and -0.0.
    return Node(Instruction(name, argument, line), (name, repr(argument), where))


def _link(
    made: list[Node], raw: dis.Instruction, following: int, line: int
) -> list[tuple[Node, list[Node | int]]]:
    """Each node of one opcode, with its successors: other nodes of it, or offsets."""
    links: list[tuple[Node, list[Node | int]]] = []
    away: Node | int = raw.argval
    if raw.opname == "FOR_ITER":
        # An iterator that has ended is dropped, or covered by a value that the next opcode drops.
        effect = dis.stack_effect(raw.opcode, raw.arg, jump=True)
        step = {-1: ("pop", 1), 0: ("jump", None), 1: ("constant", NULL)}[effect]
        away = _node(*step, line, raw)
        links.append((away, [raw.argval]))
    onward: list[Node | int] = [*made[1:], away if raw.opname in _JUMPS else following]
    for node, after in zip(made, onward, strict=True):
        if node.instruction.name == "branch":
            if_true = "IF_TRUE" in raw.opname or "IF_NONE" in raw.opname
            links.append((node, [away, after] if if_true else [after, away]))
        else:
            links.append((node, [] if node.instruction.name in ("leave", "throw") else [after]))
    return links


def _steps(raw: dis.Instruction, keywords: tuple[str, ...]) -> list[tuple[str, Any]] | None:
    name, value = raw.opname, raw.argval

    def nulls(pushed: int) -> list[tuple[str, Any]]:
        return [("constant", NULL)] * (dis.stack_effect(raw.opcode, raw.arg) - pushed)

    if name in _FIXED:
        return _FIXED[name]
    if name in _IGNORED or name in _JUMPS or raw.argrepr == "INTRINSIC_STOPITERATION_ERROR":
        return []
    if name in _PLAIN:
        return [(_PLAIN[name], value)] if not isinstance(value, CodeType) else None
    if "_FAST" in name and "CLEAR" not in name and "DELETE" not in name:
        verbs = [word.lower() for word in name.split("_") if word in ("LOAD", "STORE")]
        return list(zip(verbs, value if isinstance(value, tuple) else [value], strict=True))
    if name.startswith("POP_JUMP"):
        test = [("constant", None), ("binary", "is")] if name.endswith("NONE") else []
        return [*test, ("branch", None)]
    match name:
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            return [("copy", 1), ("branch", None), ("pop", 1)]
        case "POP_TOP" | "POP_ITER" | "END_FOR":
            return [("pop", -dis.stack_effect(raw.opcode))]
        case "LOAD_GLOBAL":
            return [*nulls(1), ("load_global", value)]
        case "RETURN_CONST":
            return [("constant", value), ("leave", None)]
        case "LOAD_DEREF":
            return [("load_cell", value)]
        case "LOAD_ATTR" | "LOAD_METHOD":
            return [("attribute", value), *nulls(0)]
        case "LOAD_COMMON_CONSTANT":
            return [("constant", dis._common_constants[raw.arg])]  # type: ignore[attr-defined]
        case "BINARY_OP":
            return [("binary", raw.argrepr.removesuffix("="))]
        case "IS_OP" | "CONTAINS_OP":
            return [("binary", "is" if name == "IS_OP" else "in"), *[("unary", "not")] * value]
        case "CALL_INTRINSIC_1" if raw.argrepr == "INTRINSIC_UNARY_POSITIVE":
            return [("unary", "+")]
        case "CALL":
            return [("constant", keywords), ("call", value)]
        case "CALL_KW":
            return [("call", value)]
        case "FORMAT_VALUE" | "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
            return [
                ("pop", 1 - dis.stack_effect(raw.opcode, raw.arg)),
                ("constant", Message("...")),
            ]
        case "GET_ITER":
            return [*nulls(0), ("iterate", len(nulls(0)))]
        case "FOR_ITER":
            return [("has_next", None), ("branch", None), ("advance", None)]
    return None


def _refuse(code: CodeType, listing: list[dis.Instruction], index: int) -> Exception:
    raw = listing[index]
    name = "FUNCTION" if isinstance(raw.argval, CodeType) else f"{raw.opname} {raw.argrepr}"
    if "EXC_INFO" in name:  # a handler has no line, and may lie far from its `try`
        start = dis.Bytecode(code).exception_entries[0].start  # type: ignore[attr-defined]
        index = next(i for i, each in enumerate(listing) if each.offset >= start) - 1
    lines = (each.positions and each.positions.lineno for each in listing[index:])
    place = Place(code.co_filename, next(filter(None, lines), code.co_firstlineno), code.co_name)
    word = name.split()[0] if "INTRINSIC" not in name else name
    reasons = reversed(_REFUSALS.items())
    known = (what for what, parts in reasons if any(part in word for part in parts.split("|")))
    return refusal(next(known, f"use this syntax, which compiles to {raw.opname}"), place)
