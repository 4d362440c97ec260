"""`Table`: a query that has been checked, and the methods that make other queries of it."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from spelter._native import Frame, Node, is_fusing, offer_calls_on
from spelter._table import inputs, types
from spelter._table.expressions import Expr, lit
from spelter._table.functions import flattened
from spelter._table.operands import Flags, column_nodes, condition_of, sort_keys
from spelter._table.results import Results

if TYPE_CHECKING:
    from spelter._table.groups import GroupBy


def _columns_or_all(subset: Any) -> list[Node]:
    return column_nodes(["*" if subset is None else subset])


def _summary(name: str) -> Callable[["Table"], "Table"]:
    def apply(self: "Table") -> "Table":
        """One row, with this aggregate of each column."""
        return self.select(getattr(Expr(Node.each([], True)), name)())

    apply.__name__ = name
    return apply


def _reshaping() -> Any:
    from spelter._table import reshaping

    return reshaping


@offer_calls_on
class Table(Results):
    """A lazy table, with the methods of Polars's. It never changes.

    Each method checks its names and types at once. Rows are computed only when they are asked for,
    and again each time; `load()` keeps them.
    """

    __module__ = "spelter"
    __slots__ = ("__weakref__",)

    def __init__(self, frame: Frame) -> None:
        if not isinstance(frame, Frame):
            raise TypeError("use `spelter.table(data)` to make a table")
        self._frame = frame

    def _as_frame(self, *, is_aligned: bool = True) -> Frame:
        return self._frame

    @property
    def schema(self) -> dict[str, str]:
        """Each column's type, by its name in SQL."""
        return dict(self._frame.fields())

    @property
    def dtypes(self) -> list[str]:
        return [kind for _, kind in self._frame.fields()]

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, len(self.columns)

    def __len__(self) -> int:
        """Runs a query that counts the rows."""
        return self._frame.height()

    @property
    def height(self) -> int:
        return self._length() if is_fusing() else len(self)

    @property
    def width(self) -> int:
        return len(self.columns)

    def get_column(self, name: str) -> Expr:
        return self[name]

    def to_series(self, index: int = 0) -> Expr:
        return self[self.columns[index]]

    def is_empty(self) -> bool:
        return self._frame.head(1).height() == 0

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[Expr]:
        return (self[name] for name in self.columns)

    @overload
    def __getitem__(self, index: str) -> Expr: ...
    @overload
    def __getitem__(self, index: list[str] | slice | Expr) -> "Table": ...
    def __getitem__(self, index: Any) -> Any:
        """A column by its name, a list of columns, a slice of rows, or those of a condition."""
        if isinstance(index, str):
            return Expr(self._frame.column(index))
        if isinstance(index, list | tuple) and all(isinstance(it, str) for it in index):
            return self.select(index)
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop = index.start or 0, index.stop
            if start < 0 or (stop or 0) < 0:
                start, stop, _ = index.indices(len(self))
            return self.slice(start, None if stop is None else max(stop - start, 0))
        if isinstance(index, Expr) or inputs.is_column(index):
            return self.filter(Expr(column_nodes([[index]])[0]))
        raise TypeError(f"a table takes names, a slice or a condition, not {index!r}")

    def _ipython_key_completions_(self) -> list[str]:
        return self.columns

    def filter(self, *conditions: Any, **equalities: Any) -> "Table":
        return Table(self._frame.filter(condition_of(conditions, equalities)))

    def remove(self, *conditions: Any, **equalities: Any) -> "Table":
        """The rows that `filter` leaves out."""
        return self.filter(Expr(condition_of(conditions, equalities)).ne_missing(True))

    def select(self, *exprs: Any, **named: Any) -> "Table":
        """Only these columns. Aggregates are repeated for each row, if there is anything else."""
        return Table(self._frame.select(column_nodes(exprs, named)))

    def with_columns(self, *exprs: Any, **named: Any) -> "Table":
        """Adds or replaces columns. An array, a list or a series needs a value for each row."""
        return Table(self._frame.with_columns(column_nodes(exprs, named)))

    def drop(self, *names: str | list[str], strict: bool = True) -> "Table":
        return Table(self._frame.drop([it for it in flattened(names) if strict or it in self]))

    def explode(self, *names: str | list[str]) -> "Table":
        """A row for each element of a vector or row of a matrix. A null has none."""
        return Table(self._frame.explode(flattened(names)))

    def rename(self, mapping: Mapping[str, str] | Callable[[str], str]) -> "Table":
        pairs = [(it, mapping(it)) for it in self.columns] if callable(mapping) else mapping.items()
        return Table(self._frame.rename(list(pairs)))

    def cast(self, dtypes: Mapping[str, Any], *, strict: bool = True) -> "Table":
        return self.with_columns(self[name].cast(it, strict=strict) for name, it in dtypes.items())

    def with_row_index(self, name: str = "index", offset: int = 0) -> "Table":
        return Table(self._frame.with_row_index(name, offset))

    def drop_nulls(self, subset: Any = None) -> "Table":
        return Table(self._frame.drop_nulls(_columns_or_all(subset)))

    def _of_kind(self, kind: str) -> list[Expr]:
        return [self[name] for name, it in self.schema.items() if types.kind_of(it) == kind]

    def fill_null(self, value: Any = None, strategy: str | None = None) -> "Table":
        """A constant fills the columns of its own kind, such as the numbers or the strings."""
        if value is None or isinstance(value, Expr):
            return self.select(Expr(Node.each([], True)).fill_null(value, strategy))
        (name,) = lit(value).to_table().dtypes
        return self.with_columns(it.fill_null(value) for it in self._of_kind(types.kind_of(name)))

    def fill_nan(self, value: Any) -> "Table":
        floats = (types.Float32, types.Float64)
        names = [name for name, it in self.schema.items() if it in floats]
        return self.with_columns(self[name].fill_nan(value) for name in names)

    def shift(self, n: int = 1, *, fill_value: Any = None) -> "Table":
        return self.select(Expr(Node.each([], True)).shift(n, fill_value=fill_value))

    def reverse(self) -> "Table":
        return self.sort(lit(0)._call("position"), descending=True)

    def n_unique(self, subset: Any = None) -> int:
        return len(self.select("*" if subset is None else subset).unique())

    def unique(
        self,
        subset: Any = None,
        *,
        keep: Literal["any", "first", "last", "none"] = "any",
        maintain_order: bool = False,
    ) -> "Table":
        kept = "first" if keep == "any" and maintain_order else keep
        return Table(self._frame.unique(_columns_or_all(subset), kept))

    def sort(
        self,
        by: Any,
        *more: Any,
        descending: Flags = False,
        nulls_last: Flags = False,
        maintain_order: bool = True,
    ) -> "Table":
        """Rows with equal keys always keep their order. Nulls come first."""
        return Table(self._frame.sort(sort_keys([by, *more], descending, nulls_last)))

    def top_k(self, k: int, *, by: Any, reverse: Flags = False) -> "Table":
        """The `k` rows with the greatest keys, greatest first."""
        return Table(self._frame.top_k(k, sort_keys([by], reverse, True)))

    def bottom_k(self, k: int, *, by: Any, reverse: Flags = False) -> "Table":
        opposite = not reverse if isinstance(reverse, bool) else [not it for it in reverse]
        return self.top_k(k, by=by, reverse=opposite)

    def head(self, n: int = 5) -> "Table":
        return Table(self._frame.head(n))

    limit = head

    def tail(self, n: int = 5) -> "Table":
        return Table(self._frame.tail(n))

    def slice(self, offset: int, length: int | None = None) -> "Table":
        return Table(self._frame.slice(offset, length))

    def group_by(self, *by: Any, maintain_order: bool = False, **named: Any) -> "GroupBy":
        from spelter._table.groups import GroupBy

        return GroupBy(self._frame, column_nodes(by, named), maintain_order)

    def join(
        self,
        other: Any,
        on: Any = None,
        how: Literal["inner", "left", "right", "full", "semi", "anti", "cross"] = "inner",
        *,
        left_on: Any = None,
        right_on: Any = None,
        suffix: str = "_right",
        nulls_equal: bool = False,
        coalesce: bool | None = None,
        maintain_order: Literal["none", "left"] | None = None,
    ) -> "Table":
        """Each pair of keys becomes one column, unless the join is full or `coalesce` is false."""
        if maintain_order not in (None, "none", "left"):
            raise ValueError(f"`maintain_order` is none or left, not {maintain_order!r}")
        if on is not None and (left_on is not None or right_on is not None):
            raise ValueError("give either `on`, or `left_on` and `right_on`")
        sides = (left_on, right_on) if on is None else (on, on)
        left, right = ([] if keys is None else column_nodes([keys]) for keys in sides)
        frame = inputs.frame_of(other)
        options = (how, (left, right), suffix, nulls_equal, coalesce)
        if maintain_order != "left":
            return Table(self._frame.join(frame, *options))
        row = _reshaping().unused_name(self, Table(frame))
        joined = Table(self.with_row_index(row)._frame.join(frame, *options))
        return joined.sort(row, nulls_last=True).drop(row)

    def join_asof(
        self,
        other: Any,
        *,
        on: str | None = None,
        left_on: str | None = None,
        right_on: str | None = None,
        by: Any = None,
        by_left: Any = None,
        by_right: Any = None,
        strategy: Literal["backward", "forward"] = "backward",
        suffix: str = "_right",
        allow_exact_matches: bool = True,
    ) -> "Table":
        """Gives each row the nearest of the other's, before or after it. Neither need be sorted."""
        times, keys = (left_on or on, right_on or on), (by_left or by, by_right or by)
        if None in times:
            raise ValueError("give either `on`, or `left_on` and `right_on`")
        right, options = Table(inputs.frame_of(other)), (strategy, suffix, allow_exact_matches)
        return _reshaping().join_asof(self, right, times, keys, *options)

    def pivot(
        self,
        on: str,
        *,
        index: Any = None,
        values: Any = None,
        aggregate_function: str | None = None,
        sort_columns: bool = False,
    ) -> "Table":
        """A column for each value of `on`. It runs a query to find those."""
        return _reshaping().pivot(self, on, index, values, aggregate_function, sort_columns)

    def unpivot(
        self,
        on: Any = None,
        *,
        index: Any = None,
        variable_name: str = "variable",
        value_name: str = "value",
    ) -> "Table":
        """A row for each value in the columns `on`, with that column's name."""
        return _reshaping().unpivot(self, on, index, variable_name, value_name)

    def vstack(self, other: Any) -> "Table":
        return Table(Frame.concat([self._frame, inputs.frame_of(other)], False))

    def join_where(self, other: Any, *conditions: Any, suffix: str = "_right") -> "Table":
        """The pairs of rows that meet the conditions, which name columns as the result does."""
        condition = condition_of(conditions, {})
        return Table(self._frame.join_where(inputs.frame_of(other), condition, suffix))

    def union(self, other: Any) -> "Table":
        """The rows of both, each once. Columns are matched by name. `concat` keeps repeats."""
        return Table(self._frame.union(inputs.frame_of(other)))

    def intersect(self, other: Any, *, all: bool = False) -> "Table":
        return Table(self._frame.intersect(inputs.frame_of(other), all))

    def except_(self, other: Any, *, all: bool = False) -> "Table":
        return Table(self._frame.except_(inputs.frame_of(other), all))

    def transduce(
        self,
        transducer: Any,
        /,
        *columns: Any,
        partition_by: Any = None,
        order_by: Any = None,
        descending: Flags = False,
        nulls_last: Flags = False,
        **constants: Any,
    ) -> "Table":
        """Runs a `transducer` on each partition of `columns`, or of those that it names."""
        if not hasattr(type(transducer), "_apply"):
            raise TypeError(f"expected a `spelter.transducer`, not {type(transducer).__name__}")
        order = {"order_by": order_by, "descending": descending, "nulls_last": nulls_last}
        return transducer._apply(
            self._frame, columns, (), partition_by=partition_by, **order, **constants
        )

    def bfs(self, source: Any, **options: Any) -> "Table":
        """Of a table of edges: each `vertex`, and the `hops` to it from `source`, or null.

        The options of this and the next four are `directed`, and the names of the columns `src` and
        `dst`. Those are the first two, unless two have such names.

        >>> from spelter import table
        >>> table({"a": ["x", "y", "z"], "b": ["y", "x", "x"]}).bfs("y").rows()
        [('x', 1), ('y', 0), ('z', None)]
        """
        return self._graph_query("bfs", source=source, **options)

    def sssp(self, source: Any, **options: Any) -> "Table":
        """Each `vertex`, and its least `distance` from `source` by the column `weight`, or null."""
        return self._graph_query("sssp", source=source, **options)

    def pagerank(self, damping: float | None = None, **options: Any) -> "Table":
        """Each `vertex` and its `rank`. It also takes `weight`, `iterations` and `tolerance`."""
        given = {} if damping is None else {"damping": damping}
        return self._graph_query("pagerank", **given, **options)

    def components(self, **options: Any) -> "Table":
        """Each `vertex`, and the number of its `component`, whatever the edges' direction."""
        return self._graph_query("components", **options)

    def triangles(self, **options: Any) -> "Table":
        """One row, with the number of `triangles`."""
        return self._graph_query("triangles", **options)

    def _graph_query(self, name: str, /, **options: Any) -> "Table":
        return Table(self._frame.graph_query(name, list(options.items())))

    def pipe(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        return function(self, *args, **keywords)

    def lazy(self) -> "Table":
        return self

    def load(self) -> "Table":
        """Runs it, and keeps the rows in the compact form that queries read fastest."""
        return Table(self._frame.load())

    def collect(self) -> "Table":
        """Runs it, and keeps the rows as they come."""
        return Table(self._frame.collect())

    def __copy__(self) -> "Table":
        return self

    def __deepcopy__(self, memo: Any) -> "Table":
        return self

    sum, mean, median = _summary("sum"), _summary("mean"), _summary("median")
    min, max, std, var = _summary("min"), _summary("max"), _summary("std"), _summary("var")
    count, null_count = _summary("count"), _summary("null_count")
