"""Time from source to machine code for Black-Scholes: `python -m peers.compile_time`."""

import ctypes
import statistics
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from peers import rust
from peers.arrays import black_scholes

ROUNDS = 11


def compile_with_jax() -> object:
    jax.clear_caches()
    column = jax.ShapeDtypeStruct((10_000_000,), jnp.float64)
    return jax.jit(partial(black_scholes, jnp)).lower(column, column, column).compile()


def main() -> None:
    jnp.ones(1).block_until_ready()  # starting the back end is not compiling
    compile_with_spelter = rust.library().compile_black_scholes
    compile_with_spelter.restype = ctypes.c_bool
    engines: dict[str, Callable[[], object]] = {
        "jax": compile_with_jax,
        "spelter": compile_with_spelter,
    }
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(ROUNDS):
        for name, compile_once in engines.items():
            start = time.perf_counter()
            compiled = compile_once()
            times[name].append(1e3 * (time.perf_counter() - start))
            if not compiled:
                raise RuntimeError(f"{name} did not compile it")
    for name, (first, *later) in times.items():
        print(f"{name:<8} first {first:7.2f} ms   later {statistics.median(later):7.2f} ms")


if __name__ == "__main__":
    main()
