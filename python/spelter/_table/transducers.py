"""`transducer`: a generator as an operator of a query."""

import decimal
import functools
import inspect
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from spelter._native import Frame, Operator
from spelter._table import supersteps, types, yields
from spelter._table.frames import Table
from spelter._table.inputs import frame_of
from spelter._table.operands import Flags, column_nodes, sort_keys

Columns = Mapping[str, Any] | Sequence[tuple[str, Any]]
Pairs = tuple[tuple[str, str], ...]


class _Body(NamedTuple):
    function: Callable[..., Any]
    name: str
    read: yields.Reader | None
    """How Python is given the rows, unless the function is compiled."""
    inputs: Pairs
    outputs: Pairs
    messages: Pairs | None
    """None unless it is bulk-synchronous."""
    batch_size: int | None

    def bound(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """What the extension runs for these constants."""
        given = [None] * (bool(self.inputs) + (self.messages is not None))
        try:
            inspect.signature(self.function).bind(*given, *args, **keywords)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        if self.messages is not None:
            return functools.partial(self._addressed, args, keywords)
        if self.read:
            return functools.partial(self._run, args, keywords)
        from spelter._kernel.generators import Signature

        signature = Signature(_fields(self.inputs), _fields(self.outputs), False)
        return self._compiled(signature, args, keywords)

    def _addressed(self, args: Sequence[Any], keywords: dict[str, Any], address: str) -> Any:
        columns = self.inputs, self.outputs, self.messages or ()
        if self.read:
            inputs, outputs, messages = ([name for name, _ in each] for each in columns)
            declared = supersteps.Declared(self.name, inputs, outputs, messages, self.batch_size)
            return functools.partial(
                supersteps.Run, declared, lambda *given: self.function(*given, *args, **keywords)
            )
        from spelter._kernel.supersteps import Signature

        read, given, sent, (to,) = map(_fields, (*columns, (("to", address),)))
        return self._compiled(Signature(read, given, sent, to, False), args, keywords)

    def _compiled(self, signature: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        from spelter._kernel import KernelError, generators

        inputs = signature.inputs
        try:
            return generators.kernels(self.function, signature, tuple(args), keywords)
        except (KernelError, TypeError) as error:
            if isinstance(error, KernelError):
                error.msg += " (with `compile=False`, Python runs the transducer)"
            if len(inputs) == 1 and re.search(r"no items|\.\w+` of|look into a str", str(error)):
                error.add_note(f"With one input, a row is the value of `{inputs[0].name}` itself.")
            raise

    def bound_in_sql(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """A literal such as 0.5 is a decimal there, which would not mix with floats."""

        def plain(value: Any) -> Any:
            return float(value) if isinstance(value, decimal.Decimal) else value

        return self.bound([plain(it) for it in args], {k: plain(v) for k, v in keywords.items()})

    def _run(
        self, args: Sequence[Any], keywords: dict[str, Any], frames: Iterator[Frame]
    ) -> Iterator[Frame]:
        assert self.read
        items = self.function(*([self.read(frames)] if self.inputs else []), *args, **keywords)
        names = [name for name, _ in self.outputs]
        # An outside source may be slow, and a limit may want only its first row.
        first_rows = yields.MOST_ROWS if self.inputs else 1
        return yields.frames_of(
            self.name, names, items, first_rows, self.read is yields.read_batches
        )


def _fields(columns: Pairs) -> tuple[Any, ...]:
    from spelter._kernel.generators import Field

    return tuple(Field(*it) for it in columns)


def _spelled(columns: list[tuple[str, str]]) -> Pairs:
    return tuple((name, Operator.type_named(kind)) for name, kind in columns)


def _declared(what: str, columns: Columns) -> list[tuple[str, str]]:
    if hasattr(columns, "names") and hasattr(columns, "types"):  # Arrow's schema
        columns = list(zip(columns.names, columns.types, strict=True))
    pairs = list(columns.items() if isinstance(columns, Mapping) else columns)
    if not all(isinstance(it, tuple | list) and len(it) == 2 for it in pairs):
        raise TypeError(f'`{what}` is a dict of names and types, such as {{"price": float}}')
    return [(name, types.name_of(kind)) for name, kind in pairs]


class Transducer:
    """A generator function as an operator of a query. See `transducer`."""

    __module__ = "spelter"
    __wrapped__: Callable[..., Any]

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        inputs: Columns = (),
        outputs: Columns,
        compile: bool = True,
        batches: bool = False,
        batch_size: int | None = None,
        sorted_by: str | Sequence[str] = (),
        descending: Flags = False,
        size: float | None = None,
        ratio: float | None = None,
        messages: Columns | None = None,
        peers: int | None = None,
        max_supersteps: int | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a generator function, not {type(function).__name__}")
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"`batch_size` is a number of rows from 1, not {batch_size}")
        for option, count in (("peers", peers), ("max_supersteps", max_supersteps)):
            if count is not None and messages is None:
                raise TypeError(f"`{option}` is for a transducer that declares its `messages`")
            if count is not None and not 1 <= operator.index(count) < 2**63:
                raise ValueError(f"`{option}` is a number from 1, not {count}")
        functools.update_wrapper(self, function, updated=())
        name = getattr(function, "__name__", "transducer")
        columns = _declared("inputs", inputs), _declared("outputs", outputs)
        names = [sorted_by] if isinstance(sorted_by, str) else list(sorted_by)
        order = [
            (it, key[1]) for it, key in zip(names, sort_keys(names, descending, False), strict=True)
        ]
        guess = None if size is None and ratio is None else (size or 0.0, ratio or 0.0)
        read: yields.Reader | None = None
        if batches or batch_size:
            read, batch_size = yields.read_batches, batch_size or 1 << 16
        elif not compile:
            read = yields.row_reader(tuple(name for name, _ in columns[0]))
        bsp = None if messages is None else (_declared("messages", messages), peers, max_supersteps)
        spelled = _spelled(columns[0]), _spelled(columns[1]), _spelled(bsp[0]) if bsp else None
        self._body = body = _Body(function, name, read, *spelled, batch_size)
        self._operator = Operator(name, columns, order, guess, batch_size, bsp, body.bound_in_sql)

    @property
    def _native(self) -> Operator:
        return self._operator

    @property
    def inputs(self) -> dict[str, str]:
        """Each input's type, by its name in SQL."""
        return dict(self._body.inputs)

    @property
    def outputs(self) -> dict[str, str]:
        return dict(self._body.outputs)

    def __call__(self, /, *args: Any, **keywords: Any) -> Table:
        """Takes a table if it has inputs, its constants, and the keywords of `transduce`."""
        if not self._body.inputs:
            return self._apply(None, (), args, **keywords)
        if not args:
            raise TypeError(f"{self._body.name}() needs a table to read")
        return self._apply(frame_of(args[0]), (), args[1:], **keywords)

    def _apply(
        self,
        frame: Frame | None,
        columns: Sequence[Any],
        args: Sequence[Any],
        /,
        *,
        partition_by: Any = None,
        order_by: Any = None,
        descending: Flags = False,
        nulls_last: Flags = False,
        **constants: Any,
    ) -> Table:
        partition = column_nodes([] if partition_by is None else [partition_by])
        order = sort_keys([] if order_by is None else [order_by], descending, nulls_last)
        if frame is None and (partition or order):
            raise TypeError(f"{self._body.name}() has no input to partition or to order")
        body = self._body.bound(args, constants)
        return Table(self._operator.apply(body, frame, column_nodes(columns), partition, order))

    def __reduce__(self) -> str:
        """Pickled by name, as a function is."""
        return self.__wrapped__.__qualname__

    def __repr__(self) -> str:
        inputs, outputs = ", ".join(self.inputs), ", ".join(self.outputs)
        return f"<transducer {self._body.name}({inputs}) -> ({outputs})>"


def transducer(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make an operator of a generator that takes a partition's rows, and yields any number of rows.

    `inputs` and `outputs` are dicts of names and types. The generator is compiled as a kernel is.
    With `batches=True` Python runs it on pyarrow's batches, and with `compile=False` on rows.
    `sorted_by`, `size` and `ratio` tell the optimizer of its output.

    With `messages`, a dict of their fields, it is bulk-synchronous. It then takes a `bsp` after its
    rows, for `bsp.send(to, ..)`, `bsp.receive()` and `done = yield bsp.sync(halt)`. It runs as
    some number of `peers`, or else once for each partition, for at most `max_supersteps`.

    >>> @transducer(inputs={"x": int}, outputs={"total": int})
    ... def running(rows, total=0):
    ...     for x in rows:
    ...         total += x
    ...         yield total
    >>> running({"k": ["a", "b", "a"], "x": [1, 2, 3]}, partition_by="k", total=10).rows()
    [('a', 11), ('a', 14), ('b', 12)]
    """
    if "outputs" not in options:
        raise TypeError('a transducer declares its `outputs`, such as {"total": float}')
    if function is None:
        return functools.partial(transducer, **options)
    return Transducer(function, **options)
