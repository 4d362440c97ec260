"""NumPy code on a GPU, in strict mode. Without one, PoCL stands in."""

import multiprocessing
import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import test_random_programs as random_programs
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import examples
from servers import left_out

import spelter

RNG = np.random.default_rng(7)
X, Y = RNG.uniform(1, 2, 50_003), RNG.uniform(1, 2, 50_003)
KEYS = RNG.integers(0, 40, X.size)
TALL, WIDE = RNG.uniform(1, 2, (700, 90)), RNG.uniform(1, 2, (20, 40_000))
CUBE = RNG.uniform(1, 2, (30, 40, 50))


@pytest.fixture(autouse=True, scope="module")
def _gpu():
    try:
        spelter.asarray(X, device="gpu")
    except ValueError:
        left_out("An OpenCL device")


def softmax(a):
    e = np.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def smooth(a):
    for _ in range(3):
        a[1:-1, 1:-1] = (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]) / 4


def scatter(x, keys):
    out = np.zeros(40)
    out[keys] = x
    return out


def every_other(a):
    a[::2] *= 2
    return a.sum()


def settle(x):
    while np.abs(x - 1).max() > 1e-3:
        x = np.sqrt(x)
    return x


CASES = {
    "maths": (lambda x, y: np.exp(x) * np.sin(y) + np.log(x) ** y, X, Y),
    "dtypes": (lambda x, k: (x.astype(np.float32) / 3, k.astype(np.int8) * 7, k % 3 == 0), X, KEYS),
    "standardize": (lambda x: (x - x.min() / 2) / x.std() + x[17], X),
    "selection": (lambda x, y: (x[y > 1.5], x[x > y].sum(), np.argmax(x)), X, Y),
    "totals": (lambda x, k: (np.cumsum(x), np.maximum.accumulate(k)), X, KEYS),
    "take": (lambda x, k: x[k * 1000][::-1], X, KEYS),
    "bincount": (lambda x, k: np.bincount(k, x, minlength=40), X, KEYS),
    "scatter": (scatter, X, KEYS),
    "rows": (softmax, TALL),
    "columns": (lambda a, b: (a.sum(axis=0), b.mean(axis=0), b.max(axis=1)), TALL, WIDE),
    "cube": (lambda c: (c.sum(axis=1), np.cumsum(c, axis=0), c.T + 1), CUBE),
    "products": (lambda a: (a.T @ a, a @ a[0]), TALL),
    "joins": (lambda x, y: np.concatenate([np.roll(x, 5), np.pad(y, 2), np.ones(99)]), X, Y),
    "stencil": (lambda a: np.subtract(a[2:, 1:], a[:-2, :-1] * 0.25), TALL),
    "in place": (smooth, TALL),
    "branches": (settle, X),
}


@pytest.mark.parametrize("name", CASES)
def test_numpy_code_runs_there(agrees, name):
    agrees(*CASES[name], device="gpu")


@pytest.mark.parametrize("name", ["maths", "selection", "totals", "bincount", "rows", "stencil"])
def test_more_than_the_device_holds_is_streamed(agrees, name):
    function, *arguments = CASES[name]
    with spelter.settings(device_memory="300kB"):
        agrees(function, *arguments, device="gpu")
        told = spelter.fuse(function, device="gpu").explain(*(a.copy() for a in arguments))
    assert " times" in told


@examples(40)
@given(data=st.data())
def test_random_programs_agree_with_numpy(data):
    moves, dtypes = data.draw(st.sampled_from(list(random_programs.FAMILIES.values())))
    source, texts = data.draw(random_programs.programs(moves, dtypes))
    assume(not re.search("sort|unique|median|quantile|percentile|partition|isin", source))
    with spelter.settings(device="gpu"):
        random_programs.check(source, texts[0])


