"""Arguments described apart from their extents and values, so one program can run on many."""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from oracle import DTYPES

LAYOUTS = ("c", "c", "c", "fortran", "stepped", "reversed", "padded", "permuted")
# Either side of a register, of an unrolled loop, of a block of rows, and of where threads start.
EXTENTS = (3, 2, 4, 5, 1, 7, 8, 9, 15, 16, 17, 33, 64, 65, 130, 257, 1025, 4099, 70_001, 0)
ALIASES = ["a", "a[::-1]", "a.T", "a[1:]"]
MOST_ELEMENTS = 300_000


def array(shape, dtype="float64", layout="c", values="small", seed=0):
    """Small values are integers or quarters, whose sums are exact in any order."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        data = rng.random(shape) < 0.5
    elif dtype.kind == "f":
        data = rng.normal(size=shape) if values == "rough" else rng.integers(-12, 13, shape) / 4
        if values == "odd":
            odd = rng.choice([np.nan, np.inf, -np.inf, -0.0], shape)
            data = np.where(rng.random(shape) < 2 / max(math.prod(shape), 6), odd, data)
    elif values == "small":
        data = rng.integers(-6 * (dtype.kind == "i"), 7, shape)
    else:
        data = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    result = allocate(shape, dtype, layout if shape else "c")
    result[...] = data
    return result


def allocate(shape, dtype, layout):
    match layout:
        case "fortran":
            return np.zeros(shape, dtype, order="F")
        case "stepped":
            return np.zeros((*shape[:-1], 2 * shape[-1]), dtype)[..., ::2]
        case "reversed":
            return np.flip(np.zeros(shape, dtype))
        case "padded":
            return np.zeros([n + 2 for n in shape], dtype)[(slice(1, -1),) * len(shape)]
        case "permuted":
            return np.moveaxis(np.zeros((*shape[1:], shape[0]), dtype), -1, 0)
    return np.zeros(shape, dtype)


@dataclass
class Input:
    axes: tuple[int | None, ...]  # positions in the program's extents; None is an extent of 1
    dtype: str
    layout: str
    values: str
    alias: str | None = None  # makes it this view of the first argument instead

    def text(self, extents, seed):
        if self.alias:
            return self.alias
        shape = tuple(1 if axis is None else extents[axis] for axis in self.axes)
        return f"array({shape}, {self.dtype!r}, {self.layout!r}, {self.values!r}, {seed})"


def arguments_text(inputs, extents, seed):
    """The arrays, and then a small integer that differs from run to run."""
    texts = (spec.text(extents, seed + position) for position, spec in enumerate(inputs))
    return f"[a := {', '.join(texts)}, {seed % 7 + 1}]"


@st.composite
def extents(draw, rank):
    chosen = []
    for _ in range(rank):
        room = MOST_ELEMENTS // max(math.prod(n or 1 for n in chosen), 1)
        # Equal extents are favoured, since the planner knows a loop by its extent.
        chosen.append(draw(st.sampled_from([n for n in (*chosen * 4, *EXTENTS) if n <= room])))
    return draw(st.permutations(chosen))


@st.composite
def inputs(draw, rank, dtypes=DTYPES):
    """One to three arrays that broadcast together. The first has every axis."""
    usual = draw(st.sampled_from(dtypes))
    specs = []
    for position in range(draw(st.integers(1, 3))):
        axes = tuple(range(rank))
        if position and draw(st.booleans()):
            kept = axes[draw(st.integers(0, rank)) :]
            axes = tuple(draw(st.sampled_from([axis, axis, None])) for axis in kept)
        dtype = draw(st.sampled_from(dtypes)) if draw(st.integers(0, 2)) == 2 else usual
        values = draw(st.sampled_from(["small"] * 6 + ["rough", "odd"]))
        alias = draw(st.sampled_from([None] * 20 + ALIASES)) if position and rank else None
        specs.append(Input(axes, dtype, draw(st.sampled_from(LAYOUTS)), values, alias))
    return specs
