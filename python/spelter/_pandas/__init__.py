"""pandas under `fuse`: a front end to tables. It computes no rows itself.

| Modules | Job |
|---|---|
| `terms`, `rows`, `orders` | Expressions, the rows that they are on, and their pending order |
| `columns`, `storage`, `constants` | pandas's dtypes and missing values, and their way in and out |
| `memory`, `overflow` | Where lazy work could differ: on shared memory, and on overflow |
| `plans`, `labels`, `alignment` | What a frame or a series is, and how two of them line up |
| `lazy`, `frames`, `scalars`, `arrays` | The objects that a fused function holds |
| `calls`, `numpy_calls` | Functions that are given those |
| The others | One family of pandas's methods each |

A method that is compiled takes a `Plan` and gives another. If it raises anything, pandas is asked
instead, so bad input needs no check here but must not be accepted.
"""
