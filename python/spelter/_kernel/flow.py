"""A function's control flow: blocks in an order that can be translated, its loops, and liveness.

The graph has one shape on every version of Python. A `while` tests at its top, so that its test
and its body can share what both compute. A `for` tests before it starts and then at its bottom,
so that its body needs no mask.
"""

from functools import lru_cache
from types import CodeType

from spelter._fuse.hooks import original
from spelter._kernel.bytecode import Instruction, Node, decode


class Block:
    """Instructions that run together. With two successors, it leaves a condition on the stack."""

    __slots__ = ("instructions", "keeps_iterator", "live", "loop", "successors")

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.successors: list[Block] = []
        self.live: set[str] = set()
        """The variables that may be read, from its start on, before they are assigned."""
        self.loop: list[Block] = []
        """If it heads a loop, the loop's blocks in order."""
        self.keeps_iterator = False
        """Whether it heads a loop that may be suspended, and so be left and resumed half way."""

    @property
    def only_raises(self) -> bool:
        return bool(self.instructions) and self.instructions[-1].name == "throw"


END = Block()
"""Where `return` goes, with the result on the stack."""


def blocks_of(code: CodeType) -> list[Block]:
    """The blocks in an order in which only the edges that close loops go backwards."""
    return _blocks_of(original(code), code.co_filename)  # equal code may be in two files


@lru_cache(maxsize=512)
def _blocks_of(code: CodeType, file: str) -> list[Block]:
    blocks = arranged(_group(_merge_copies(decode(code))))
    _find_live(blocks)
    return blocks


def arranged(first: Block) -> list[Block]:
    """The blocks that `first` leads to, in order and with their loops."""
    blocks = _in_order(first)
    _find_loops(blocks)
    return blocks


def live_before(block: Block, index: int) -> set[str]:
    """The variables that are live before an instruction, by those of the block's successors."""
    live = set[str]().union(*(successor.live for successor in block.successors))
    for name, variable, _ in reversed(block.instructions[index:]):
        if name == "store":
            live.discard(variable)
        elif name == "load":
            live.add(variable)
    return live


def _merge_copies(nodes: list[Node]) -> Node:
    """Drops jumps, and undoes CPython's copying of tests and exits. Gives the entry."""
    same: dict[Node, Node] = {}

    def find(node: Node) -> Node:
        while node in same:
            node = same[node]
        return node

    for node in nodes:
        if node.instruction.name == "jump" and find(node.successors[0]) is not node:
            same[node] = node.successors[0]
    count = -1
    while count != len(same):
        count, seen = len(same), dict[object, Node]()
        for node in reversed(nodes):
            if node not in same:
                node.successors = [find(each) for each in node.successors]
                if (twin := seen.setdefault((node.origin, *node.successors), node)) is not node:
                    same[node] = twin
    for node in nodes:
        if node.instruction.name == "iterate" and node not in same:
            test = node.successors[0]
            copies = [Node(each.instruction, None) for each in (test, test.successors[0])]
            copies[1].successors = test.successors[0].successors
            node.successors, copies[0].successors = copies[:1], copies[1:]
    return find(nodes[0])


def _group(entry: Node) -> Block:
    arrivals, pending = {entry: 1}, [entry]
    while pending:
        for node in pending.pop().successors:
            arrivals[node] = arrivals.get(node, 0) + 1
            if arrivals[node] == 1:
                pending.append(node)
    first, blocks, pending = Block(), {entry: Block()}, [entry]
    first.successors = [blocks[entry]]  # so that the first block heads no loop
    while pending:
        block = blocks[node := pending.pop()]
        while True:
            block.instructions.append(node.instruction)
            if len(node.successors) != 1 or arrivals[node.successors[0]] > 1:
                break
            node = node.successors[0]
        for start in node.successors:
            if start not in blocks:
                blocks[start] = Block()
                pending.append(start)
            block.successors.append(blocks[start])
        if node.instruction.name == "leave":
            block.successors.append(END)
    return first


def _in_order(first: Block) -> list[Block]:
    """Reverse post-order."""
    finished, seen, path = [], {first, END}, [(first, reversed(first.successors))]
    while path:
        block, successors = path[-1]
        unseen = next((each for each in successors if each not in seen), None)
        if unseen is None:
            finished.append(block)
            path.pop()
        else:
            seen.add(unseen)
            path.append((unseen, reversed(unseen.successors)))
    return finished[::-1]


def _find_loops(blocks: list[Block]) -> None:
    sources: dict[Block, list[Block]] = {block: [] for block in (*blocks, END)}
    for block in blocks:
        for successor in block.successors:
            sources[successor].append(block)
    position = {block: index for index, block in enumerate(blocks)}
    for head in blocks:
        pending = [source for source in sources[head] if position[source] >= position[head]]
        members = {head} if pending else set()
        while pending:
            if (block := pending.pop()) not in members:
                members.add(block)
                pending += sources[block]
        assert blocks[0] not in members, "Python has no loop with two ways in"
        head.loop = sorted(members, key=position.__getitem__)


def _find_live(blocks: list[Block]) -> None:
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = live_before(block, 0)
            changed |= live != block.live
            block.live = live