def test_the_manual():
    manual, namespace = (Path(__file__).parents[2] / "docs" / "gpu.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.S):
        exec(example, namespace)
    np.testing.assert_allclose(namespace["back"], namespace["z"], atol=1e-12)
    assert namespace["total"] == pytest.approx(1e6)


def test_arithmetic_has_numpys_bits():
    def formula(x, y):
        return np.sqrt(x * x + x) / x - x * x, y / x + y * x

    for dtype in (np.float64, np.float32):
        x, y = X.astype(dtype), (Y * np.finfo(dtype).tiny).astype(dtype) / 4
        result = spelter.fuse(formula, device="gpu", strict=True)(x, y)
        assert np.stack(result).tobytes() == np.stack(formula(x, y)).tobytes()


def test_the_gaps_of_a_strided_argument_are_left_alone(agrees):
    agrees(every_other, make=lambda: [X.copy()[::-3]], device="gpu")
    shared = np.zeros((2_000, 4))
    add = spelter.fuse(lambda a: np.add(a, 1, out=a), device="gpu", strict=True)
    with ThreadPoolExecutor(2) as pool:
        views = [np.asarray(memoryview(shared))[:, at] for at in range(2)]
        list(pool.map(lambda view: [add(view) for _ in range(30)], views))
    assert (shared == [30, 30, 0, 0]).all()


def test_only_what_was_written_is_copied_back():
    def one_row(a):
        a[1, 1:] = a[1:90, 0] * 2

    told = spelter.fuse(one_row, device="gpu", strict=True).explain(TALL.copy())
    assert re.findall(r"(\d+) bytes from the GPU", told) == [str(89 * 8)]


def test_a_team_reads_before_it_overwrites(agrees):
    def update(a, table, m):
        a[:] = table[a] + m.sum(axis=1)

    agrees(update, np.arange(40), np.arange(100), np.ones((40, 600), int), device="gpu")


def test_a_few_indices_of_a_resident_array_are_fetched():
    x, indices = spelter.asarray(X, device="gpu"), spelter.asarray(KEYS - 40, device="gpu")
    np.testing.assert_array_equal(x[indices[:50]], X[KEYS[:50] - 40])


def test_faults_are_numpys(fails_alike):
    fails_alike(lambda x, k: x[k * 10_000], X, KEYS, device="gpu")


def test_kernels_scans_and_monoids_run_there():
    @spelter.kernel
    def steps(n):
        count = 0
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        return count

    def work(k):
        return steps(k), spelter.reduce(lambda a, b: a ^ b, 0, k)

    for ours, theirs in zip(
        spelter.fuse(work, device="gpu", strict=True)(KEYS), work(KEYS), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_arrays_stay_between_evaluations():
    step = spelter.fuse(lambda x: (x[x > 1.1] * 1.01, x.sum()), strict=True)
    x, expected = spelter.asarray(X, device="gpu"), X
    for _ in range(3):
        told = step.explain(x)
        assert "on the GPU" in told and "bytes to the GPU" not in told
        (x, total), (expected, its_total) = step(x), step.__wrapped__(expected)
        assert x.device == (x + 1).device == "gpu" and total == pytest.approx(its_total)
    assert x[5] == expected[5]
    np.testing.assert_array_equal(x.to_device("cpu"), expected)
    assert x.to_device("cpu").device == "cpu"
    x[3] = 0.5
    expected[3] = 0.5
    assert float((x * 2).min()) == 1.0
    np.asarray(x)[4] = 0.25
    assert float((x * 2).min()) == 0.5


def test_an_argument_is_sent_once_in_a_call_and_again_in_the_next():
    fused, x = spelter.fuse(settle, device="gpu", strict=True), X.copy()
    assert fused.explain(x).count(f"copied {x.nbytes} bytes to the GPU") == 1
    x[:] = 1
    assert (fused(x) == 1).all()


def test_other_work_runs_on_the_cpu_unless_strict(agrees):
    def median_gap(x):
        return np.diff(np.sort(x * 2))

    agrees(median_gap, X, device="gpu", strict=False)
    told = spelter.fuse(median_gap, device="gpu").explain(X)
    assert "ran on the CPU, as it sorts" in told and "bytes from the GPU" in told
    assert "bytes from the GPU" in told.svg()
    with pytest.raises(spelter.StrictError, match="instead of the GPU: it sorts"):
        spelter.fuse(median_gap, device="gpu", strict=True)(X)


def test_tables_stay_on_the_cpu():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"key": KEYS, "x": X})

    def totals(frame):
        return frame.groupby("key")["x"].sum()

    pd.testing.assert_series_equal(spelter.fuse(totals, device="gpu")(frame), totals(frame))
    with pytest.raises(spelter.StrictError, match="not sent to a GPU"):
        spelter.fuse(totals, device="gpu", strict=True)(frame)


def test_a_wrong_or_missing_device_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="`tpu` is not one of the devices"):
        spelter.fuse(softmax, device="tpu")
    code = "import numpy, spelter; spelter.fuse(numpy.sum, device='gpu')(numpy.ones(3))"
    hidden = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", code], env=hidden, capture_output=True, text=True)
    assert "ValueError: there is no GPU to run on: for CUDA" in done.stderr


def in_child(fused):
    with pytest.raises(ValueError, match="forked"):
        pickle.loads(fused)(TALL)
    np.testing.assert_allclose(spelter.fuse(softmax)(TALL), softmax(TALL))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_the_cpu_and_a_clear_error():
    fused = pickle.dumps(spelter.fuse(softmax, device="gpu"))
    child = multiprocessing.get_context("fork").Process(target=in_child, args=(fused,))
    child.start()
    child.join(60)
    assert child.exitcode == 0
