"""The wording of events, which the text and the picture share, and the text itself."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from spelter._explain.story import Event, Line, Loop, Pass, Query, Repeat, Stop, walk


def counted(number: int, noun: str) -> str:
    if number != 1 and noun.endswith("y"):
        return f"{number:,} {noun[:-1]}ies"
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1}f} {unit}"


def size(written: int) -> str:
    for scale, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if written >= scale:
            return f"{written / scale:.1f} {unit}"
    return counted(written, "byte")


def summary(events: tuple[Event, ...], compiling: float) -> str:
    passes = [(event, times) for event, times in walk(events) if isinstance(event, Pass)]
    handed = sum(
        times for event, times in walk(events) if isinstance(event, Stop) and event.is_hand_over
    )
    parts = [counted(sum(times for _, times in passes), "pass")]
    if ran := [event.seconds for event, _ in passes if event.seconds is not None]:
        parts[0] += f" in {duration(sum(ran))}"
    if queries := [(event, times) for event, times in walk(events) if isinstance(event, Query)]:
        runs, seconds = sum(times for _, times in queries), sum(it.seconds for it, _ in queries)
        parts = [f"{counted(runs, 'query')} in {duration(seconds)}", *(parts if passes else ())]
    parts.append(counted(handed, "hand-over") if handed else "nothing handed over")
    if compiling:
        parts.append(f"{duration(compiling)} to plan and compile")
    return ", ".join(parts)


def cost(event: Pass) -> str:
    time = "not run" if event.seconds is None else duration(event.seconds)
    return f"writes {size(event.written)}, {time}"


def result(event: Query) -> str:
    return f"gives {counted(event.rows, 'row')}, {size(event.written)}, {duration(event.seconds)}"


def loop_facts(loop: Loop) -> list[str]:
    """Its rows, and then how they are shared out."""
    facts = [counted(loop.rows, "row")]
    facts += [loop.device] if loop.device and loop.depth == 0 else []
    if loop.device == "on the GPU":
        return facts
    if loop.threads > 1:
        facts.append(counted(loop.threads, "thread"))
    if isinstance(loop.lanes, int):
        facts.append(counted(loop.lanes, "lane"))
    elif loop.lanes:
        facts.append(f"no lanes, as {loop.lanes}")
    return facts


def gpu_facts(event: Pass) -> list[str]:
    """Its launches and transfers. A streamed pass has the same ones for each part of its rows."""
    counts = Counter(event.on_gpu)
    return [row if times == 1 else f"{row}, {times:,} times" for row, times in counts.items()]


def headline(stop: Stop) -> str:
    return f"{stop.title}: {stop.reason}" if stop.reason else stop.title


def text(title: str, events: tuple[Event, ...], compiling: float) -> str:
    return "\n".join([f"{title}: {summary(events, compiling)}", *_described(events, count(1))])


def _quoted(line: Line) -> Iterator[str]:
    if line.place:
        yield f"  {line.place}  {line.source}".rstrip()
    yield f"      {line.calls}" if line.place else f"  {line.calls}"


def _described(events: tuple[Event, ...], numbers: Iterator[int]) -> Iterator[str]:
    for event in events:
        yield ""
        if isinstance(event, Repeat):
            yield f"{event.count:,} times, with the totals of all:"
            yield from (f"| {line}".rstrip() for line in _described(event.events, numbers))
        elif isinstance(event, Stop):
            yield headline(event)
            yield from islice(_quoted(event.line), 1) if event.line else ()
        elif isinstance(event, Query):
            yield f"Query {next(numbers)}: {result(event)}"
            yield from islice(_quoted(event.line), 1) if event.line.place else ()
            yield from (f"  {row}" for row in event.plan.splitlines())
        else:
            yield f"Pass {next(numbers)}: {cost(event)}"
            for line in event.lines:
                yield from _quoted(line)
            for loop in event.loops:
                yield f"  {'  ' * loop.depth}loop of {', '.join(loop_facts(loop))}"
            yield from (f"  {row}" for row in gpu_facts(event))
