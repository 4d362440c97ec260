"""Lazy tables on a Spark session's executors."""

import functools
import operator
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from spelter._native import Catalog, Executors
from spelter._table.frames import Table
from spelter._table.inputs import frame_of
from spelter._table.sources import run_sql

Placement = Literal["auto", "spark", "here"]

_PLACES = {"auto": "auto", "spark": "store", "here": "here"}
# Tables can meet on the executors only if they have the same one of these.
_EXECUTORS: weakref.WeakKeyDictionary[Any, Executors] = weakref.WeakKeyDictionary()


def _is_dataframe(data: Any) -> bool:
    from pyspark.sql import DataFrame

    return isinstance(data, DataFrame)


def _held_by_spark(kind: Any) -> Any:
    """Spark has no unsigned integers."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct(it.with_type(_held_by_spark(it.type)) for it in kind)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_held_by_spark(kind.value_type))
    wider = {"uint8": pa.int16(), "uint16": pa.int32(), "uint32": pa.int64()}
    return {**wider, "uint64": pa.decimal128(20, 0)}.get(str(kind), kind)


class Spark:
    """A Spark session, and the rule for what runs on it. See `spark`."""

    __module__ = "spelter"

    def __init__(
        self, session: Any, /, *, run: Placement = "auto", tasks: int | None = None
    ) -> None:
        from pyspark.sql import DataFrame

        from spelter._table import stages

        if not hasattr(DataFrame, "repartitionById"):
            raise ImportError("Spelter needs PySpark 4.1 or later")
        if run not in _PLACES:
            raise ValueError(f"`run` is auto, spark or here, not {run!r}")
        if tasks is not None and not 1 <= operator.index(tasks) <= 1_000_000:
            raise ValueError(f"`tasks` is a number from 1 to 1,000,000, not {tasks}")
        if session not in _EXECUTORS:
            cores = session.sparkContext.defaultParallelism
            _EXECUTORS[session] = Executors(functools.partial(stages.fetch, session), cores)
        self.session, self._executors = session, _EXECUTORS[session].placed(_PLACES[run], tasks)

    def table(self, data: Any, /) -> Table:
        """A Spark DataFrame as a lazy table, or a lazy table whose files the executors can read."""
        if not _is_dataframe(data):
            return Table(self._executors.reaching(frame_of(data)))
        from pyspark.sql.pandas.types import to_arrow_schema

        zone = self.session.conf.get("spark.sql.session.timeZone")
        like = to_arrow_schema(data.schema, timezone=zone).empty_table()
        return Table(self._executors.holding(data, frame_of(like)))

    def sql(
        self, query: str, /, params: Sequence[Any] | Mapping[str, Any] | None = None, **names: Any
    ) -> Any:
        """As `spelter.sql`, with DataFrames too, and with all its files in the executors' reach."""
        given = {
            name: self.table(it) if isinstance(it, Table) or _is_dataframe(it) else it
            for name, it in names.items()
        }
        return run_sql(query, params, given, Catalog(self._executors))

    def frame(self, data: Any, /) -> Any:
        """A table as a Spark DataFrame, in no fixed order.

        If its last step runs on Spark, it is lazy and its rows never come to this process.
        """
        import pyarrow as pa
        from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
        from pyspark.sql.types import StructType

        from spelter._table import stages

        rows, schema = Table(frame_of(data)), StructType()
        # Names may repeat, which Spark's reader of Arrow does not take.
        for at, field in enumerate(pa.schema(rows)):
            try:
                schema.add(f"c{at}", from_arrow_type(_held_by_spark(field.type), True))
            except TypeError:
                raise TypeError(
                    f"Spark cannot hold `{field.name}`, a {field.type}; cast it"
                ) from None
        target = to_arrow_schema(schema, timezone="UTC")
        if stage := Executors.last_stage(rows._frame):
            return stages.frame(self.session, stage, target, schema).toDF(*rows.columns)
        local = rows.to_arrow().rename_columns(target.names).cast(target)
        return self.session.createDataFrame(local, schema).toDF(*rows.columns)


def spark(session: Any, /, *, run: Placement = "auto", tasks: int | None = None) -> Spark:
    """Lets queries run on a Spark session. Its executors need Spelter, and the same files.

    With `run="auto"` they do if their files are large enough to gain by it, with `run="spark"`
    wherever they can, and with `run="here"` never. `tasks` is the number of each stage's.
    """
    return Spark(session, run=run, tasks=tasks)
