"""The functions of `everyday_functions` as workloads. No engine gets a rewritten version.

Size is the number of elements in the largest array that NumPy holds, to the nearest row.
"""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import jax.numpy as jnp
import numba
import numpy as np

from peers import everyday_functions as functions
from peers import fused
from peers.array_engines import SIZES, Function, with_jax
from peers.core import Data, Workload

Generate = Callable[[np.random.Generator, int], Data]
FAST_MATH = {
    "afn",
    "arcp",
    "contract",
    "nsz",
    "reassoc",
}  # all but the promise of no NaN or infinity


def rebound(function: Function, wrap: Callable[[Function], Function], **names: object) -> Function:
    """`function` in a copy of its module, with `names` replaced and each function wrapped."""
    namespace: dict[str, Any] = vars(functions) | names
    for name, value in vars(functions).items():
        if isinstance(value, FunctionType):
            namespace[name] = wrap(
                FunctionType(value.__code__, namespace, name, value.__defaults__)
            )
    return namespace[function.__name__]


def define(function: Function, *peers: str, **options: Any) -> Callable[[Generate], Generate]:
    """Make a workload from its inputs. `peers` are those that can run `function` as it is."""

    def add(generate: Generate) -> Generate:
        def seeded(size: int) -> Data:
            return generate(np.random.default_rng(1), size)

        workload = Workload(function.__name__, "everyday", seeded, SIZES, **options)
        workload.direct("numpy")(function)
        fused.add_fuse(workload, function)
        if "jax" in peers:
            with_jax(workload)(rebound(function, lambda each: each, np=jnp))
        for name, parallel in (("numba", False), ("numba-parallel", True)):
            if name in peers:
                compile_lazily = numba.njit(
                    fastmath=FAST_MATH, error_model="numpy", parallel=parallel
                )
                workload.direct(name)(rebound(function, compile_lazily))
        return generate

    return add


def square(size: int) -> tuple[int, int]:
    return math.isqrt(size), math.isqrt(size)


def rows(size: int, width: int) -> int:
    return max(size // width, 2)


@define(functions.heat, "numba")  # with `parallel`, Numba reads cells that it has already updated
def _(rng: np.random.Generator, size: int) -> Data:
    return Data(u0=rng.uniform(0, 100, square(size)))


@define(functions.gray_scott, "jax")
def _(rng: np.random.Generator, size: int) -> Data:
    return Data(u=rng.uniform(0.5, 1, square(size)), v=rng.uniform(0, 0.25, square(size)))


@define(functions.nbody, "jax", "numba", atol=1e-9)
def _(rng: np.random.Generator, size: int) -> Data:
    bodies = math.isqrt(size // 3)
    return Data(pos=rng.normal(size=(bodies, 3)), mass=rng.uniform(0.5, 2, bodies))


@define(functions.nearest_neighbours, "jax")
def _(rng: np.random.Generator, size: int) -> Data:
    count = math.isqrt(size // 10)
    return Data(queries=rng.random((count, 10)), points=rng.random((count, 10)))


@define(functions.sharpen, "jax")
def _(rng: np.random.Generator, size: int) -> Data:
    return Data(image=rng.integers(0, 256, square(size), np.uint8))


@define(functions.threshold, "jax", "numba", "numba-parallel")
def _(rng: np.random.Generator, size: int) -> Data:
    return Data(rgb=rng.integers(0, 256, (*square(size // 3), 3), np.uint8))


@define(functions.layer_norm, "jax", rtol=1e-4, atol=1e-5)
def _(rng: np.random.Generator, size: int) -> Data:
    gamma, beta = rng.standard_normal((2, 768), np.float32)
    return Data(x=rng.standard_normal((rows(size, 768), 768), np.float32), gamma=gamma, beta=beta)


@define(functions.z_scores, atol=1e-10)
def _(rng: np.random.Generator, size: int) -> Data:
    return Data(table=np.asfortranarray(rng.normal(50, 10, (rows(size, 20), 20))))


@define(functions.asian_option)
def _(rng: np.random.Generator, size: int) -> Data:
    return Data(paths=rows(size, 250))


@define(functions.group_means, "numba", "numba-parallel", atol=1e-10)
def _(rng: np.random.Generator, size: int) -> Data:
    return Data(group=rng.integers(0, 200, size), values=rng.normal(10, 3, size))


@define(functions.bollinger)
def _(rng: np.random.Generator, size: int) -> Data:
    return Data(close=100 * np.exp(np.cumsum(rng.normal(0, 1e-3, rows(size, 20) + 19))))


@define(functions.conjugate_gradients, "numba", atol=1e-7)
def _(rng: np.random.Generator, size: int) -> Data:
    noise = rng.normal(size=square(size))
    a = (noise + noise.T) / math.sqrt(len(noise)) + 4 * np.eye(len(noise))
    return Data(a=a, b=rng.normal(size=len(a)))


@define(functions.mlp, "jax", rtol=1e-4, atol=1e-6)
def _(rng: np.random.Generator, size: int) -> Data:
    data = Data(x=rng.standard_normal((rows(size, 128), 32), np.float32))
    for layer, (inputs, outputs) in enumerate([(32, 128), (128, 64), (64, 10)], start=1):
        data[f"w{layer}"] = rng.standard_normal((inputs, outputs), np.float32) / math.sqrt(inputs)
        data[f"b{layer}"] = 0.1 * rng.standard_normal(outputs, np.float32)
    return data


@define(functions.clean_readings, "numba", "numba-parallel", atol=1e-10)
def _(rng: np.random.Generator, size: int) -> Data:
    raw, chance = 20 + rng.standard_t(3, size), rng.random(size)
    return Data(raw=np.where(chance < 0.02, np.nan, np.where(chance < 0.03, -999, raw)))


@define(functions.runge_kutta, "numba")
def _(rng: np.random.Generator, size: int) -> Data:
    # Here size is the square of the number of steps, since each is a round of a Python loop.
    return Data(y0=np.array([10.0, 5.0]), steps=math.isqrt(size))
