"""Builds `native.c` with the system compiler."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from peers.core import Data, Engine, Workload

FLAGS = "-O3 -march=native -ffast-math -fopenmp -fPIC"


@cache
def library(bits: int) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, code, shared = Path(__file__).with_suffix(".c"), f"{folder}/a.o", f"{folder}/a.so"
        subprocess.run(
            ["gcc", *FLAGS.split(), f"-mprefer-vector-width={bits}", "-c", source, "-o", code],
            check=True,
        )
        # Linking with -ffast-math would switch off subnormals for the whole process.
        subprocess.run(["gcc", "-shared", "-fopenmp", code, "-o", shared, "-lm"], check=True)
        return ctypes.CDLL(shared)


def elementwise(name: str, outputs: int, bits: int) -> Engine:
    """An engine for the C function `name(n, *inputs, *outputs)` on arrays of doubles."""

    def prepare(data: Data) -> Callable[[], tuple[np.ndarray, ...]]:
        function, n = library(bits)[name], len(next(iter(data.values())))
        function.argtypes = [ctypes.c_int64] + [ctypes.c_void_p] * (len(data) + outputs)
        inputs = [array.ctypes.data for array in data.values()]

        def run() -> tuple[np.ndarray, ...]:
            results = tuple(np.empty(n) for _ in range(outputs))
            function(n, *inputs, *(array.ctypes.data for array in results))
            return results

        return run

    return prepare


def add_c(workload: Workload, outputs: int) -> None:
    for label, bits in [("c", 512), ("c-256", 256), ("c-128", 128)]:
        workload.engine(label)(elementwise(workload.name, outputs, bits))
