"""A fused function is called, and behaves, like the function that it wraps."""

import collections
import copy
import dataclasses
import functools
import gc
import inspect
import math
import numbers
import pickle
import traceback
import weakref

import numpy as np
import pytest
from numpy import zeros

import spelter

X = np.array([3.0, 1.0, 2.0])
LONG = np.arange(20.0)  # work on up to 16 elements is done at once
Pair = collections.namedtuple("Pair", "first second")
calls = 0
kept = None


def is_lazy(thing):
    return isinstance(thing, spelter.Array)


def helper(n):
    return np.arange(n)


@spelter.fuse
def documented(x, scale=2):
    """Scales."""
    return x * scale


def test_the_wrapper_looks_like_the_function():
    assert (documented.__name__, documented.__doc__) == ("documented", "Scales.")
    assert str(inspect.signature(documented)) == "(x, scale=2)"
    assert pickle.loads(pickle.dumps(documented)) is documented
    assert documented(x=X, scale=3).tolist() == [9, 3, 6]
    with pytest.raises(TypeError, match="needs a function"):
        spelter.fuse(3)


def test_creators_are_lazy_however_numpy_is_reached():
    import numpy as enclosed

    def f(xp, default=np):
        import numpy as local
        from numpy import ones

        made = [np.zeros(2), zeros(2), xp.zeros(2), enclosed.zeros(2), default.zeros(2)]
        made += [local.zeros(2), ones(2), helper(2), *[np.arange(n) for n in (1, 2)]]
        return [is_lazy(array) for array in made]

    assert all(spelter.fuse(f)(np))
    assert all(spelter.fuse(f)(xp=np))
    assert all(spelter.fuse(functools.partial(f, np))())
    assert not any(f(np))


def test_a_function_that_escapes_is_plain_again():
    xp, make = spelter.fuse(lambda: (np, lambda: np.zeros(2)))()
    assert xp is np
    assert type(make()) is np.ndarray


def test_side_effects_happen_on_every_call():
    count = 0

    @spelter.fuse
    def f(x):
        global calls
        nonlocal count
        calls, count = calls + 1, count + 1
        return np.zeros(3) + calls, globals()

    before = calls
    f(X)
    result, names = f(X)
    assert (calls, count, result[0]) == (before + 2, 2, before + 2)
    assert names is globals()


def test_names_may_be_rebound_between_calls(monkeypatch):
    make = np.zeros
    f = spelter.fuse(lambda: make(2) + helper(2))
    assert f().tolist() == [0, 1]
    make = np.ones
    assert f().tolist() == [1, 2]
    monkeypatch.setitem(globals(), "helper", lambda n: 10)
    assert f().tolist() == [11, 11]
    monkeypatch.delitem(globals(), "helper")
    with pytest.raises(NameError, match="helper"):
        f()


def test_a_function_with_many_names_and_constants(agrees):
    names = {"np": np, "is_lazy": is_lazy} | {f"g{i}": i for i in range(300)}
    terms = "; ".join(f"t += g{i} + {i}.5" for i in range(300))
    exec(f"def f():\n t = 0; {terms}\n z = np.zeros(2)\n return z + t, is_lazy(z)", names)
    total, kind = spelter.fuse(names["f"])()
    assert (total.tolist(), kind) == (names["f"]()[0].tolist(), True)


def test_a_traceback_names_the_line():
    def f(x):
        return np.zeros(2) + x

    with pytest.raises(ValueError, match="broadcast") as caught:
        spelter.fuse(f)(X)
    assert traceback.extract_tb(caught.tb)[-1].line == "return np.zeros(2) + x"


def test_containers(agrees):
    def f(items, table, pair):
        assert all(map(is_lazy, (items[0], table["w"][0], pair.first))) or plain
        items[0] += 1
        items.append(items[0] * 2)
        table["new"] = table.pop("old") - 1
        return {"pair": Pair(pair.first + 1, [table["w"][0].sum()]), "items": items}

    plain = True
    arguments = [+LONG, 1], {"w": (+LONG,), "old": +LONG}, Pair(+LONG, "text")
    agrees(f, *arguments)
    plain = False
    assert spelter.fuse(f)(*arguments)["items"] is arguments[0]


def test_a_container_that_holds_itself():
    items = [X]
    items.append(items)
    assert spelter.fuse(lambda items: items[0] + 1)(items).tolist() == [4, 2, 3]


def test_escaped_handles_become_real_arrays():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Result:
        value: object

    class Model:
        @spelter.fuse
        def fit(self, x, history):
            global kept
            nonlocal enclosed
            self.mean, self.data, self.both = x.mean(), x, (x + 1, x + 2)
            kept = enclosed = x * 2
            history.append(x.max())
            return Result(x - 1)

    model, history, enclosed = Model(), [], None
    result = model.fit(LONG, history)
    assert model.data is LONG
    assert kept is enclosed
    found = [model.mean, history[0], kept, result.value, *model.both]
    assert [*map(type, found)] == [np.float64] * 2 + [np.ndarray] * 4


def test_a_handle_that_is_out_of_reach_is_evaluated():
    x = LONG.copy()
    hidden = spelter.fuse(lambda x: iter([x + 1, x[1:]]))(x)
    x[:] = 0
    later, alias = hidden
    assert (later.tolist(), alias.tolist()) == ([*range(1, 21)], [0] * 19)
    alias += 1
    assert x.tolist() == [0] + [1] * 19


