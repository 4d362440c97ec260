"""A generator over a partition's rows as one program for many partitions.

Each `yield` is a merge into the program's one appender. The library's `Kernel::of_partitions` says
what the program takes and gives.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from spelter import _native
from spelter._kernel import programs, times
from spelter._kernel.arithmetic import convert, fits
from spelter._kernel.choices import of_rank, present, rank_name, rank_of, ranked_in
from spelter._kernel.control import Translator
from spelter._kernel.errors import Place, UnsupportedError
from spelter._kernel.joins import nullable
from spelter._kernel.machine import call, delegate
from spelter._kernel.values import (
    BIG_INT,
    BOOL,
    FLOAT,
    INT,
    ONE,
    TRUE,
    ZERO,
    Items,
    Message,
    Nullable,
    Range,
    Rows,
    Scalar,
    Thing,
    Time,
    Type,
    Value,
    as_text,
    constant,
    describe,
    is_none,
    strong,
)
from spelter._kernel.writer import COSTLY, Writer, struct
from spelter._table import types


class Field(NamedTuple):
    name: str
    type: str

    def held_as(self) -> Type:
        """The scalar that the library holds it in."""
        if self.type == types.Date:
            return strong(np.int32)
        if self.type == types.String or times.of_type(self.type, ZERO):
            return INT
        if (
            types.name_of(dtype := types.numpy_dtype(self.type)) == self.type
            and dtype.kind in "biuf"
        ):
            return strong(dtype)
        nearest = "datetime or timedelta" if dtype.kind in "mM" else "float, int or str"
        raise UnsupportedError(f"hold `{self.name}`, a {self.type}; declare it as {nearest}")

    def element(self, has_nulls: bool) -> str:
        return f"{{{self.held_as().name}, bool}}" if has_nulls else self.held_as().name

    def value(self, w: Writer, stored: Scalar) -> Value:
        """What Python would have for it."""
        number = _as_python(w, stored)
        if self.type == types.String:
            return of_rank(w, number)
        return times.of_type(self.type, number) or number

    def stored(self, w: Writer, value: Value) -> Scalar | None:
        """A number of any type that stands for `value`, if that is of this field's kind."""
        if self.type == types.String:
            if isinstance(value, Thing) and isinstance(value.value, Message):
                raise UnsupportedError("make a new string")
            return rank_of(w, text) if (text := as_text(value)) else None
        if time := times.of_type(self.type, ZERO):
            return value.count if isinstance(value, Time) and value.kind == time.kind else None
        is_number = isinstance(value, Scalar) and (
            self.type != types.Boolean or value.type.kind == "b"
        )
        return _as_python(w, value) if is_number else None

    def narrowed(self, w: Writer, number: Scalar, is_present: Scalar) -> Scalar:
        """As the library holds it. A whole float passes as an integer, since a variable that starts
        as an infinity is a float here, even once Python's is none."""
        held, is_null = self.held_as(), w.negation(is_present)
        if held.kind in "iu" and number.type.kind == "f":
            is_whole = w.test(f"trunc({number}) == {number} & abs({number}) < {constant(2.0**53)}")
            why = f"`{self.name}` has to be a {self.type}, not a float"
            w.check(w.either(is_null, is_whole), TypeError, why)
            number = w.let(f"i64({number})", INT)
        if held.kind in "iu" and number.type.kind in "iu" and self.type != types.Date:
            is_held = w.either(is_null, fits(w, number, held))
            w.check(is_held, OverflowError, f"`{self.name}` does not fit a {self.type}")
        return convert(w, number, held)


def _as_python(w: Writer, number: Scalar) -> Scalar:
    widest = BIG_INT if number.type.dtype == BIG_INT.dtype else INT
    return convert(w, number, {"b": BOOL, "f": FLOAT}.get(number.type.kind, widest))


def columns_of(vector: str, fields: tuple[Field, ...], with_nulls: set[str]) -> list[str]:
    """A parameter for each field, from which `row_at` reads."""
    elements = (field.element(field.name in with_nulls) for field in fields)
    return [f"{vector}{at}: vec[{element}]" for at, element in enumerate(elements)]


def row_at(
    vector: str, fields: tuple[Field, ...], with_nulls: set[str], w: Writer, position: Scalar
) -> Value:
    values = []
    for at, field in enumerate(fields):
        w.bind(cell := w.name(), f"lookup({vector}{at}, {position})", COSTLY + 1)
        has_nulls = field.name in with_nulls
        value = field.value(w, w.let(f"{cell}.$0" if has_nulls else cell, field.held_as()))
        values.append(Nullable(w.test(f"{cell}.$1"), value) if has_nulls else value)
    return values[0] if len(values) == 1 else Items(tuple(values), tuple(it.name for it in fields))


