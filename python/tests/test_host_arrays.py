"""Lazy arrays outside `fuse`, and inputs that broke other engines."""

import gc

import numpy as np
import pytest

import spelter


def strictly(function, *arguments):
    return spelter.fuse(function, strict=True)(*arguments)


def test_evaluate_gives_plain_results():
    x = spelter.asarray([1.0, 2.0, 4.0])
    scaled, total = spelter.evaluate(x / x.max(), x.sum())
    assert (type(scaled), type(total)) == (np.ndarray, np.float64)
    assert (scaled.tolist(), total) == ([0.25, 0.5, 1], 7)
    assert spelter.evaluate(x + 1).tolist() == np.asarray(x + 1).tolist() == [2, 3, 5]
    assert type(np.exp(x)) is type(np.sum(x)) is spelter.Array


def test_a_snapshot_ignores_later_writes():
    a = np.tile([1, 2, 3], 10)
    later = spelter.asarray(a) + 1
    a[0] = 50
    assert later.tolist() == [2, 3, 4] * 10


def test_a_borrowed_array_is_locked_while_it_is_needed():
    a = np.tile([1, 2, 3], 10)
    later = spelter.asarray(a, copy=False) + 1
    with pytest.raises(ValueError, match="read-only"):
        a[0] = 50
    assert later.tolist() == [2, 3, 4] * 10
    del later
    gc.collect()
    a[0] = 50


@pytest.mark.parametrize(
    "export", [np.asarray, np.from_dlpack, lambda x: np.asarray(memoryview(x))]
)
def test_exports_share_memory_with_the_array_alone(export):
    x = spelter.asarray(np.arange(20).reshape(2, 10)) + 1
    earlier = x * 2
    real = export(x.T)
    assert real.tolist() == [[n, n + 10] for n in range(1, 11)]
    assert np.shares_memory(real, export(x))
    x[0, 0] = 9
    assert (real[0, 0], int(earlier[0, 0])) == (9, 2)
    del x
    assert real.sum() == 218


def test_array_copies_on_request():
    x = spelter.asarray([1, 2])
    np.array(x)[0] = 5
    assert x.tolist() == [1, 2]
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, float, copy=False)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: spelter.asarray([1j]), TypeError, "complex128"),
        (lambda: spelter.asarray([1], copy=False), ValueError, "copy"),
        (lambda: spelter.asarray(np.ones(2, ">f8"), copy=False), ValueError, "copy"),
        (lambda: spelter.asarray(np.ma.masked_all(2)), TypeError, "mask"),
        (lambda: spelter.settings(threads=0).__enter__(), ValueError, "number of threads"),
        (lambda: spelter.settings(isa="mmx").__enter__(), ValueError, "instruction set"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_memory_limit_holds_within_its_block():
    x = np.ones(1_000_000)
    with spelter.settings(memory_limit="1MB"), pytest.raises(MemoryError):
        strictly(lambda x: x + 1, x)
    assert strictly(lambda x: x + 1, x)[0] == 2


def test_the_cache_tells_literals_apart():
    x = np.full(20, 3)
    assert [strictly(lambda x, k: x * k, x, k).dtype.kind for k in (1, 1.0)] == ["i", "f"]
    assert [strictly(lambda x, k: 1 / (x * k), x, k)[0] for k in (0.0, -0.0)] == [np.inf, -np.inf]


def test_deep_graphs():
    total = x = spelter.asarray([2] * 20)
    for _ in range(10_000):
        total = total + x
    assert "20002" in repr(total)
    view = x
    for _ in range(10_000):
        view = view[::-1].reshape(1, 20).T
    assert view.tolist() == [[2]] * 20


def test_empty_input(agrees):
    agrees(lambda x: x.__setitem__(..., 2), np.zeros((0, 17)))
    agrees(lambda x: (x * x, x.sum(), (x > 0).sum(), x[x > 0]), np.empty(0))


# Odd values in every lane, in the tail, and across the edges of the threads' pieces.
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("repeats", [1, 37, 100_003])
class TestPitfalls:
    @pytest.fixture(autouse=True)
    def with_threads(self, threads):
        with spelter.settings(threads=threads):
            yield

    def test_the_output_is_also_an_input(self, agrees, repeats):
        def f(a, b):
            a[:] = a + 10
            b[1:] += b[:-1]

        agrees(f, np.tile([3, 4], repeats), np.tile([1, 2, 3], repeats))

    def test_integer_modulo_zero(self, repeats):
        assert not strictly(lambda x: x % 0, np.tile([4, -4, 0], repeats)).any()

    def test_variance_does_not_cancel(self, repeats):
        x = np.tile([1e9 + 1, 1e9 + 2, 1e9 + 3], repeats)
        expected = 2 * repeats / (3 * repeats - 1)
        assert strictly(lambda x: x.var(ddof=1), x) == pytest.approx(expected, rel=1e-12)

    def test_a_narrow_sum_does_not_wrap(self, repeats):
        x = np.full(2 * repeats, 3e9, np.uint32)
        assert strictly(lambda x: x.sum(), x) == 6_000_000_000 * repeats

    def test_strides(self, repeats):
        column = np.tile([[1, 2], [3, 4], [5, 6]], (repeats, 1))[:, 1]
        assert strictly(lambda x: x + 1, column).tolist() == [3, 5, 7] * repeats
        backwards = np.tile([1, 2, 3], repeats)[::-1]
        assert strictly(lambda x: x + 1, backwards).tolist() == [4, 3, 2] * repeats

    def test_odd_layouts(self, repeats):
        x = np.tile([1.5, 2.5], repeats)
        misaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1)
        field = np.zeros(x.size, "f8,i1")["f0"]
        field[:] = x
        for odd in (x.astype(">f8"), misaligned, field):
            assert strictly(lambda x: np.sum(x), odd) == 4 * repeats
            assert float(spelter.asarray(odd).sum()) == 4 * repeats

    def test_any_byte_but_zero_is_true(self, repeats):
        mask = np.tile(np.array([0, 1, 2, 255], np.uint8), repeats).view(bool)
        count, negated, both = strictly(lambda m: (m.sum(), ~m, m & m[::-1]), mask)
        assert (count, negated.sum(), both.sum()) == (3 * repeats, repeats, 2 * repeats)
