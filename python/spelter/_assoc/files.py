"""CSV files as tables whose keys stay apart, and whose texts stay as they are spelt."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from spelter._table.errors import DataError
from spelter._table.frames import Table
from spelter._table.functions import col
from spelter._table.sources import Paths, read_csv

_USUAL_NAMES = {"row", "col", "column", "key", "src", "dst", "source", "target", "from", "to"}


def _with_texts(path: Paths, options: dict[str, Any], names: Iterable[str]) -> Table:
    given = options.get("types", {})
    if isinstance(given, Mapping) and (texts := dict.fromkeys(names, "VARCHAR")):
        options = options | {"types": texts | dict(given)}
    return read_csv(path, **options)


def _spoilt_keys(path: Paths, options: dict[str, Any], table: Table, keys: list[str]) -> list[str]:
    """The columns in which two keys would be one value, as `1.1` and `1.10`, or too large a one."""

    def count(rows: Table, name: str) -> int:
        return int(rows.select(col(name).n_unique()).item())

    typed = [it for it in keys if table.schema[it] != "VARCHAR"]
    texts = _with_texts(path, options, typed)
    return [
        it for it in typed if table.schema[it] == "HUGEINT" or count(table, it) < count(texts, it)
    ]


def triples(path: Paths, options: dict[str, Any]) -> Table:
    table = read_csv(path, **options)
    is_named = any(
        re.fullmatch(r"column\d+", it) or it.lower() in _USUAL_NAMES for it in table.columns
    )
    if set(table.dtypes) == {"VARCHAR"} and not is_named and not {"header", "names"} & set(options):
        first = ", ".join(table.columns)
        raise DataError(f"the first line of {path} ({first}) may be an entry; give `header`")
    return _with_texts(path, options, _spoilt_keys(path, options, table, table.columns[:2]))


def wide(
    path: Paths, key: str | int | None, options: dict[str, Any], *, is_text: bool
) -> tuple[Table, str | None]:
    """The table, and the name of its key. If any value is text, all are."""
    options = {"header": True} | options
    table = read_csv(path, **options)
    name = table.columns[key] if isinstance(key, int) else key
    values = {it: kind for it, kind in table.schema.items() if it != name}
    texts = list(values) if is_text or "VARCHAR" in values.values() else []
    texts += _spoilt_keys(path, options, table, [it for it in table.columns if it == name])
    table = _with_texts(path, options, texts)
    # The reader takes `X` and `x` for one name, as SQL does, and calls the second `x_1`.
    if any(re.search(r"_\d+$", it) for it in table.columns) and options["header"]:
        untyped = {option: it for option, it in options.items() if option != "types"}
        [first] = read_csv(path, **untyped | {"header": False, "all_varchar": True}).head(1).rows()
        spelt = {it: own for it, own in zip(table.columns, first, strict=False) if it != name}
        spelt = {
            it: own for it, own in spelt.items() if re.fullmatch(rf"{re.escape(own or '')}_\d+", it)
        }
        table = table.rename(
            {it: own for it, own in spelt.items() if own and first.count(own) == 1}
        )
    return table, name