def test_nothing_is_kept_after_the_call():
    x = X.copy()
    result = spelter.fuse(lambda x: x + 1)(x)
    f = spelter.fuse(lambda x: np.zeros(3) + x)
    f(x)
    f.itself = f
    references = [weakref.ref(thing) for thing in (x, f)]
    del x, f
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert result.tolist() == [4, 2, 3]


def test_nested_calls_stay_lazy():
    @spelter.fuse
    def outer(x):
        return is_lazy(documented(x)), documented(documented(x))

    lazy, result = outer(X)
    assert lazy
    assert result.tolist() == [12, 4, 8]


def test_methods_and_callable_objects():
    class Scaler:
        factor = 2

        def __call__(self, x):
            return x * self.factor, is_lazy(np.zeros(1))

        method = spelter.fuse(__call__)
        of_class = spelter.fuse(classmethod(__call__))

    scaler = Scaler()
    for f in (scaler.method, Scaler.of_class, spelter.fuse(scaler), spelter.fuse(scaler.__call__)):
        result, lazy = f(X)
        assert (result.tolist(), lazy) == ([6, 2, 4], True)
    assert spelter.fuse(np.sqrt, strict=True)(X * X).tolist() == X.tolist()


def test_a_generator_runs_as_it_is():
    def rows(x):
        yield x + 1

    assert type(next(spelter.fuse(rows)(X))) is np.ndarray
    with pytest.raises(TypeError, match="generator"):
        spelter.fuse(rows, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * 2 if x.sum() > 5 else x,
        lambda x: (len(x), x.shape, x.ndim, x.size, x.dtype, x.itemsize, x.nbytes, x.strides),
        lambda x: (float(x[0]), int(x.sum()), complex(x.max()), bool(x.min()), (x + 1).item(1)),
        lambda x: ((x + 1).tolist(), x.sum().item(), x.sum().tolist()),
        lambda x: (list(x * 2), list(reversed(x)), sum(x), max(x + 1), sorted(x), 2.0 in x),
        lambda x: (str(x + 1), repr(x + 1), f"{x.sum():.2f} {x}", repr(x.sum())),
        lambda x: (round(x.mean()), round(x.mean(), 1), math.floor(x.sum()), math.sqrt(x.sum())),
        lambda x: ({x.max(): 1}[3.0], x.sum().is_integer(), divmod(x, 2), pow(2, x)),
        lambda x: ("abc"[x.argmax()], [*range(x.argmin())], [0] * x.argmin(), x[: x.argmin()]),
        lambda x: [hasattr(it, name) for it in (x, x.sum()) for name in ("__len__", "__iter__")],
        lambda x: (isinstance(x, np.ndarray), isinstance(x.sum(), np.ndarray)),
        lambda x: [isinstance(x.sum(), kind) for kind in (float, np.floating, numbers.Real, int)],
        lambda x: (np.isscalar(x), np.isscalar(x.sum()), np.ndim(x.sum()), np.sqrt(4.0)),
        lambda x: (pickle.loads(pickle.dumps(x + 1)), copy.copy(x), copy.deepcopy([x, x.sum()])),
        lambda x: (x.flags.c_contiguous, x[::2].flags["C"], x.flags.writeable, x.device),
        lambda x: (x.sum(), x[0], x[0, ...], np.asarray(x.sum()), x.sum()[()], x.sum()[None]),
        lambda x: (x[:3] + [1, 2, 3], (2,) * x, x + np.float32(1), np.int8(2) * x, x + True),  # noqa: RUF005
        lambda x: (x.astype("f4") * 2.0, x.astype("f4") * np.float64(2), x < 2**70),
        lambda x: (x, x[1:], x[None].T, x[::-1], x[1:1]),
    ],
)
@pytest.mark.parametrize("x", [X, np.tile(X, 6)])
def test_python_protocols(agrees, f, x):
    agrees(f, x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + 1,
        lambda x: np.exp(x.T) * x.T,
        lambda x: x + np.ones(x.shape),
        lambda x: x[::-1, :, ::2] > x[0, 0, 0],
        lambda x: x.transpose(1, 0, 2) * 2,
        lambda x: np.add(x, 1, order="C"),
        lambda x: np.add.reduce(x, 1),
        lambda x: np.add.accumulate(x),
        lambda x: x[:, :1] + x[0, :, :1],
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_memory_order_is_kept(f, order):
    x = np.array(np.arange(120.0).reshape(4, 5, 6), order=order)
    result = spelter.fuse(f, strict=True)(x)
    np.testing.assert_allclose(result, f(x))
    assert result.strides == f(x).strides


def test_only_the_returned_part_of_a_dropped_array_is_computed():
    def corners(u, a):
        return np.exp(u[:, None] - u)[:3, ::1000], np.diag(a @ a.T), (a @ a.T)[-1]

    u, a = np.linspace(0, 1, 3000), np.random.default_rng(0).normal(size=(1000, 20))
    with spelter.settings(memory_limit="1MB"):
        found = spelter.fuse(corners, strict=True)(u, a)
    for part, expected in zip(found, corners(u, a), strict=True):
        np.testing.assert_allclose(part, expected, atol=1e-12)
        assert part.flags.writeable == expected.flags.writeable


def test_returned_views_of_one_large_array_stay_aliases():
    def overlapping(x):
        y = x + 1
        return y[:10], y[5:15]

    first, second = spelter.fuse(overlapping)(np.zeros(100_000))
    first[5] = 7
    assert second[0] == 7
