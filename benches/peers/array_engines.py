"""Adapters for JAX and Numba, which the two families of array workloads share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np

from peers.core import Data, Run, Workload
from peers.engines import THREADS

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)

Array = Any
Function = Callable[..., Any]
SIZES = (1_000, 100_000, 10_000_000)
SERIAL_BELOW = 10_000
inline = numba.njit(fastmath=True, error_model="numpy", inline="always")


class Kernel:
    """A Numba kernel, threaded only if its first argument is large enough to repay that."""

    def __init__(self, function: Function) -> None:
        self.serial = numba.njit(fastmath=True, error_model="numpy")(function)
        self.parallel = numba.njit(fastmath=True, error_model="numpy", parallel=True)(function)

    def __call__(self, *args: Any) -> Any:
        return (self.serial if args[0].size < SERIAL_BELOW else self.parallel)(*args)


@inline
def share(n: int, part: int) -> tuple[Any, Any]:
    """The bounds of one thread's share of `n` items."""
    return n * np.int64(part) // THREADS, n * (np.int64(part) + 1) // THREADS


def with_jax(workload: Workload) -> Callable[[Function], Function]:
    """Add a function to be compiled by `jax.jit`, with its inputs already on the device."""

    def add(function: Function) -> Function:
        @workload.engine("jax")
        def _(data: Data) -> Run:
            inputs = jax.block_until_ready([jnp.asarray(value) for value in data.values()])
            compiled = jax.jit(function)
            return lambda: jax.block_until_ready(compiled(*inputs))

        return function

    return add
