"""Events as one self-contained SVG. Each is a card, with its Python beside its loops.

Text takes the page's colour and every fill is translucent, so it suits light and dark themes.
"""

import re
import textwrap
from collections import Counter
from html import escape
from itertools import count

from spelter._explain import words
from spelter._explain.story import Event, Line, Loop, Pass, Query, Repeat, Stop, walk

WIDTH, MARGIN, PAD, GAP, ROW = 900, 8, 12, 10, 17
LOOPS_WIDTH, BAR_WIDTH, INDENT = 270, 110, 18
CODE_ADVANCE, PROSE_ADVANCE = 7.3, 6.6
"""Generous widths of a character, by which text is wrapped and cut."""
MAX_CARDS, MAX_LINES = 60, 14
BLUE, GREEN, AMBER, GREY = "#3b82f6", "#16a34a", "#e08a00", "#8a8f98"
CODE = 'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace"'
FAINT, BOLD, RIGHT = 'opacity="0.7"', 'font-weight="600"', 'text-anchor="end"'
SPACED = 'xml:space="preserve" style="white-space: pre"'


def _cut(text: str, width: float, advance: float) -> str:
    room = max(int(width / advance), 2)
    return text if len(text) <= room else text[: room - 1] + "\u2026"


def _wrapped(text: str, width: float, most: int = 3) -> list[str]:
    room = max(int(width / PROSE_ADVANCE), 8)
    return textwrap.wrap(text, room, max_lines=most, placeholder=" \u2026")


