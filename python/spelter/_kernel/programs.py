"""Whole programs for a kernel, a scan and a reduction, from the objects of one call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from spelter._kernel.arithmetic import binary
from spelter._kernel.control import Translator
from spelter._kernel.errors import Place, UnsupportedError, located, refusal
from spelter._kernel.joins import fold, settle
from spelter._kernel.machine import call
from spelter._kernel.outside import Outside
from spelter._kernel.sequences import NeedsWholeError, extreme
from spelter._kernel.values import (
    INT,
    ZERO,
    Items,
    Nullable,
    Scalar,
    Time,
    Value,
    as_text,
    constant,
    describe,
    map_scalars,
    scalars,
)
from spelter._kernel.writer import COSTLY, UnreachableError, Writer, struct

RUN = 264
"""The rows that one lane of a reduction folds. A power of two would crowd the cache."""


class Program(NamedTuple):
    """What `_native.Variants` needs to run calls like this one."""

    name: str
    text: str
    steps: list[tuple[str, int, Any]]
    layout: Any
    """The position of the result among the program's, or a tuple of such layouts."""


Write = Callable[[Translator], tuple[Value, str]]
"""Gives the value that a Python function would return, and the program's last expression."""


def home_of(function: Any) -> tuple[CodeType | None, Place]:
    """The code that a callable comes to, unless it is built in, and where that starts."""
    while type(function) is not FunctionType:
        if type(function).__module__.startswith("spelter") and hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif isinstance(function, MethodType):
            function = function.__func__
        elif isinstance(function, partial):
            function = function.func
        elif callable(function):
            return None, Place("<built in>", 1, getattr(function, "__name__", "function"))
        else:
            raise TypeError(f"expected a function, not {type(function).__name__}")
    code = function.__code__
    return code, Place(code.co_filename, code.co_firstlineno, code.co_name)


def translate(write: Write, home: Place, *roots: Any, name: str = "") -> Program:
    """`home` stands in for the place until a line of the function is reached."""
    whole: set[int] = set()
    while True:
        w, outside = Writer(home), Outside(roots, whole)
        with reported(w):
            try:
                result, text = write(Translator(w, outside))
            except NeedsWholeError as error:
                if write is not each or error.number not in outside.elements:
                    raise
                whole.add(outside.elements.index(error.number))
                continue
            layout = _layout(result, count())
            name = name or (
                home.function if write is each else f"{write.__name__}({home.function})"
            )
            return Program(name, w.program(outside.parameters, text), outside.steps, layout)


@contextmanager
def reported(w: Writer) -> Iterator[None]:
    """What stops a translation is raised at the line that it has come to."""
    try:
        yield
    except NeedsWholeError:
        raise located(TypeError, "a number has no length and no items", w.place) from None
    except UnsupportedError as error:
        raise refusal(str(error), w.place) from None
    except UnreachableError:
        if w.first_fault:
            raise located(*w.first_fault) from None
        raise refusal("loop for ever", w.place) from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        NameError,
        TypeError,
        ValueError,
    ) as error:
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        raise located(kind, str(error), w.place) from None


def _layout(result: Value, positions: "count[int]") -> Any:
    if isinstance(result, Items) and result.parts:
        return tuple(_layout(part, positions) for part in result.parts)
    if not isinstance(result, Scalar):
        is_for_tables = isinstance(result, Nullable | Time) or as_text(result)
        hint = "; on a table's columns a `spelter.udf` can" if is_for_tables else ""
        what = f"return {describe(result)}, but only numbers and tuples of them"
        raise UnsupportedError(what + hint)
    return next(positions)


def each(t: Translator) -> tuple[Value, str]:
    """A scalar function. The roots are the Python function, its arguments and its keywords."""
    outside = t.outside
    args = [outside.load(slot, is_argument=True) for slot in outside.items(1)]
    keywords = {
        key: outside.load(slot, is_argument=True) for key, slot in outside.entries(2).items()
    }
    result = call(t.call, outside.load(0), args, keywords)
    return result, str(result) if isinstance(result, Scalar) else struct(scalars(result))


def _columns(t: Translator) -> list[Value]:
    """Loads the third root, and makes vectors of the parameters that are its elements."""
    outside = t.outside
    rows = [outside.load(slot, is_argument=True) for slot in outside.items(2)]
    columns = list(scalars(tuple(rows)))
    if outside.ndim != 1 or any(column not in outside.elements for column in columns):
        raise TypeError("the data must be arrays of one dimension, or tuples of them")
    for column in columns:
        outside.parameters[int(column.text[1:])] = f"{column}: vec[{column.type.name}]"
    return rows


def scan(t: Translator) -> tuple[Value, str]:
    """The roots are the step, the first state, and the tuple of the data."""
    w, rows, start = t.w, _columns(t), t.outside.load(1)
    columns = list(scalars(tuple(rows)))

    def write_step(state: Value) -> tuple[Value, Value]:
        result = call(t.call, t.outside.load(0), [state, *rows], {})
        if not isinstance(result, Items) or len(result.parts) != 2:
            raise TypeError(f"the step of a scan must return (state, y), not {describe(result)}")
        return result.parts[0], result.parts[1]

    rounds = settle(w, start, write_step)
    names = [f"let {name} = state.${index};" for index, name in enumerate(rounds.variables)]
    names += [f"let {name} = row.${index};" for index, name in enumerate(columns)]
    y = str(rounds.result) if isinstance(rounds.result, Scalar) else struct(scalars(rounds.result))
    body = rounds.body.text(f"{{{struct(rounds.next)}, {y}}}")
    source = f"zip({', '.join(map(str, columns))}, rangeiter(0L, len({columns[0]}), 1L))"
    return (
        rounds.result,
        f"scan({source}, {struct(rounds.first)}, |state, row| {' '.join(names)}\n{body})",
    )


def reduce(t: Translator) -> tuple[Value, str]:
    """The roots are the operation, its identity, and a tuple of the data alone.

    Lanes and threads fold runs of rows, whose results are then folded in order. So the operation
    need not commute, and unlike a builder's it may fault and read parameters.
    """
    w, (row,), identity = t.w, _columns(t), t.outside.load(1)
    columns = list(scalars(row))

    def combine(a: Value, b: Value) -> Value:
        return call(t.call, t.outside.load(0), [a, b], {})

    def element(position: Scalar) -> Value:
        return map_scalars(
            lambda column: w.let(f"lookup({column}, {position})", column.type, COSTLY + 1), row
        )

    def fold_run() -> Value:
        first = Scalar("first", INT)
        end = extreme(w, "min", binary(w, "+", first, constant(RUN)), rows)
        return fold(w, combine, identity, element, first, end)

    rows = w.let(f"len(zip({', '.join(map(str, columns))}, {columns[0]}))", INT)
    body, folded = w.apart(fold_run)
    loop = f"map(rangeiter(0L, {rows}, {RUN}L), |first|\n{body.text(struct(scalars(folded)))})"
    w.bind("runs", f"@(grain: 128) {loop}")

    def run_at(position: Scalar) -> Value:
        w.bind(fields := w.name(), f"lookup(runs, {position})", COSTLY + 1)
        index = count()
        return map_scalars(lambda part: w.let(f"{fields}.${next(index)}", part.type), folded)

    total = fold(w, combine, identity, run_at, ZERO, Scalar("len(runs)", INT))
    return total, struct(scalars(total))
