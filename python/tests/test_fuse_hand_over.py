"""What is not compiled is handed to NumPy, and is an error in strict mode."""

import json

import numpy as np
import pytest
import scipy.ndimage
import scipy.optimize
import scipy.sparse
from scipy.sparse import csr_array
from scipy.special import gammaln

import spelter

M = np.arange(25.0).reshape(5, 5) % 7 + 4 * np.eye(5) + 0.5


class Tagged(np.ndarray):
    pass


class Aloof:
    __array_ufunc__ = None

    def __radd__(self, other):
        return "mine"


def sorted_in_place(x):
    before = x + 0
    x.partition(0)
    return before, x * 2


def filtered_into(x):
    out = np.zeros((5, 5))
    before = out + 1
    scipy.ndimage.uniform_filter(x, 2, output=out)
    return before, out + 1


def through_flat(x):
    y = x + 1
    y.flat[::3] = 0
    return y * 2


HANDED_OVER = [
    lambda x: np.linalg.eigvalsh(x + 1) * 2,
    lambda x: np.fft.fft(x * 2).real + x,
    lambda x: x * 1j,
    lambda x: x.astype(object) + 1,
    lambda x: x.astype(np.longdouble) + x,
    lambda x: np.add.reduceat(x + 1, [0]),
    lambda x: np.linalg.slogdet(x + 1),
    lambda x: gammaln(x + 1) + 1,
    lambda x: scipy.ndimage.gaussian_filter(x * 2, 1) - x,
    lambda x: np.apply_along_axis(lambda row: np.sum(row * np.ones(5)), 0, x),
    lambda x: np.lib.stride_tricks.as_strided(x, (3,), (8,)),
    lambda x: np.vectorize(lambda v: v + 1)(x),
    lambda x: x + M.view(Tagged),
    lambda x: x + np.ma.masked_less(M, 2),
    lambda x: scipy.sparse.csr_array(M) @ (x + 1),
    sorted_in_place,
    filtered_into,
    through_flat,
]


@pytest.mark.parametrize("f", HANDED_OVER)
def test_the_answer_is_numpys(agrees, f):
    agrees(f, M, strict=False)


@pytest.mark.parametrize("f", HANDED_OVER)
def test_strict_mode_refuses(f):
    with pytest.raises(spelter.StrictError):
        spelter.fuse(f, strict=True)(M.copy())


def test_the_refusal_names_the_call():
    with pytest.raises(spelter.StrictError, match="eigvalsh"):
        spelter.fuse(lambda x: np.linalg.eigvalsh(x), strict=True)(M)
    with pytest.raises(spelter.StrictError, match="complex128"):
        spelter.fuse(lambda x: x + 1, strict=True)(M * 1j)


def test_the_work_goes_on_lazily():
    assert spelter.fuse(lambda x: isinstance(np.linalg.eigvalsh(x) + 1, spelter.Array))(M)


@pytest.mark.parametrize(
    "x", [M * 1j, M.astype(object), M.view(Tagged), np.ma.masked_less(M, 2), M.astype("m8[s]")]
)
def test_other_arrays_are_left_alone(agrees, x):
    agrees(lambda x: (np.add(x, x), x * 2, np.sum(x), x), x, strict=False)


def test_an_operand_may_take_the_operator_over(agrees):
    agrees(lambda x: x + Aloof(), M, strict=False)


def test_a_callback_from_scipy(agrees):
    def fit(x):
        target = x.sum()
        return scipy.optimize.brentq(lambda v: np.sum(np.ones(2) * v) - target, 0, 100)

    agrees(fit, M, strict=False)


def test_random_numbers(agrees):
    def draw(x):
        rng = np.random.default_rng(1)
        rng.shuffle(x)
        buffer = np.empty(4)
        rng.random(out=buffer)
        return buffer + 1, rng.normal(x), 2 * rng.standard_normal(5000)

    agrees(draw, np.arange(12.0).reshape(6, 2), strict=False)


def test_classes_of_other_libraries(agrees):
    def f(x):
        made = [np.poly1d([x.sum(), 1]).coef, csr_array(x + 1).toarray(), json.dumps([x.sum()])]
        return (
            made,
            np.float64(x),
            np.float32(x.T),
            np.int8(x.max()),
            np.dtype(np.int8).type is np.int8,
        )

    agrees(f, M, strict=False)
    agrees(lambda x: np.uint8(x * 20), M)


def test_methods_of_other_objects(agrees):
    class Model:
        def __init__(self):
            self.rng, self.weights = np.random.default_rng(1), M.copy()

        def shuffle(self, x):
            self.rng.shuffle(x)

        def predict(self, x):
            return self.weights.dot(x.T) + self.weights.sum()

    x = np.arange(30.0).reshape(6, 5)
    agrees(lambda x: Model().shuffle(x), x, strict=False)
    agrees(lambda x: Model().predict(x), x)


@pytest.mark.parametrize("f", [lambda x: x / 0, lambda x: np.log(-x), lambda x: x.sum() / 0])
def test_errstate_raises(f):
    def inside(x):
        with np.errstate(all="raise"):
            try:
                return f(x)
            except FloatingPointError:
                return "caught"

    assert spelter.fuse(inside)(M) == "caught"
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        spelter.fuse(f)(M)