class _Canvas:
    def __init__(self, longest: float, file: str) -> None:
        self.file = file
        """Named in the heading, so that its lines need only their numbers."""
        self.shapes: list[str] = []
        self.longest = longest
        """The time that fills a bar."""
        self.numbers = count(1)
        self.cards = 0

    def text(self, x: float, y: float, text: str, *style: str) -> None:
        printable = escape(re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text))
        self.shapes.append(f'<text x="{x:.0f}" y="{y:.0f}" {" ".join(style)}>{printable}</text>')

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        colour: str,
        fill: float,
        style: str = "",
    ) -> None:
        """Goes behind what has been drawn so far."""
        self.shapes.insert(
            0,
            f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" rx="3" '
            f'fill="{colour}" fill-opacity="{fill}" {style}/>',
        )

    def events(self, events: tuple[Event, ...], x: float, y: float) -> float:
        """Like the other methods that draw, gives the `y` below what it drew."""
        for event in events:
            self.cards += 1
            if self.cards > MAX_CARDS:
                break
            if isinstance(event, Repeat):
                y = self.repeat(event, x, y)
            elif isinstance(event, Stop):
                y = GAP + self.stop(event, x, y)
            elif isinstance(event, Query):
                y = GAP + self.query(event, x, y)
            else:
                y = GAP + self.one_pass(event, x, y)
        return y

    def repeat(self, event: Repeat, x: float, y: float) -> float:
        self.text(x + INDENT, y + 13, f"{event.count:,} times", BOLD)
        self.text(WIDTH - MARGIN - PAD, y + 13, "times and bytes are totals", FAINT, RIGHT)
        bottom = self.events(event.events, x + INDENT, y + ROW + 5)
        self.box(x + 3, y, 4, bottom - y - GAP, GREY, 0.7)
        return bottom

    def stop(self, event: Stop, x: float, y: float) -> float:
        width, below = WIDTH - MARGIN - x, y + 4
        for row in _wrapped(words.headline(event), 0.92 * width - 2 * PAD):
            self.text(x + PAD, below + 14, row, BOLD if event.is_hand_over else FAINT)
            below += ROW
        if event.line and event.line.place:
            below = self.source(event.line, x + PAD, below + 2, width - 2 * PAD)
        colour, fill = (AMBER, 0.16) if event.is_hand_over else (GREY, 0.05)
        self.box(
            x, y, width, below + 7 - y, colour, fill, f'stroke="{colour}" stroke-dasharray="4 3"'
        )
        return below + 7

    def heading(self, noun: str, cost: str, seconds: float | None, x: float, y: float) -> None:
        right = WIDTH - MARGIN - PAD
        self.text(x + PAD, y + 20, f"{noun} {next(self.numbers)}", BOLD)
        self.text(right - (BAR_WIDTH + 10 if self.longest else 0), y + 20, cost, RIGHT)
        if self.longest and seconds is not None:
            filled = max(BAR_WIDTH * seconds / self.longest, 3)
            self.box(right - BAR_WIDTH, y + 11, filled, 10, BLUE, 0.9)
            self.box(right - BAR_WIDTH, y + 11, BAR_WIDTH, 10, GREY, 0.25)

    def query(self, event: Query, x: float, y: float) -> float:
        self.heading("Query", words.result(event), event.seconds, x, y)
        below, width, rows = y + 30, WIDTH - MARGIN - x - 2 * PAD, event.plan.splitlines()
        if event.line.place:
            below = self.source(event.line, x + PAD, below, width) + 3
        if len(rows) > 2 * MAX_LINES:
            rows[2 * MAX_LINES :] = [f"and {words.counted(len(rows) - 2 * MAX_LINES, 'more line')}"]
        for row in rows:
            self.text(x + PAD, below + 13, _cut(row, width, CODE_ADVANCE), CODE, SPACED)
            below += ROW
        style = f'stroke="{GREEN}" stroke-opacity="0.6"'
        self.box(x, y, WIDTH - MARGIN - x, below + 8 - y, GREEN, 0.07, style)
        return below + 8

    def one_pass(self, event: Pass, x: float, y: float) -> float:
        right = WIDTH - MARGIN - PAD
        self.heading("Pass", words.cost(event), event.seconds, x, y)
        below, width = y + 30, right - x - PAD - (LOOPS_WIDTH + 2 * PAD if event.loops else 0)
        for line in event.lines[:MAX_LINES]:
            if line.place:
                below = self.source(line, x + PAD, below, width)
            for row in _wrapped(line.calls, width - INDENT):
                self.text(x + PAD + INDENT, below + 12, row, f'fill="{BLUE}"', BOLD)
                below += ROW
            below += 3
        if len(event.lines) > MAX_LINES:
            self.text(
                x + PAD,
                below + 12,
                f"and {words.counted(len(event.lines) - MAX_LINES, 'more line')}",
                FAINT,
            )
            below += ROW
        for fact in words.gpu_facts(event)[:MAX_LINES]:
            for row in _wrapped(fact, width):
                self.text(x + PAD, below + 12, row, FAINT)
                below += ROW
        below = (
            max(
                below, self.loops(event.loops[:MAX_LINES], right - LOOPS_WIDTH, y + 32, LOOPS_WIDTH)
            )
            + 6
        )
        self.box(
            x, y, WIDTH - MARGIN - x, below - y, BLUE, 0.07, f'stroke="{BLUE}" stroke-opacity="0.6"'
        )
        return below

    def source(self, line: Line, x: float, y: float, width: float) -> float:
        place = _cut(line.place.removeprefix(f"{self.file}:"), width / 3, CODE_ADVANCE)
        offset = CODE_ADVANCE * (len(place) + 1)
        self.text(x, y + 13, place, CODE, FAINT)
        self.text(x + offset, y + 13, _cut(line.source, width - offset, CODE_ADVANCE), CODE)
        return y + ROW

    def loops(self, loops: tuple[Loop, ...], x: float, y: float, width: float) -> float:
        """Each loop is a box, and holds those within it."""
        starts = [index for index, loop in enumerate(loops) if loop.depth <= loops[0].depth]
        for start, end in zip(starts, [*starts[1:], len(loops)], strict=False):
            loop, below = loops[start], y + 3
            for row in _wrapped("loop of " + " \u00b7 ".join(words.loop_facts(loop)), width - 12):
                self.text(x + 8, below + 13, row)
                below += ROW
            below = self.loops(loops[start + 1 : end], x + 8, below + 4, width - 14)
            colour = GREEN if isinstance(loop.lanes, int) else GREY
            self.box(x, y, width, below - y, colour, 0.14, f'stroke="{colour}"')
            y = below + 5
        return y


def svg(title: str, events: tuple[Event, ...], compiling: float) -> str:
    times = (event.seconds or 0 for event, _ in walk(events) if not isinstance(event, Stop))
    lines = (line for event, _ in walk(events) if isinstance(event, Pass) for line in event.lines)
    files = Counter(line.place.rpartition(":")[0] for line in lines if line.place)
    canvas = _Canvas(max(times, default=0), max(files, key=files.__getitem__, default=""))
    canvas.text(WIDTH - MARGIN, 38, _cut(canvas.file, WIDTH / 3, CODE_ADVANCE), CODE, FAINT, RIGHT)
    canvas.text(MARGIN, 20, _cut(title, WIDTH, 10), BOLD, 'font-size="15"')
    canvas.text(MARGIN, 38, words.summary(events, compiling), FAINT)
    height = canvas.events(events, MARGIN, 50)
    if canvas.cards > MAX_CARDS:
        canvas.text(
            MARGIN, height + 12, "There is more; print this explanation to see it all.", FAINT
        )
        height += ROW + GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height:.0f}" '
        f'viewBox="0 0 {WIDTH} {height:.0f}" style="max-width: 100%; height: auto" role="img" '
        'fill="currentColor" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="12">'
        f"{''.join(canvas.shapes)}</svg>"
    )
