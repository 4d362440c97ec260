"""Array workloads. Size is the number of elements, or of rows for the two learning kernels.

Each reference is a function of an array namespace `xp`. Numba kernels write into arrays that
NumPy allocates, because NumPy asks for huge pages and Numba's own allocator does not.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numexpr as ne
import numpy as np
import pandas as pd
import polars as pl
import scipy.signal
from numba import prange
from sklearn.cluster._k_means_lloyd import lloyd_iter_chunked_dense

from peers import fused, native, rust
from peers.array_engines import SIZES, Array, Function, Kernel, inline, share, with_jax
from peers.core import WORKLOADS, Data, Run, Workload
from peers.engines import THREADS, add_duckdb, with_polars

col = pl.col
REFERENCES: dict[str, Function] = {}


def define(reference: Function, generate: Callable[[int], Data], **options: Any) -> Workload:
    """Make a workload that runs `reference` unchanged on every array namespace."""
    workload = Workload(reference.__name__, "arrays", generate, SIZES, **options)
    REFERENCES[workload.name] = reference
    workload.direct("numpy")(partial(reference, np))
    fused.add_fuse(workload, reference, np)
    with_jax(workload)(partial(reference, jnp))
    return workload


def uniform(**ranges: tuple[float, float]) -> Callable[[int], Data]:
    def generate(n: int) -> Data:
        rng = np.random.default_rng(1)
        return Data(**{name: rng.uniform(lo, hi, n) for name, (lo, hi) in ranges.items()})

    return generate


# Black-Scholes, with the polynomial normal CDF of Abramowitz and Stegun 26.2.17.

RATE, VOL = 0.02, 0.30
DRIFT = RATE + 0.5 * VOL * VOL
P, PDF = 0.2316419, 1 / math.sqrt(2 * math.pi)
B1, B2, B3, B4, B5 = 0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429


def normal_cdf(xp: Any, d: Array) -> Array:
    u = 1 / (1 + P * xp.abs(d))
    tail = PDF * xp.exp(-0.5 * d * d) * u * (B1 + u * (B2 + u * (B3 + u * (B4 + u * B5))))
    return xp.where(d > 0, 1 - tail, tail)


def black_scholes(xp: Any, s: Array, k: Array, t: Array) -> tuple[Array, Array]:
    spread = VOL * xp.sqrt(t)
    d1 = (xp.log(s / k) + DRIFT * t) / spread
    discounted = k * xp.exp(-RATE * t)
    call = s * normal_cdf(xp, d1) - discounted * normal_cdf(xp, d1 - spread)
    return call, call - s + discounted


def tail_text(d: str, u: str) -> str:
    return f"{PDF}*exp(-0.5*{d}*{d})*{u}*({B1}+{u}*({B2}+{u}*({B3}+{u}*({B4}+{u}*{B5}))))"


w = define(black_scholes, uniform(s=(5, 30), k=(1, 100), t=(0.25, 10)), traffic=(24, 16))
native.add_c(w, outputs=2)


@inline
def scalar_cdf(d: float) -> float:
    u = 1 / (1 + P * abs(d))
    tail = PDF * math.exp(-0.5 * d * d) * u * (B1 + u * (B2 + u * (B3 + u * (B4 + u * B5))))
    return 0.5 + math.copysign(0.5 - tail, d)


@Kernel
def black_scholes_kernel(s: Array, k: Array, t: Array, call: Array, put: Array) -> None:
    for i in prange(s.size):
        spread = VOL * math.sqrt(t[i])
        d1 = (math.log(s[i] / k[i]) + DRIFT * t[i]) / spread
        discounted = k[i] * math.exp(-RATE * t[i])
        price = s[i] * scalar_cdf(d1) - discounted * scalar_cdf(d1 - spread)
        call[i] = price
        put[i] = price - s[i] + discounted


@w.direct("numba")
def _(s: Array, k: Array, t: Array) -> tuple[Array, Array]:
    call, put = np.empty_like(s), np.empty_like(s)
    black_scholes_kernel(s, k, t, call, put)
    return call, put


@w.direct("numexpr")
def _(s: Array, k: Array, t: Array) -> tuple[Array, Array]:
    v = {"s": s, "k": k, "t": t}
    v["d1"] = ne.evaluate(f"(log(s/k) + {DRIFT}*t) / ({VOL}*sqrt(t))", v)
    v["d2"] = ne.evaluate(f"d1 - {VOL}*sqrt(t)", v)
    v["e"] = ne.evaluate(f"k*exp(-{RATE}*t)", v)
    for d in ("d1", "d2"):
        tail = tail_text(d, f"(1/(1+{P}*abs({d})))")
        ne.evaluate(f"0.5 + copysign(0.5 - {tail}, {d})", v, out=v[d])
    call = ne.evaluate("s*d1 - e*d2", v, out=v["d1"])
    return call, ne.evaluate("d1 - s + e", v, out=v["d2"])


@with_polars(w)
def _(data: pl.LazyFrame) -> pl.LazyFrame:
    def tail(d: pl.Expr, u: pl.Expr) -> pl.Expr:
        return PDF * (-0.5 * d * d).exp() * u * (B1 + u * (B2 + u * (B3 + u * (B4 + u * B5))))

    def cdf(d: pl.Expr, q: pl.Expr) -> pl.Expr:
        return pl.when(d > 0).then(1 - q).otherwise(q)

    s, k, t, d1, d2, e = (col(name) for name in ("s", "k", "t", "d1", "d2", "e"))
    return (
        data.with_columns(spread=VOL * t.sqrt(), e=k * (-RATE * t).exp())
        .with_columns(d1=((s / k).log() + DRIFT * t) / col("spread"))
        .with_columns(d2=d1 - col("spread"))
        .with_columns(u1=1 / (1 + P * d1.abs()), u2=1 / (1 + P * d2.abs()))
        .with_columns(q1=tail(d1, col("u1")), q2=tail(d2, col("u2")))
        .with_columns(call=s * cdf(d1, col("q1")) - e * cdf(d2, col("q2")))
        .select("call", put=col("call") - s + e)
    )


add_duckdb(
    w,
    f"""WITH a AS (SELECT *, {VOL}*sqrt(t) AS spread, k*exp(-{RATE}*t) AS e FROM data),
        b AS (SELECT *, (ln(s/k) + {DRIFT}*t) / spread AS d1 FROM a),
        c AS (SELECT *, d1 - spread AS d2 FROM b),
        d AS (SELECT *, 1/(1+{P}*abs(d1)) AS u1, 1/(1+{P}*abs(d2)) AS u2 FROM c),
        f AS (SELECT *, {tail_text("d1", "u1")} AS q1, {tail_text("d2", "u2")} AS q2 FROM d),
        g AS (SELECT s, e, s*if(d1 > 0, 1-q1, q1) - e*if(d2 > 0, 1-q2, q2) AS price FROM f)
        SELECT price, price - s + e AS put FROM g""",
)


# Haversine: kilometres from each point, in degrees, to a fixed one.

RAD, DIAMETER, LAT0, LON0 = math.pi / 180, 12742.0, 40.671, -73.985
COS0 = math.cos(LAT0 * RAD)


def haversine(xp: Any, lat: Array, lon: Array) -> Array:
    a = xp.sin((lat - LAT0) * (RAD / 2)) ** 2
    b = xp.sin((lon - LON0) * (RAD / 2)) ** 2
    return DIAMETER * xp.arcsin(xp.sqrt(a + COS0 * xp.cos(lat * RAD) * b))


@inline
def scalar_haversine(lat: float, lon: float) -> float:
    a = math.sin((lat - LAT0) * (RAD / 2)) ** 2
    b = math.sin((lon - LON0) * (RAD / 2)) ** 2
    return DIAMETER * math.asin(math.sqrt(a + COS0 * math.cos(lat * RAD) * b))


def polars_haversine(lat: pl.Expr, lon: pl.Expr) -> pl.Expr:
    a = ((lat - LAT0) * (RAD / 2)).sin() ** 2
    b = ((lon - LON0) * (RAD / 2)).sin() ** 2
    return DIAMETER * (a + COS0 * (lat * RAD).cos() * b).sqrt().arcsin()


SIN_A, SIN_B = f"sin((lat - {LAT0})*{RAD / 2})", f"sin((lon - ({LON0}))*{RAD / 2})"
CHORD = f"sqrt({SIN_A}*{SIN_A} + {COS0}*cos(lat*{RAD})*{SIN_B}*{SIN_B})"
HAVERSINE_SQL = f"{DIAMETER}*asin({CHORD})"

w = define(haversine, uniform(lat=(-90, 90), lon=(-180, 180)), traffic=(16, 8))
native.add_c(w, outputs=1)
w.direct("numexpr")(lambda **v: ne.evaluate(f"{DIAMETER}*arcsin({CHORD})", v))
with_polars(w)(lambda data: data.select(polars_haversine(col("lat"), col("lon"))))
add_duckdb(w, f"SELECT {HAVERSINE_SQL} FROM data")


@Kernel
def haversine_kernel(lat: Array, lon: Array, out: Array) -> None:
    for i in prange(lat.size):
        out[i] = scalar_haversine(lat[i], lon[i])


@w.direct("numba")
def _(lat: Array, lon: Array) -> Array:
    haversine_kernel(lat, lon, out := np.empty_like(lat))
    return out


# A memory-bound element-wise expression.


def polynomial(xp: Any, a: Array, b: Array, c: Array, d: Array) -> Array:
    return 2 * a + 3 * b * c - d


w = define(polynomial, uniform(a=(0, 1), b=(0, 1), c=(0, 1), d=(0, 1)), traffic=(32, 8))
w.direct("numexpr")(lambda **v: ne.evaluate("2*a + 3*b*c - d", v))
with_polars(w)(lambda data: data.select(polynomial(pl, *map(col, "abcd"))))
add_duckdb(w, "SELECT 2*a + 3*b*c - d FROM data")


@Kernel
def polynomial_kernel(a: Array, b: Array, c: Array, d: Array, out: Array) -> None:
    for i in prange(a.size):
        out[i] = 2 * a[i] + 3 * b[i] * c[i] - d[i]


@w.direct("numba")
def _(a: Array, b: Array, c: Array, d: Array) -> Array:
    polynomial_kernel(a, b, c, d, out := np.empty_like(a))
    return out


# Filters that keep an unpredictable half.


def filter_sum(xp: Any, x: Array) -> Array:
    return xp.sum(x[x > 0.5] ** 2)


w = define(filter_sum, uniform(x=(0, 1)), traffic=(8, 0))
with_jax(w)(lambda x: jnp.sum(jnp.where(x > 0.5, x * x, 0)))  # jit rejects x[mask]
w.direct("numexpr")(lambda **v: ne.evaluate("where(x > 0.5, x*x, 0)", v).sum())
with_polars(w)(lambda data: data.filter(col("x") > 0.5).select((col("x") ** 2).sum()))
add_duckdb(w, "SELECT sum(x*x) FROM data WHERE x > 0.5")


@Kernel
def filter_sum_kernel(x: Array) -> float:
    total = 0.0
    for i in prange(x.size):
        total += x[i] * x[i] if x[i] > 0.5 else 0.0
    return total


w.direct("numba")(lambda x: filter_sum_kernel(x))


def filter_compact(xp: Any, x: Array) -> Array:
    return x[x > 0.5]


w = define(filter_compact, uniform(x=(0, 1)), traffic=(8, 4))
w.direct("numpy-tuned")(lambda x: x.compress(x > 0.5))
with_polars(w)(lambda data: data.filter(col("x") > 0.5))
add_duckdb(w, "SELECT x FROM data WHERE x > 0.5")


@w.engine("jax")
def _(data: Data) -> Run:
    x = jnp.asarray(data["x"])  # eager: jit cannot return a data-dependent shape
    return lambda: filter_compact(jnp, x).block_until_ready()


@Kernel
def compact_kernel(x: Array, out: Array) -> int:
    offsets = np.empty(THREADS + 1, np.int64)
    offsets[0] = 0
    for part in prange(THREADS):
        lo, hi = share(x.size, part)
        source, kept = x[lo:hi], 0
        for i in range(source.size):
            kept += source[i] > 0.5
        offsets[part + 1] = kept
    for part in range(THREADS):
        offsets[part + 1] += offsets[part]
    for part in prange(THREADS):
        read = np.uint64(share(x.size, part)[0])
        write, end = np.uint64(offsets[part]), np.uint64(offsets[part + 1])
        while write < end:  # branch-free: always store, advance only past kept values
            value = x[read]
            out[write] = value
            write += np.uint64(value > 0.5)
            read += np.uint64(1)
    return offsets[THREADS]


@w.direct("numba")
def _(x: Array) -> Array:
    out = np.empty_like(x)
    return out[: compact_kernel(x, out)]


# Several reductions over one input, and an element-wise pass that depends on them.


def standardize(xp: Any, x: Array) -> tuple[Array, ...]:
    mean, var = xp.mean(x), xp.var(x)
    return (x - mean) / xp.sqrt(var), mean, var, xp.min(x), xp.max(x)


w = define(standardize, uniform(x=(0, 1)), traffic=(16, 8), atol=1e-10)


@Kernel
def standardize_kernel(x: Array, out: Array) -> tuple[float, float, float, float]:
    shift, total, squares, low, high = x[0], 0.0, 0.0, x[0], x[0]
    for i in prange(x.size):
        total += x[i] - shift
        squares += (x[i] - shift) ** 2
        low, high = min(low, x[i]), max(high, x[i])
    mean, var = shift + total / x.size, squares / x.size - (total / x.size) ** 2
    scale = 1 / math.sqrt(var)
    for i in prange(x.size):
        out[i] = (x[i] - mean) * scale
    return mean, var, low, high


@w.direct("numba")
def _(x: Array) -> tuple[Array, ...]:
    out = np.empty_like(x)
    return out, *standardize_kernel(x, out)


@w.engine("polars")
def _(data: Data) -> Run:
    frame, x = pl.DataFrame(dict(data)).lazy(), col("x")

    def run() -> tuple[pl.DataFrame, pl.DataFrame]:
        stats = frame.select(mean=x.mean(), var=x.var(ddof=0), min=x.min(), max=x.max()).collect()
        mean, var = stats.row(0)[:2]
        return frame.select((x - mean) * var**-0.5).collect(engine="in-memory"), stats

    return run


# Softmax over rows of 250 single-precision values.


def softmax(xp: Any, x: Array) -> Array:
    e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


def logits(n: int) -> Data:
    return Data(x=np.random.default_rng(1).standard_normal((max(n // 250, 1), 250), np.float32))


w = define(softmax, logits, traffic=(4, 4), rtol=1e-5)


@inline
def exp_negative(x: np.float32) -> np.float32:
    """exp(x) for x <= 0 in a form that vectorises; `math.exp` is a scalar call."""
    f = np.float32
    y = (x if x > f(-87) else f(-87)) * f(1.4426950408889634)
    k = np.floor(y + f(0.5))
    r = (y - k) * f(0.6931471805599453)
    p = f(1 / 6) + r * (f(1 / 24) + r * (f(1 / 120) + r * f(1 / 720)))
    p = f(1) + r * (f(1) + r * (f(0.5) + r * p))
    return p * np.int32((np.int32(k) + 127) << 23).view(np.float32)


@Kernel
def softmax_kernel(x: Array, out: Array) -> None:
    for i in prange(x.shape[0]):
        top, total = x[i, 0], np.float32(0)
        for j in range(x.shape[1]):
            top = x[i, j] if x[i, j] > top else top
        for j in range(x.shape[1]):
            out[i, j] = e = exp_negative(x[i, j] - top)
            total += e
        scale = np.float32(1) / total
        for j in range(x.shape[1]):
            out[i, j] *= scale


@w.direct("numba")
def _(x: Array) -> Array:
    softmax_kernel(x, out := np.empty_like(x))
    return out


# The gradient of logistic regression on n x 16 features.

FEATURES = 16


def logistic_gradient(xp: Any, x: Array, y: Array, weights: Array) -> Array:
    return (1 / (1 + xp.exp(-(x @ weights))) - y) @ x / x.shape[0]


def labelled(n: int) -> Data:
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (n, FEATURES))
    return Data(x=x, y=rng.integers(0, 2, n).astype(float), weights=rng.normal(size=FEATURES))


w = define(logistic_gradient, labelled, traffic=(8 * FEATURES + 8, 0))


@Kernel
def logistic_kernel(x: Array, y: Array, weights: Array, partials: Array) -> None:
    for part in prange(THREADS):
        lo, hi = share(y.size, part)
        total, error = np.zeros(FEATURES), np.empty(64)
        for start in range(lo, hi, 64):  # blocks keep the scalar exp out of the vector loops
            rows, labels = x[start : min(start + 64, hi)], y[start:]
            for i in range(len(rows)):
                z = 0.0
                for j in range(FEATURES):
                    z += rows[i, j] * weights[j]
                error[i] = z
            for i in range(len(rows)):
                error[i] = 1 / (1 + math.exp(-error[i])) - labels[i]
            for i in range(len(rows)):
                e = error[i]
                for j in range(FEATURES):
                    total[j] += e * rows[i, j]
        for j in range(FEATURES):
            partials[part, j] = total[j] / y.size


@w.direct("numba")
def _(x: Array, y: Array, weights: Array) -> Array:
    logistic_kernel(x, y, weights, partials := np.empty((THREADS, FEATURES)))
    return partials.sum(axis=0)


# One Lloyd step on n x 8 points with 16 centres.

DIMS, CENTRES = 8, 16


def kmeans_step(xp: Any, x: Array, centres: Array) -> Array:
    nearest = xp.argmin(xp.sum(centres**2, axis=1) - 2 * (x @ centres.T), axis=1)
    member = (nearest[:, None] == xp.arange(centres.shape[0])).astype(x.dtype)
    return member.T @ x / xp.sum(member, axis=0)[:, None]


def points(n: int) -> Data:
    x = np.random.default_rng(1).random((n, DIMS))
    return Data(x=x, centres=x[:CENTRES].copy())


w = define(kmeans_step, points, traffic=(8 * DIMS, 0))


@with_jax(w)
def _(x: Array, centres: Array) -> Array:
    nearest = jnp.argmin(jnp.sum(centres**2, axis=1) - 2 * (x @ centres.T), axis=1)
    return jax.ops.segment_sum(x, nearest, CENTRES) / jnp.bincount(nearest, length=CENTRES)[:, None]


@Kernel
def kmeans_kernel(x: Array, centres: Array, half_norms: Array, sums: Array) -> None:
    for part in prange(THREADS):
        lo, hi = share(x.shape[0], part)
        block, best, nearest = np.zeros((DIMS, 256)), np.empty(256), np.zeros(256, np.int64)
        total = np.zeros((CENTRES, DIMS + 1))
        for start in range(lo, hi, 256):  # transposed blocks let the search run across points
            rows = x[start : min(start + 256, hi)]
            for i in range(len(rows)):
                best[i] = 1e300
                for j in range(DIMS):
                    block[j, i] = rows[i, j]
            for c in range(CENTRES):
                for i in range(len(rows)):
                    distance = half_norms[c]
                    for j in range(DIMS):
                        distance -= block[j, i] * centres[c, j]
                    closer = distance < best[i]
                    nearest[i] = c if closer else nearest[i]
                    best[i] = distance if closer else best[i]
            for i in range(len(rows)):
                label = np.uint64(nearest[i])
                total[label, DIMS] += 1
                for j in range(DIMS):
                    total[label, j] += rows[i, j]
        sums[part] = total


@w.direct("numba")
def _(x: Array, centres: Array) -> Array:
    sums = np.empty((THREADS, CENTRES, DIMS + 1))
    kmeans_kernel(x, centres, 0.5 * (centres**2).sum(axis=1), sums)
    total = sums.sum(axis=0)
    return total[:, :DIMS] / total[:, DIMS:]


@w.direct("sklearn")
def _(x: Array, centres: Array) -> Array:
    # The private kernel behind KMeans.fit, which has no way to take exactly one step.
    new, labels = np.empty_like(centres), np.empty(len(x), np.int32)
    counts, shift = np.empty(CENTRES), np.empty(CENTRES)
    lloyd_iter_chunked_dense(x, np.ones(len(x)), centres, new, counts, labels, shift, THREADS)
    return new


# A histogram of values in [0, 1).

BINS = 1024


def histogram(xp: Any, x: Array) -> Array:
    return xp.histogram(x, bins=BINS, range=(0.0, 1.0))[0]


w = define(histogram, uniform(x=(0, 1)), traffic=(8, 0))
w.direct("numpy-tuned")(lambda x: np.bincount((x * BINS).astype(np.intp), minlength=BINS))
with_jax(w)(lambda x: jnp.bincount((x * BINS).astype(jnp.int32), length=BINS))
add_duckdb(
    w,
    f"""SELECT coalesce(n, 0) FROM range({BINS}) AS bins(bin) LEFT JOIN
        (SELECT floor(x*{BINS})::INT AS bin, count(*) AS n FROM data GROUP BY 1) USING (bin)
        ORDER BY bin""",
)


@with_polars(w)
def _(data: pl.LazyFrame) -> pl.LazyFrame:
    counts = data.group_by(bin=(col("x") * BINS).cast(pl.Int32)).len()
    bins = pl.LazyFrame({"bin": np.arange(BINS, dtype=np.int32)})
    return bins.join(counts, "bin", "left", maintain_order="left").select(col("len").fill_null(0))


@Kernel
def histogram_kernel(x: Array, counts: Array) -> None:
    for part in prange(THREADS):
        lo, hi = share(x.size, part)
        values, mine = x[lo:hi], counts[part]
        for i in range(values.size):
            slot = np.uint64(np.int64(values[i] * BINS))
            if slot < BINS:
                mine[slot] += 1


@w.direct("numba")
def _(x: Array) -> Array:
    histogram_kernel(x, counts := np.zeros((THREADS, BINS), np.int64))
    return counts.sum(axis=0)


# Mandelbrot escape times on a square grid: a loop whose length depends on the data.

STEPS = 64


def mandelbrot(xp: Any, re: Array, im: Array) -> Array:
    x, y, count = re, im, xp.zeros(re.shape, dtype=xp.int32)
    for _ in range(STEPS):
        xx, yy = x * x, y * y
        alive = xx + yy <= 4
        count = count + alive
        x, y = xp.where(alive, xx - yy + re, x), xp.where(alive, 2 * x * y + im, y)
    return count


def plane(n: int) -> Data:
    side = math.isqrt(n - 1) + 1
    re, im = np.meshgrid(np.linspace(-2, 0.6, side), np.linspace(-1.2, 1.2, side))
    return Data(re=re.ravel()[:n], im=im.ravel()[:n])


def escape_time(re: float, im: float) -> np.int32:
    x, y, count = re, im, 0
    while count < STEPS and x * x + y * y <= 4:
        x, y = x * x - y * y + re, 2 * x * y + im
        count += 1
    return np.int32(count)


w = define(mandelbrot, plane)
fused.add_kernel(w, escape_time)


@with_jax(w)
def _(re: Array, im: Array) -> Array:
    def step(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, y, count = state  # escaped points overflow to inf or NaN and stay uncounted
        return x * x - y * y + re, 2 * x * y + im, count + (x * x + y * y <= 4)

    start = (re, im, jnp.zeros(re.shape, jnp.int32))
    return jax.lax.fori_loop(0, STEPS, step, start, unroll=True)[2]


@Kernel
def mandelbrot_kernel(re: Array, im: Array, out: Array) -> None:
    for part in prange(THREADS):
        x, y, count = np.empty(128), np.empty(128), np.empty(128)
        for start in range(np.int64(part) * 128, re.size, THREADS * 128):  # blocks in lock step
            a, b, result = re[start : start + 128], im[start:], out[start:]
            for i in range(a.size):
                x[i], y[i], count[i] = a[i], b[i], 0
            for _ in range(STEPS // 4):
                remaining = 0
                for i in range(a.size):
                    p, q, n, alive = x[i], y[i], count[i], True
                    for _ in range(4):
                        alive = p * p + q * q <= 4
                        n += 1.0 if alive else 0.0
                        p, q = (p * p - q * q + a[i], 2 * p * q + b[i]) if alive else (p, q)
                    x[i], y[i], count[i] = p, q, n
                    remaining += alive
                if remaining == 0:
                    break
            for i in range(a.size):
                result[i] = count[i]


@w.direct("numba")
def _(re: Array, im: Array) -> Array:
    mandelbrot_kernel(re, im, out := np.empty(re.size, np.int32))
    return out


# Sequential state over a price series.

ALPHA = 0.1


def prices(n: int) -> Data:
    return Data(x=100 * np.exp(np.cumsum(np.random.default_rng(1).normal(0, 1e-4, n))))


def ewma(xp: Any, x: Array) -> Array:
    level, out = float(x[0]), []
    for value in x.tolist():  # array namespaces have no way to state a recurrence
        level = (1 - ALPHA) * level + ALPHA * value
        out.append(level)
    return xp.asarray(out)


def ewma_step(level: float, value: float) -> tuple[float, float]:
    level = (1 - ALPHA) * level + ALPHA * value
    return level, level


w = define(ewma, prices, traffic=(8, 8))
fused.add_fuse(w, lambda x: fused.package().scan(ewma_step, x[0], x))
w.direct("scipy")(
    lambda x: scipy.signal.lfilter([ALPHA], [1, ALPHA - 1], x, zi=[(1 - ALPHA) * x[0]])[0]
)
w.direct("pandas")(lambda x: pd.Series(x, copy=False).ewm(alpha=ALPHA, adjust=False).mean())
with_polars(w)(lambda data: data.select(col("x").ewm_mean(alpha=ALPHA, adjust=False)))


@with_jax(w)
def _(x: Array) -> Array:
    return jax.lax.scan(lambda level, v: ((1 - ALPHA) * level + ALPHA * v,) * 2, x[0], x)[1]


@numba.njit(fastmath=True)
def ewma_kernel(x: Array, out: Array) -> None:
    level = x[0]
    for i in range(x.size):
        out[i] = level = (1 - ALPHA) * level + ALPHA * x[i]


@w.direct("numba")
def _(x: Array) -> Array:
    ewma_kernel(x, out := np.empty_like(x))
    return out


def stock_runs(xp: Any, x: Array) -> tuple[Array, Array]:
    """The longest run of rising prices, and the deepest fall from an earlier peak."""
    day = xp.arange(1, x.shape[0])
    last_fall = xp.maximum.accumulate(xp.where(x[1:] > x[:-1], 0, day))
    return xp.max(day - last_fall), xp.max(xp.maximum.accumulate(x) - x)


w = define(stock_runs, prices, traffic=(8, 0))


@with_jax(w)
def _(x: Array) -> tuple[Array, Array]:
    def step(state: tuple[Array, ...], price: Array) -> tuple[tuple[Array, ...], None]:
        previous, run, longest, peak, fall = state
        run, peak = jnp.where(price > previous, run + 1, 0), jnp.maximum(peak, price)
        return (price, run, jnp.maximum(longest, run), peak, jnp.maximum(fall, peak - price)), None

    state = jax.lax.scan(step, (x[0], 0, 0, x[0], 0.0), x)[0]
    return state[2], state[4]


@with_polars(w)
def _(data: pl.LazyFrame) -> pl.LazyFrame:
    x, day = col("x"), col("index")
    last_fall = pl.when(x > x.shift()).then(0).otherwise(day).cum_max()
    return data.with_row_index().select(run=(day - last_fall).max(), fall=(x.cum_max() - x).max())


@w.direct("numba")
@numba.njit(fastmath=True)
def _(x: Array) -> tuple[int, float]:
    previous, run, longest, peak, fall = x[0], 0, 0, x[0], 0.0
    for i in range(x.size):
        run = (run + 1) & -int(x[i] > previous)
        previous, longest, peak = x[i], max(longest, run), max(peak, x[i])
        fall = max(fall, peak - x[i])
    return longest, fall


for _name in (
    "black_scholes",
    "haversine",
    "mandelbrot",
    "polynomial",
    "filter_sum",
    "filter_compact",
    "histogram",
):
    rust.add_spelter(WORKLOADS[_name])
