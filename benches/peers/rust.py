"""Spelter and the hand-written Rust loops, from the `spelter-benches` library."""

import ctypes
import json
import subprocess
import weakref
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from peers.core import Data, Engine, Run, Workload
from peers.engines import THREADS

Column = ctypes.c_size_t * 3
"""An address, a number of rows, and a position in `TYPES`."""
TYPES = [
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
]
Inputs = Callable[[Data], Iterable[np.ndarray]]


@cache
def library() -> ctypes.CDLL:
    command = ["cargo", "build", "--release", "-p", "spelter-benches", "--message-format=json"]
    built = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE)
    files = [
        name for line in built.stdout.splitlines() for name in json.loads(line).get("filenames", [])
    ]
    loaded = ctypes.CDLL(
        next(
            name
            for name in files
            if Path(name).stem == "libspelter_benches" and not name.endswith(".rlib")
        )
    )
    loaded.open_session.restype = ctypes.c_void_p
    return loaded


class Output:
    """A column that Rust owns, which becomes an array only if it is checked."""

    def __init__(self, column: "ctypes.Array[ctypes.c_size_t]") -> None:
        self.column = column

    def __array__(self, dtype: None = None, copy: None = None) -> np.ndarray:
        address, rows, kind = self.column
        return np.frombuffer(ctypes.string_at(address, rows * TYPES[kind].itemsize), TYPES[kind])


class Strings:
    """Offsets and bytes that Rust owns, which become strings only if they are checked."""

    def __init__(self, offsets: Output, text: Output) -> None:
        self.offsets, self.text = offsets, text

    def __array__(self, dtype: None = None, copy: None = None) -> np.ndarray:
        text, bounds = np.asarray(self.text).tobytes(), pairwise(np.asarray(self.offsets))
        return np.array([text[start:end].decode() for start, end in bounds], object)


def engine(workload: str, name: str, threads: int, inputs: Inputs, string_keys: bool) -> Engine:
    """Each call releases the last result and computes a new one."""

    def prepare(data: Data) -> Run:
        arrays = [np.ascontiguousarray(array) for array in inputs(data)]
        columns = (Column * len(arrays))(
            *(Column(array.ctypes.data, len(array), TYPES.index(array.dtype)) for array in arrays)
        )
        sizes = ctypes.c_size_t(threads), ctypes.c_size_t(len(arrays))
        session = ctypes.c_void_p(
            library().open_session(workload.encode(), name.encode(), sizes[0], columns, sizes[1])
        )
        if not session:
            raise RuntimeError(f"this processor does not have {name}")
        raw, call = (Column * 4)(), library().run_session
        outputs = tuple(Output(column) for column in raw)

        def run() -> tuple[Output | Strings, ...]:
            found = outputs[: call(session, raw)]
            return (Strings(*found[:2]), *found[2:]) if string_keys else found

        # The finalizer also keeps the arrays alive for as long as the session reads them.
        weakref.finalize(run, lambda _: library().close_session(session), arrays)
        return run

    return prepare


def add_spelter(
    workload: Workload,
    inputs: Inputs = Data.values,
    by_hand: bool = True,
    string_keys: bool = False,
    ours: str = "spelter",
) -> None:
    """With `string_keys`, the result's first two columns are the offsets and bytes of one."""
    for label, name, threads in [
        (ours, "best", THREADS),
        (f"{ours}-1t", "best", 1),
        (f"{ours}-avx2", "avx2", THREADS),
        (f"{ours}-128", "128", THREADS),
        ("rust", "by_hand", THREADS),
    ]:
        if by_hand or name != "by_hand":
            workload.engine(label)(engine(workload.name, name, threads, inputs, string_keys))
