"""A record of evaluations as a sequence of events for people, with repetitions folded."""

import linecache
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_PERIOD = 64
"""The longest run of events that is recognised when it repeats."""

_NUMBER = re.compile(r"\(~.*? rows?\)|-?\b\d[\d.]*(e[-+]?\d+)?")
_FAMILIAR_NAMES = {
    **{"sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power", "neg": "negative", "eq": "equal", "ne": "not_equal"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    **{
        "iadd": "+=",
        "isub": "-=",
        "imul": "*=",
        "itruediv": "/=",
        "getitem": "[]",
        "setitem": "[]=",
    },
}


class Call(NamedTuple):
    name: str
    file: str
    line: int


class Line(NamedTuple):
    """A line of Python, and those of its calls that an event covers."""

    place: str
    source: str
    calls: str


class Loop(NamedTuple):
    depth: int
    rows: int
    lanes: int | str
    """The rows of a round, or why they run one at a time, if that needs saying."""
    threads: int
    device: str
    """Where its nest runs, if that is meant for a GPU."""


@dataclass(frozen=True)
class Pass:
    """One pass over the data."""

    lines: tuple[Line, ...]
    loops: tuple[Loop, ...]
    written: int
    seconds: float | None
    on_gpu: tuple[str, ...]
    """Its launches and transfers."""


@dataclass(frozen=True)
class Query:
    """One run of a query, with the line that needed its result."""

    line: Line
    plan: str
    rows: int
    written: int
    seconds: float


@dataclass(frozen=True)
class Stop:
    """A place past which nothing fuses."""

    title: str
    reason: str
    line: Line | None
    is_hand_over: bool = False


@dataclass(frozen=True)
class Repeat:
    """Its passes and queries have the sum of the times and bytes of all rounds."""

    count: int
    events: tuple["Event", ...]


Event = Pass | Query | Stop | Repeat


def walk(events: Iterable[Event], times: int = 1) -> Iterator[tuple[Pass | Query | Stop, int]]:
    """Each event, and how often it happened."""
    for event in events:
        if isinstance(event, Repeat):
            yield from walk(event.events, times * event.count)
        else:
            yield event, times


def _lines(calls: Iterable[Call]) -> tuple[Line, ...]:
    names: dict[tuple[str, int], dict[str, None]] = {}
    for name, file, line in calls:
        names.setdefault((file, line), {})[_FAMILIAR_NAMES.get(name, name)] = None
    return tuple(
        Line(
            f"{os.path.basename(file)}:{line}" if file else "",
            linecache.getline(file, line).strip() if file else "",
            ", ".join(each),
        )
        for (file, line), each in names.items()
    )


def _loops(recorded: list[Any]) -> tuple[Loop, ...]:
    """A loop that leaves the lanes to those within it needs no excuse."""
    loops = list(map(Loop._make, recorded))
    return tuple(
        loop._replace(lanes="")
        if inner and inner.depth > loop.depth and isinstance(loop.lanes, str)
        else loop
        for loop, inner in zip(loops, [*loops[1:], None], strict=False)
    )


def _between(hand_overs: list[Any], queries: list[Any]) -> dict[int, list[Event]]:
    """What happened after each number of reports."""
    timed: list[tuple[int, float, Event]] = []
    for number, (reports, place, reason) in enumerate(hand_overs):
        stop = Stop(f"{place[0]} was handed over", reason, _lines([place])[0], True)
        timed.append((reports, number + 0.5, stop))
    for (reports, number), place, plan, *sizes in queries:
        timed.append((reports, number, Query(_lines([place])[0], plan.rstrip(), *sizes)))
    between: dict[int, list[Event]] = {}
    for reports, _, event in sorted(timed, key=lambda it: it[:2]):
        between.setdefault(reports, []).append(event)
    return between


def events_of(
    reports: list[Any], labels: list[Any], hand_overs: list[Any], queries: list[Any]
) -> tuple[Event, ...]:
    """Takes what `_native.record` gives."""
    places = [None, *map(Call._make, labels)]
    between, handed = _between(hand_overs, queries), {before for before, *_ in hand_overs}
    events = list(between.get(0, []))
    for number, (is_cut, label, _, steps) in enumerate(reports, 1):
        for calls, loops, written, seconds, on_gpu in steps:
            if [name for _, name in calls] == ["transfer"]:
                events += (Stop(row[0].upper() + row[1:], "", None) for row in on_gpu)
                continue
            # Storing a result is no call, and a call of many primitives counts once.
            work = [call for call in calls if call[1] != "copy"] or calls
            distinct = dict.fromkeys((label, "" if label else name) for label, name in work)
            named = (places[label] or Call(name, "", 0) for label, name in distinct)
            events.append(Pass(_lines(named), _loops(loops), written, seconds, tuple(on_gpu)))
        cause = places[label]
        if is_cut:
            events.append(Stop("The graph was cut", "it had grown to its budget", None))
        elif cause and number not in handed and _waited(label, steps):
            who = "Python" if cause.name in ("asarray", "iter", "value") else cause.name
            events.append(Stop(f"Evaluated here, as {who} needed values", "", _lines([cause])[0]))
        events += between.get(number, [])
    return _folded(events)


def _waited(label: int, steps: list[Any]) -> bool:
    """Whether the call with this label had others' work done, and not just its own."""
    return any(other != label for calls, *_ in steps for other, _ in calls)


def _likeness(event: Event) -> Hashable:
    if isinstance(event, Repeat):
        return event.count, *map(_likeness, event.events)
    if isinstance(event, Pass):  # how many threads join in is a matter of timing
        return event.lines, event.on_gpu, *(loop._replace(threads=0) for loop in event.loops)
    if isinstance(event, Query):  # its numbers are parameters
        return event.line, _NUMBER.sub("", event.plan)
    return event


def _summed(same: list[Any]) -> Event:
    first = same[0]
    if isinstance(first, Repeat):
        rounds = zip(*(each.events for each in same), strict=True)
        return Repeat(first.count, tuple(_summed(list(each)) for each in rounds))
    if isinstance(first, Pass):
        seconds = None if first.seconds is None else sum(each.seconds for each in same)
        loops = tuple(map(max, zip(*(each.loops for each in same), strict=True)))
        return Pass(first.lines, loops, sum(each.written for each in same), seconds, first.on_gpu)
    if isinstance(first, Query):
        rows, written = sum(each.rows for each in same), sum(each.written for each in same)
        return Query(first.line, first.plan, rows, written, sum(each.seconds for each in same))
    return first


def _folded(events: list[Event]) -> tuple[Event, ...]:
    """Folds the shortest repetitions first, so that nested loops come out nested."""
    numbers: dict[Hashable, int] = {}
    keys = [numbers.setdefault(_likeness(event), len(numbers)) for event in events]
    period = 1
    while period <= min(MAX_PERIOD, len(events) // 2):
        kept: list[Event] = []
        kept_keys, start = [], 0
        while start < len(events):
            end = start + period
            while keys[end : end + period] == keys[start : start + period]:
                end += period
            if end == start + period:
                event, key, start = events[start], keys[start], start + 1
            else:
                rounds = (events[start + offset : end : period] for offset in range(period))
                event = Repeat((end - start) // period, tuple(map(_summed, rounds)))
                key, start = numbers.setdefault(_likeness(event), len(numbers)), end
            kept.append(event)
            kept_keys.append(key)
        period = period + 1 if len(kept) == len(events) else 1
        events, keys = kept, kept_keys
    return tuple(events)
