"""NumPy code, unchanged, as fused SIMD loops on every core.

>>> import numpy as np, spelter
>>> @spelter.fuse
... def norm(x):
...     return np.sqrt(np.sum(x * x))
>>> norm(np.array([3.0, 4.0]))
np.float64(5.0)
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from spelter._fuse import asarray, fuse, settings
from spelter._native import Array, StrictError, __version__, evaluate

if os.environ.get("SPELTER_DEVICE"):
    import_module("spelter._fuse.nvrtc")

if TYPE_CHECKING:
    from spelter import graph as graph
    from spelter import rdf as rdf
    from spelter import sparse as sparse
    from spelter._assoc import Assoc, contains, startswith
    from spelter._explain import explain
    from spelter._iterate import iterate
    from spelter._kernel import KernelError, kernel, reduce, run, scan
    from spelter._table.callables import Aggregate, udf
    from spelter._table.comprehensions import Monoid, comprehension, each
    from spelter._table.databases import Database, connect
    from spelter._table.errors import (
        ColumnNotFoundError,
        ComputeError,
        DataError,
        MissingFileError,
        QueryError,
    )
    from spelter._table.expressions import Expr, lit
    from spelter._table.frames import Table
    from spelter._table.functions import all as all
    from spelter._table.functions import (
        all_horizontal,
        any_horizontal,
        coalesce,
        col,
        concat_str,
        corr,
        count,
        date,
        exclude,
        first,
        function,
        last,
        max_horizontal,
        mean,
        mean_horizontal,
        median,
        min_horizontal,
        n_unique,
        std,
        sum_horizontal,
        var,
        when,
    )
    from spelter._table.functions import len as len
    from spelter._table.functions import max as max
    from spelter._table.functions import min as min
    from spelter._table.functions import sum as sum
    from spelter._table.groups import GroupBy
    from spelter._table.relations import cells
    from spelter._table.sessions import Session
    from spelter._table.sets import Domain, KeyValueSet, domain, key_value_set
    from spelter._table.sources import (
        concat,
        read_arrow,
        read_csv,
        read_json,
        read_parquet,
        sql,
        table,
    )
    from spelter._table.spark import Spark, spark
    from spelter._table.tensors import vector
    from spelter._table.transducers import Transducer, transducer
    from spelter._table.types import (
        Binary,
        Boolean,
        Date,
        Datetime,
        Decimal,
        Duration,
        Float32,
        Float64,
        Int8,
        Int16,
        Int32,
        Int64,
        String,
        Time,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Utf8,
    )

# Those that have the names of builtins are left out.
__all__ = [
    "Aggregate",
    "Array",
    "Assoc",
    "Binary",
    "Boolean",
    "ColumnNotFoundError",
    "ComputeError",
    "DataError",
    "Database",
    "Date",
    "Datetime",
    "Decimal",
    "Domain",
    "Duration",
    "Expr",
    "Float32",
    "Float64",
    "GroupBy",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "KernelError",
    "KeyValueSet",
    "MissingFileError",
    "Monoid",
    "QueryError",
    "Session",
    "Spark",
    "StrictError",
    "String",
    "Table",
    "Time",
    "Transducer",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "Utf8",
    "__version__",
    "all_horizontal",
    "any_horizontal",
    "asarray",
    "cells",
    "coalesce",
    "col",
    "comprehension",
    "concat",
    "concat_str",
    "connect",
    "contains",
    "corr",
    "count",
    "date",
    "domain",
    "each",
    "evaluate",
    "exclude",
    "explain",
    "first",
    "function",
    "fuse",
    "iterate",
    "kernel",
    "key_value_set",
    "last",
    "lit",
    "max_horizontal",
    "mean",
    "mean_horizontal",
    "median",
    "min_horizontal",
    "n_unique",
    "read_arrow",
    "read_csv",
    "read_json",
    "read_parquet",
    "reduce",
    "run",
    "scan",
    "settings",
    "spark",
    "sql",
    "startswith",
    "std",
    "sum_horizontal",
    "table",
    "transducer",
    "udf",
    "var",
    "vector",
    "when",
]

# Imported at first use, which keeps `import spelter` quick.
_MODULES = {
    "_assoc": "Assoc contains startswith",
    "_explain": "explain",
    "_iterate": "iterate",
    "_kernel": "KernelError kernel reduce run scan",
    "_table.callables": "Aggregate udf",
    "_table.comprehensions": "Monoid comprehension each",
    "_table.databases": "Database connect",
    "_table.errors": "ColumnNotFoundError ComputeError DataError MissingFileError QueryError",
    "_table.expressions": "Expr lit",
    "_table.frames": "Table",
    "_table.groups": "GroupBy",
    "_table.functions": (
        "all all_horizontal any_horizontal coalesce col concat_str exclude function len "
        "max max_horizontal mean min min_horizontal sum sum_horizontal when "
        "corr count date first last mean_horizontal median n_unique std var"
    ),
    "_table.sessions": "Session",
    "_table.sets": "Domain KeyValueSet domain key_value_set",
    "_table.spark": "Spark spark",
    "_table.relations": "cells",
    "_table.sources": "concat read_arrow read_csv read_json read_parquet sql table",
    "_table.tensors": "vector",
    "_table.transducers": "Transducer transducer",
    "_table.types": (
        "Binary Boolean Date Datetime Decimal Duration Float32 Float64 Int8 Int16 Int32 "
        "Int64 String Time UInt8 UInt16 UInt32 UInt64 Utf8"
    ),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in ("array_api", "graph", "rdf", "sparse"):
        return import_module(f"spelter.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'spelter' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"spelter.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
