"""Tables, SQL and comprehensions. These modules put arguments in order; the logic is in Rust.

| Module | Job |
|---|---|
| `frames`, `groups`, `sources` | `Table`, `GroupBy`, and the functions that make a table |
| `results`, `columns` | The parts of `Table` and of `Expr` that run them |
| `operands` | Python's values where an expression is expected |
| `expressions`, `namespaces`, `functions` | `Expr`, its `.str` and `.dt`, and what starts one |
| `reshaping` | Pivots and the join on the nearest time |
| `callables`, `sessions` | `udf` and `Aggregate`; `Session` |
| `arrays`, `conversions`, `nesting` | NumPy's functions and kernels on columns |
| `query_arrays`, `lengths`, `blindness`, `subscripts` | Arrays over rows that are not counted |
| `relations` | Arrays as tables |
| `comprehensions` | `each`, `comprehension` and `Monoid` |
| `transducers`, `yields`, `supersteps` | `transducer`, and the running of one in Python |
| `inputs`, `values`, `types`, `errors` | Python's data, values, types and exceptions |
"""
