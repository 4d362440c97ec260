"""The methods of `Table` that take several of its other methods to make."""

from typing import TYPE_CHECKING, Any

from spelter._table import functions, sources
from spelter._table.expressions import Expr, lit
from spelter._table.functions import col, flattened

if TYPE_CHECKING:
    from spelter._table.frames import Table


def _listed(names: Any) -> list[str]:
    return [] if names is None else flattened((names,))


def _others(table: "Table", *names: str) -> list[str]:
    return [name for name in table.columns if name not in names]


def unused_name(*tables: "Table") -> str:
    return "_" + max((name for table in tables for name in table.columns), key=len, default="")


def unpivot(table: "Table", on: Any, index: Any, variable_name: str, value_name: str) -> "Table":
    kept = _listed(index)
    return sources.concat(
        table.select(*kept, lit(name).alias(variable_name), col(name).alias(value_name))
        for name in (_others(table, *kept) if on is None else _listed(on))
    )


def pivot(
    table: "Table", on: str, index: Any, values: Any, aggregate: str | None, sort_columns: bool
) -> "Table":
    if index is None and values is None:
        raise ValueError("`pivot` needs `index` or `values`")
    keys = _others(table, on, *_listed(values)) if index is None else _listed(index)
    names = _others(table, on, *keys) if values is None else _listed(values)
    if (
        aggregate is None
        and not table.group_by(*keys, on)
        .agg(functions.len().alias(count := unused_name(table)))
        .filter(col(count) > 1)
        .is_empty()
    ):
        raise ValueError("a cell has several values; give an `aggregate_function`")
    heads = table.select(on).unique(maintain_order=True)
    heads = heads.sort(on) if sort_columns else heads
    labels = heads.select(on, col(on).cast(str).fill_null("null").alias(unused_name(heads))).rows()

    def cell(name: str, head: Any, label: str) -> Expr:
        found = col(name).filter(col(on).eq_missing(head))._call(aggregate or "first")
        return found.alias(f"{name}_{label}" if len(names) > 1 else label)

    cells = [cell(name, *it) for name in names for it in labels]
    return table.group_by(keys, maintain_order=True).agg(cells)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def join_asof(
    left: "Table",
    right: "Table",
    times: tuple[str, str],
    keys: tuple[Any, Any],
    strategy: str,
    suffix: str,
    allow_exact_matches: bool,
) -> "Table":
    if strategy not in ("backward", "forward"):
        raise ValueError(f"`strategy` is backward or forward, not {strategy!r}")
    is_backward, (left_keys, right_keys) = strategy == "backward", map(_listed, keys)
    pairs = [*zip(left_keys, right_keys, strict=True), times]
    operators = ["="] * len(left_keys) + ["<>"[is_backward] + "=" * allow_exact_matches]
    left.select(*left_keys, times[0])  # so that a wrong name is not shown in the text below
    right = right.unique([*right_keys, times[1]], keep="last" if is_backward else "first")
    added = _others(right, *right_keys, *(times[1:] if times[0] == times[1] else ()))
    items = [f"r.{_quoted(it)} AS {_quoted(it + suffix * (it in left))}" for it in added]
    tests = [
        f"l.{_quoted(a)} {operator} r.{_quoted(b)}"
        for (a, b), operator in zip(pairs, operators, strict=True)
    ]
    row = unused_name(left, right)
    query = (
        f"SELECT {', '.join([f'l.* EXCLUDE ({_quoted(row)})', *items])} "
        f"FROM l ASOF LEFT JOIN r ON {' AND '.join(tests)} ORDER BY l.{_quoted(row)}"
    )
    return sources.sql(query, l=left.with_row_index(row), r=right)
