"""`spelter.array_api` against `array-api-strict`, which is the standard and nothing more."""

import inspect
import re

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.array_api import make_strategies_namespace
from oracle import assert_same, examples
from programs.inputs import array

import spelter
from spelter import array_api as xp

NOT_STANDARD = re.compile(r"strict|Strict|Device|__version__")
NAMES = [name for name in strict.__all__ if not NOT_STANDARD.search(name)]
ELEMENTWISE = [
    name
    for name in NAMES
    if getattr(getattr(strict, name), "__module__", "").endswith("_elementwise_functions")
    and name != "imag"  # the standard has it only for complex numbers
]
# x and y: floats of shape (3, 4). v: (4,). n: integers of shape (3, 4). i: positions below 3.
CALLS = """
xp.asarray([[1, 2]], dtype=xp.int8), xp.asarray(2.5), xp.asarray(x, copy=True), xp.asarray(True)
xp.arange(3), xp.arange(1, 2, 0.25, dtype=xp.float32, device=x.device), xp.arange(5, step=2)
xp.linspace(0, 1, 5), xp.linspace(0, 1, num=4, endpoint=False), xp.eye(2, 3, k=1, dtype=xp.int8)
xp.zeros(2), xp.ones((2, 1), dtype=xp.bool), xp.full((2,), 3), xp.empty((0, 2), device=x.device)
xp.zeros_like(n), xp.ones_like(n, dtype=xp.float32), xp.full_like(x, 2), xp.empty_like(x[:0, :])
*xp.meshgrid(v, v, indexing="ij"), xp.tril(x), xp.triu(x, k=1), xp.from_dlpack(x)
xp.astype(x, xp.int16), xp.astype(x, x.dtype, copy=False, device=x.device), x.to_device(x.device)
*xp.broadcast_arrays(x, v), xp.broadcast_to(v, (2, 4)), xp.broadcast_shapes((2, 1), (3,))
xp.can_cast(n, xp.int64), xp.can_cast(xp.int16, xp.int8), xp.isdtype(n.dtype, "integral")
xp.result_type(n, xp.uint32) == xp.int64, xp.result_type(x, 1.0) == x.dtype
float(xp.finfo(x).eps), xp.finfo(xp.float32).bits, xp.iinfo(n).max, xp.iinfo(xp.uint8).min
xp.clip(x, -1, 1), xp.clip(n, max=2), xp.clip(x, min=y), xp.clip(x)
xp.take(x, i, axis=1), xp.take(v, i), xp.take_along_axis(x, xp.argsort(y, axis=0), axis=0)
x[1, ...], x[None, ::-1, 1:3], x[x > 0], x[i, i], x.mT, x.T, x.ndim, x.size, x.shape
x @ y.mT, xp.matmul(x, v), xp.tensordot(x, y), xp.vecdot(x, y, axis=-2), xp.matrix_transpose(x)
xp.concat([x, y], axis=None), xp.stack((x, y), axis=-1), *xp.unstack(x, axis=1), xp.tile(v, (2, 2))
xp.expand_dims(x, axis=(0, -1)), xp.squeeze(x[:1, :], 0), xp.flip(x), xp.roll(x, 1, axis=(0, 1))
xp.moveaxis(x, 0, 1), xp.permute_dims(x, (1, 0)), xp.reshape(x, (2, -1), copy=True)
xp.repeat(x, 2), xp.repeat(x, i[:3], axis=0), xp.diff(x, axis=0, n=2, prepend=y)
xp.argmax(x), xp.argmin(x, axis=1, keepdims=True), *xp.nonzero(n), xp.where(x > 0, x, 0.0)
xp.count_nonzero(n), xp.count_nonzero(n, axis=0), xp.searchsorted(xp.sort(v), x, side="right")
*xp.unique_all(n), *xp.unique_counts(n), *xp.unique_inverse(n), xp.sort(xp.unique_values(n))
xp.unique_all(x).inverse_indices, xp.isin(n, 2), xp.isin(n, n[0, :])
xp.sort(x), xp.sort(x, axis=0, descending=True), xp.argsort(n), xp.argsort(n % 2, descending=True)
xp.cumulative_sum(v), xp.cumulative_prod(n, axis=1, include_initial=True)
xp.sum(n), xp.prod(x, axis=0, dtype=xp.float32), xp.max(x, axis=(0, 1), keepdims=True), xp.min(n)
xp.mean(x, axis=1), xp.std(x, correction=1), xp.var(x, axis=0), xp.all(n), xp.any(n, axis=1)
xp.linalg.vector_norm(x, axis=1), xp.linalg.cross(x[:, :3], y[:, :3]), xp.linalg.outer(v, v)
xp.linalg.trace(x), xp.linalg.diagonal(x, offset=1), xp.linalg.svdvals(x), xp.fft.fftshift(v)
float(v[0]), int(n[0, 0]), bool(v[0] > 0), [0, 1, 2][i[0]], complex(v[0])
"""