def cells_of(
    w: Writer, fields: tuple[Field, ...], with_nulls: set[str], row: Value, noun: str
) -> list[str]:
    """What is stored for a row. Adds to `with_nulls` the fields that may be None."""
    if len(fields) > 1:
        row = present(w, row)
    values = row.parts if isinstance(row, Items) else (row,)
    names, cells = [field.name for field in fields], []
    if len(values) != len(names):
        raise TypeError(f"a {noun} has to be ({', '.join(names)}), not {describe(row)}")
    if isinstance(row, Items) and set(row.fields) == set(names):
        values = tuple(values[row.fields.index(name)] for name in names)
    for field, given in zip(fields, values, strict=True):
        (is_present, value), held = nullable(given, ZERO), field.held_as()
        number = constant(0, held) if is_none(given) else field.stored(w, value)
        if number is None:
            raise TypeError(f"`{field.name}` has to be a {field.type}, not {describe(value)}")
        if is_present != TRUE:
            with_nulls.add(field.name)
        number = field.narrowed(w, number, is_present)
        cells.append(struct([number, is_present]) if field.name in with_nulls else str(number))
    return cells


class Signature(NamedTuple):
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    has_nulls: bool
    """Whether the inputs may. A program for those that do not has far less to check."""

    def emit(self, w: Writer, with_nulls: set[str], row: Value) -> None:
        w.append(struct(["i32(partition)", *cells_of(w, self.outputs, with_nulls, row, "row")]))

    def write(self, t: Translator) -> tuple[Value, str]:
        """The roots are the generator function, and the arguments and keywords after its rows."""
        w, outside, with_nulls = t.w, t.outside, set[str]()
        may_be_null = {it.name for it in self.inputs if self.has_nulls}
        outside.parameters += ["bounds: vec[i32]", *columns_of("column", self.inputs, may_be_null)]
        read = functools.partial(row_at, "column", self.inputs, may_be_null)
        t.call = t.call._replace(emit=functools.partial(self.emit, w, with_nulls))

        def write_partition() -> None:
            first = w.let("i64(lookup(bounds, partition))", INT, natural=True)
            count = w.let(f"i64(lookup(bounds, partition + 1L)) - {first}", INT, natural=True)
            args = [Rows(read, Range(first, ONE, count))] if self.inputs else []
            args += [outside.load(slot) for slot in outside.items(1)]
            keywords = {key: outside.load(slot) for key, slot in outside.entries(2).items()}
            w.out = "out"
            if is_none(rows := call(t.call, outside.load(0), args, keywords)):
                raise TypeError("a transducer has to `yield` its rows")
            delegate(t.call, rows)

        body, _ = w.apart(write_partition)
        if with_nulls:  # the rows that came before the first null have another type
            body, _ = w.apart(write_partition)
        row = struct(["i32", *(it.element(it.name in with_nulls) for it in self.outputs)])
        loop = f"|out, partition, _|\n{body.text(w.out)}"
        outside.parameters += [f"{rank_name(it)}: i64" for it in ranked_in(loop)]
        return TRUE, f"result(for(rangeiter(0L, len(bounds) - 1L, 1L), appender[{row}], {loop}))"


@functools.lru_cache(maxsize=512)
def _variants(signature: Any, code: object, home: Place) -> Any:
    translate = functools.partial(programs.translate, signature.write, home, name=home.function)
    return _native.Variants(translate, is_elementwise=False)


def kernels(
    function: Callable[..., Any],
    signature: Any,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
) -> list[tuple[str, str, list[Any]]]:
    """The name, text and arguments of each version. Arrays are copied, as a query runs later.

    The signature is this module's or that of `supersteps`, for inputs with no nulls.
    """
    versions = []
    for has_nulls in (False, True) if signature.inputs else (False,):
        variants = _variants(signature._replace(has_nulls=has_nulls), *programs.home_of(function))
        program, parameters = variants.fit(function, args, keywords)
        arguments: list[Any] = []
        for array in (np.array(it, order="C") for it in parameters):
            arguments += [array, *map(np.array, array.shape if array.ndim > 1 else ())]
        versions.append((program.name, program.text, arguments + ranked_in(program.text)))
    return versions
