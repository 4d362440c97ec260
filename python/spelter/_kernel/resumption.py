"""What a generator runs from its start, or from one `yield`, to the next that suspends it.

A resumed generator enters loops in their middle, which the translator cannot do. So what is left of
the current round is a copy apart, and each loop around it is then entered by its head.
"""

from types import CodeType
from typing import NamedTuple

from spelter._kernel.bytecode import Instruction
from spelter._kernel.flow import END, Block, arranged, blocks_of, live_before


class Site:
    """A `yield`. What it yields comes in a tuple, with this after it."""

    __slots__ = ("block", "index")

    def __init__(self, block: Block, index: int) -> None:
        self.block, self.index = block, index


class Stretch(NamedTuple):
    blocks: list[Block]
    stops: dict[Block, Site]
    """They are not among the blocks. One is reached with what is yielded on top of the stack."""


class Resumable:
    def __init__(self, code: CodeType) -> None:
        self._blocks = blocks_of(code)
        self._sites = {
            (block, index): Site(block, index)
            for block in self._blocks
            for index, instruction in enumerate(block.instructions)
            if instruction.name == "emit"
        }
        self._suspending: set[Site] = set()
        self._stretches: dict[Site | None, Stretch] = {}

    def suspend_at(self, site: Site) -> None:
        self._suspending.add(site)
        self._stretches.clear()

    def after(self, site: Site | None) -> Stretch:
        """It starts with the value of that `yield` on top of the stack."""
        if site not in self._stretches:
            start = (site.block, site.index + 1) if site else (self._blocks[0], 0)
            self._stretches[site] = self._copied(*start)
        return self._stretches[site]

    def _copied(self, start: Block, index: int) -> Stretch:
        # A copy belongs to the outermost loop around the start that has been entered again, if any.
        copies: dict[tuple[Block, Block | None], Block] = {}
        stops: dict[Site, Block] = {}
        suspending = {site.block for site in self._suspending}
        first, entry = Block(), Block()
        first.successors = [entry]
        pending: list[tuple[Block, Block, int, Block | None]] = [(entry, start, index, None)]
        while pending:
            copy, block, index, within = pending.pop()
            copy.live = live_before(block, index)
            copy.keeps_iterator = not suspending.isdisjoint(block.loop)
            if site := self._fill(copy, block, index):
                copy.successors = [stops.setdefault(site, Block())]
                stops[site].live = live_before(block, site.index + 1)
                continue
            for target in block.successors:
                loop = within if within and target in within.loop else None
                key = target, loop or (target if start in target.loop else None)
                if target is not END and key not in copies:
                    copies[key] = Block()
                    pending.append((copies[key], target, 0, key[1]))
                copy.successors.append(copies.get(key, END))
        first.live, sites = entry.live, {block: site for site, block in stops.items()}
        return Stretch([block for block in arranged(first) if block not in sites], sites)

    def _fill(self, copy: Block, block: Block, start: int) -> Site | None:
        """Copies instructions up to a `yield` that suspends, and gives that."""
        for index, instruction in enumerate(block.instructions[start:], start):
            if site := self._sites.get((block, index)):
                if site in self._suspending:
                    return site
                steps = ("constant", site), ("build_tuple", 2)
                copy.instructions += [Instruction(a, b, instruction.line) for a, b in steps]
            copy.instructions.append(instruction)
        return None