def assert_conforms(actual, expected):
    if hasattr(expected, "__array_namespace__"):
        assert isinstance(actual, spelter.Array)
        assert actual.__array_namespace__() is xp
        assert_same(np.asarray(actual), np.from_dlpack(expected), ulps=8)
    else:
        assert actual == expected


def test_every_name_of_the_standard_is_there():
    assert xp.__array_api_version__ == strict.__array_api_version__
    assert sorted(xp.__all__) == sorted(NAMES)
    for ours, theirs in [(xp.linalg, strict.linalg), (xp.fft, strict.fft)]:
        assert all(callable(getattr(ours, name)) for name in theirs.__all__)


def test_the_namespace_describes_itself():
    info = xp.__array_namespace_info__()
    assert info.devices()[0] == info.default_device() == xp.zeros(1).device
    assert info.capabilities()["boolean indexing"]
    for name, dtype in info.dtypes(kind=("bool", "integral", "real floating")).items():
        assert xp.zeros(1, dtype=dtype).dtype == getattr(xp, name)
    with pytest.raises(ValueError, match="tpu"):
        xp.zeros(1, device="tpu")


@pytest.mark.parametrize("calls", CALLS.strip().splitlines())
def test_call_conforms(calls):
    data = {"x": array((3, 4)), "y": array((3, 4), seed=1), "v": array((4,), seed=2)}
    data |= {"n": array((3, 4), "int16"), "i": np.array([2, 0, 1, 2])}

    def run(namespace):
        arrays = {name: namespace.asarray(value) for name, value in data.items()}
        return eval(f"[{calls}]", {"xp": namespace, **arrays})

    for actual, expected in zip(run(xp), run(strict), strict=True):
        assert_conforms(actual, expected)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_function_conforms(name):
    arity = 2 if "x2" in inspect.signature(getattr(strict, name)).parameters else 1
    compared = 0
    for dtype in ("float32", "int16", "bool"):
        operands = [array((2, 3), dtype), abs(array((3,), dtype, seed=1))][:arity]
        try:
            with np.errstate(all="ignore"):
                expected = getattr(strict, name)(*map(strict.asarray, operands))
        except TypeError:
            continue  # the standard does not define it on this dtype
        assert_conforms(getattr(xp, name)(*map(xp.asarray, operands)), expected)
        compared += 1
    assert compared


def test_asarray_copies_only_when_it_may():
    original = xp.zeros(3)
    xp.asarray(original, copy=True)[0] = 1
    xp.asarray(original, copy=False)[1] = 2
    xp.asarray(original)[2] = 3
    assert original.tolist() == [0, 2, 3]
    for source in (original, np.zeros(3), [0.0]):
        with pytest.raises(ValueError, match="copy"):
            xp.asarray(source, dtype=xp.int8, copy=False)


xps = make_strategies_namespace(xp, api_version="2024.12")


@examples(60)
@given(data=st.data())
def test_hypothesis_can_build_and_index_arrays(data):
    shapes = xps.array_shapes(min_dims=0, min_side=0)
    x = data.draw(xps.arrays(xps.real_dtypes() | xps.boolean_dtypes(), shapes))
    index = data.draw(xps.indices(x.shape, allow_newaxis=True))
    assert isinstance(x, spelter.Array)
    assert_same(np.asarray(x[index]), np.asarray(np.asarray(x)[index]))
