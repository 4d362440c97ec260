"""Turns control flow into conditions and loops, as lanes will run it.

Blocks are written one after another. Each has the condition under which a row reaches it, and
values are chosen by those conditions where paths meet. `break`, `continue`, `return`, `and` and
`or` are all just edges.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from types import CodeType
from typing import NamedTuple

from spelter._kernel.arithmetic import compare
from spelter._kernel.choices import narrowed
from spelter._kernel.errors import Place, UnsupportedError
from spelter._kernel.flow import END, Block, blocks_of
from spelter._kernel.iterators import shared_in
from spelter._kernel.joins import UNASSIGNED, choose, repeat
from spelter._kernel.machine import Activation, Frame, Machine
from spelter._kernel.outside import Outside
from spelter._kernel.values import (
    FALSE,
    TRUE,
    Items,
    Reversed,
    Scalar,
    Value,
    Zip,
    constant,
    strong,
)
from spelter._kernel.writer import UnreachableError, Writer

MAX_DEPTH = 24
MAX_COPIES = 16
"""Loops of a known length are unrolled up to this many copies. Those over tuples always are."""
_WAY = strong("i4")


class Path:
    """The rows of `parent` for which `condition` holds."""

    __slots__ = ("_written", "condition", "ends", "lineage")

    def __init__(self, parent: "Path | None" = None, condition: Scalar = TRUE) -> None:
        self.condition = condition
        self.lineage: tuple[Path, ...] = (*parent.lineage, self) if parent else (self,)
        self._written: dict[int, Scalar] = {}
        self.ends = 1
        """Into how many paths it has split. If that many meet, they are all of it."""

    def within(self, w: Writer, depth: int = 0) -> Scalar:
        """Which rows of its ancestor at `depth` are in it."""
        rows = TRUE
        for each in self.lineage[depth + 1 :]:
            if depth not in each._written:
                each._written[depth] = w.both(rows, each.condition)
            rows = each._written[depth]
        return rows

    def grow(self, count: int) -> None:
        for each in self.lineage:
            each.ends += count

    def fork(self, w: Writer, condition: Scalar) -> tuple["Path | None", "Path | None"]:
        if condition.known is not None:
            return (self, None) if condition.known else (None, self)
        self.grow(1)
        return Path(self, condition), Path(self, w.negation(condition))


class Edge(NamedTuple):
    path: Path
    frame: Frame


Edges = dict[Block, list[Edge]]
"""By the block that they lead to."""


class Translator:
    def __init__(self, w: Writer, outside: Outside) -> None:
        self.w = w
        self.outside = outside
        self.call = Activation(w, outside, 0, (lambda: None).__code__, self.inline)
        self._depth, self._copies = 0, 1

    def inline(self, function: int, arguments: dict[str, Value]) -> Value:
        with self._entered(function) as code:
            frame = Frame(tuple(arguments.get(name, UNASSIGNED) for name in code.co_varnames), ())
            if not (returns := self._region(blocks_of(code), [Edge(Path(), frame)]).get(END)):
                raise UnreachableError
            return self._meet(returns, END, needs_path=False).frame.stack[0]

    def exits(
        self, function: int, blocks: list[Block], frame: Frame
    ) -> dict[Block, tuple[Scalar, Frame]]:
        """Writes some blocks of a function. Gives the rows that leave for each other block."""
        with self._entered(function):
            edges = self._region(blocks, [Edge(Path(), frame)])
            met = {target: self._meet(each, target) for target, each in edges.items()}
            return {target: (path.within(self.w), frame) for target, (path, frame) in met.items()}

    @contextmanager
    def _entered(self, function: int) -> Iterator[CodeType]:
        if self._depth == MAX_DEPTH:
            raise UnsupportedError(f"recurse, or nest calls more than {MAX_DEPTH} deep")
        caller, code = self.call, self.outside.objects[function].__code__
        self.call, self._depth = caller._replace(function=function, code=code), self._depth + 1
        try:
            yield code
        finally:
            self.call, self._depth = caller, self._depth - 1

    def _region(self, blocks: list[Block], entries: list[Edge]) -> Edges:
        """Writes each block once. Gives the edges that leave the blocks or go back to the first."""
        pending: Edges = {blocks[0]: entries}
        for block in blocks:
            if block in pending:
                edge = self._meet(pending.pop(block), block)
                heads_loop = block.loop and block is not blocks[0]
                for target, edges in (self._loop if heads_loop else self._block)(
                    block, edge
                ).items():
                    pending.setdefault(target, []).extend(edges)
        return pending

    def _meet(self, edges: list[Edge], block: Block, needs_path: bool = True) -> Edge:
        if len(edges) == 1:
            return edges[0]
        w, code = self.w, self.call.code
        if block.instructions:
            w.place = Place(code.co_filename, block.instructions[0].line, code.co_name)
        shared = zip(*(edge.path.lineage for edge in edges), strict=False)
        depth = sum(all(each is level[0] for each in level) for level in shared) - 1
        conditions = [edge.path.within(w, depth) for edge in edges]
        frame = edges[-1].frame
        for condition, edge in zip(conditions[-2::-1], edges[-2::-1], strict=True):
            frame = choose(w, condition, edge.frame, frame)
        path = edges[0].path.lineage[depth]
        is_all = path.ends == len(edges)
        path.grow(1 - len(edges))
        if needs_path and not is_all:
            path = Path(path, reduce(w.either, conditions))
        return Edge(path, frame)

    def _pruned(self, frame: Frame, *blocks: Block) -> Frame:
        """Forgets the variables that none of `blocks` goes on to read."""
        pairs = zip(self.call.code.co_varnames, frame.variables, strict=True)
        live = (
            value if any(name in b.live for b in blocks) else UNASSIGNED for name, value in pairs
        )
        return Frame(tuple(live), frame.stack)

    def _block(self, block: Block, edge: Edge) -> Edges:
        w = self.w

        def write() -> tuple[Frame, Scalar] | None:
            try:
                frame, condition = Machine(self.call, edge.frame).run(block), TRUE
                if len(block.successors) == 2:
                    frame, condition = frame._replace(stack=frame.stack[:-1]), frame.stack[-1]
                    tested, condition = condition, self._raise_at_once(block, frame, condition)
                    if condition is not tested:
                        frame = narrowed(w, frame, tested, bool(condition.known))
                return self._pruned(frame, *block.successors), condition
            except UnreachableError:
                return None

        if (written := w.only_if(edge.path.within(w), write)) is None:
            return {}
        edges: Edges = {}
        paths = edge.path.fork(w, written[1])
        for target, path, truth in zip(block.successors, paths, (True, False), strict=False):
            if path:
                frame = narrowed(w, self._pruned(written[0], target), written[1], truth)
                edges.setdefault(target, []).append(Edge(path, frame))
        return edges

    def _raise_at_once(self, block: Block, frame: Frame, condition: Scalar) -> Scalar:
        """Makes a check of a branch to a `raise`, so that what follows needs no condition."""
        yes, no = block.successors
        if condition.known is not None or yes.only_raises == no.only_raises:
            return condition
        fails = condition if yes.only_raises else self.w.negation(condition)
        self._block(yes if yes.only_raises else no, Edge(Path(Path(), fails), frame))
        return FALSE if yes.only_raises else TRUE

    def _loop(self, head: Block, edge: Edge) -> Edges:
        owns_iterator = head.instructions[0].name == "advance" and not head.keeps_iterator
        w, cursor = self.w, edge.frame.stack[-1] if owns_iterator else None
        count = cursor.length.known if cursor and not cursor.origin else None
        if cursor and count and (count * self._copies <= MAX_COPIES or _has_tuple(cursor.sequence)):
            return self._unrolled(head, edge, int(count))

        def left(frame: Frame) -> Frame:
            """An iterator that a loop leaves behind is only dropped, so it need not be kept."""
            entered = edge.frame.stack if cursor and not any(shared_in(edge.frame.stack)) else ()
            return frame._replace(stack=entered + frame.stack[len(entered) :])

        def write_round(frame: Frame) -> tuple[Frame, tuple[Scalar, tuple[Scalar, Value]]]:
            edges = self._region(head.loop, [Edge(Path(), frame)])
            met = {target: self._meet(each, target) for target, each in edges.items()}
            back = met.pop(head, None)
            # In a loop's state, the number of the way out costs less than a condition for each.
            way = constant(len(met) - 1, _WAY)
            for number, each in enumerate(list(met.values())[:-1]):
                way = w.select(each.path.within(w), constant(number, _WAY), way)
            exits = way, tuple((target, left(each.frame)) for target, each in met.items())
            return (back.frame, (back.path.within(w), exits)) if back else (frame, (FALSE, exits))

        way, exits = w.only_if(edge.path.within(w), lambda: repeat(w, edge.frame, write_round))
        edges: Edges = {}
        rest: Path | None = edge.path
        for number, (target, frame) in enumerate(exits):
            condition = compare(w, "==", way, constant(number)) if number < len(exits) - 1 else TRUE
            taken, rest = rest.fork(w, condition) if rest else (None, None)
            if taken:
                edges[target] = [Edge(taken, frame)]
        return edges

    def _unrolled(self, head: Block, edge: Edge, count: int) -> Edges:
        exits: Edges = {}
        entries, copies = [edge], self._copies
        self._copies *= count
        try:
            while entries:
                edges = self._region(head.loop, entries)
                entries = edges.pop(head, [])
                for target, leaving in edges.items():
                    exits.setdefault(target, []).extend(leaving)
        finally:
            self._copies = copies
        return exits


def _has_tuple(sequence: Value) -> bool:
    if isinstance(sequence, Zip):
        return any(map(_has_tuple, sequence.sequences))
    return (
        _has_tuple(sequence.sequence)
        if isinstance(sequence, Reversed)
        else isinstance(sequence, Items)
    )
