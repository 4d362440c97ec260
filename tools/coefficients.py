"""Derives the constants of the vector maths, and prints them as Rust.

    python tools/coefficients.py > codegen/src/maths/tables.rs

Needs mpmath. Each polynomial is a weighted minimax fit by Remez exchange. Its
coefficients are rounded lowest first, and the rest refitted to make up for each one.
"""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import mpmath as mp  # type: ignore[import-untyped]

Real: TypeAlias = Any
Curve: TypeAlias = Callable[[Real], Real]

mp.mp.prec = 256
PRECISIONS = (24, 53)
GRID_POINTS = 400


@dataclass(frozen=True)
class Fit:
    """A polynomial P that minimises the greatest `weight * |P - target|`."""

    name: str
    meaning: str
    target: Curve
    weight: Curve
    start: Real
    ends: tuple[Real, Real]
    """For f32 and f64, as is `terms`."""
    terms: tuple[int, int]


def rounded(value: Real, bits: int, direction: str = "n") -> Real:
    return mp.fadd(value, 0, prec=bits, rounding=direction)


def evaluate(coefficients: Sequence[Real], x: Real) -> Real:
    total = mp.mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def remez(points: Sequence[tuple[Real, Real, Real]], terms: int) -> list[Real]:
    """The best coefficients for `points`, each an argument, a target and a weight."""
    chosen = [(2 * k + 1) * len(points) // (2 * terms + 2) for k in range(terms + 1)]
    for _ in range(30):
        rows = [
            [points[at][0] ** power for power in range(terms)]
            + [(-1) ** k / points[at][2]]
            for k, at in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [points[at][1] for at in chosen])
        errors = [(evaluate(coefficients, x) - y) * weight for x, y, weight in points]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            return coefficients
        large = [at for at, size in enumerate(sizes) if size / abs(level) > 1 - 1e-9]
        runs = groupby(large, key=[error > 0 for error in errors].__getitem__)
        chosen = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(chosen) > terms + 1:
            chosen.pop(0 if sizes[chosen[0]] < sizes[chosen[-1]] else -1)
    raise ArithmeticError("the exchange does not settle")


def solve(fit: Fit, end: Real, terms: int, bits: int) -> tuple[list[Real], Real]:
    """Coefficients of `bits` bits each, and their greatest weighted error."""
    angles = (mp.pi * (k + 0.5) / GRID_POINTS for k in range(GRID_POINTS))
    grid = (fit.start + (end - fit.start) * (1 - mp.cos(angle)) / 2 for angle in angles)
    points = [(x, fit.target(x), fit.weight(x)) for x in grid]
    coefficients = []
    for left in range(terms, 0, -1):
        lowest = rounded(remez(points, left)[0], bits)
        coefficients.append(lowest)
        points = [(x, (y - lowest) / x, weight * abs(x)) for x, y, weight in points]
    return coefficients, max(abs(y) * weight for _, y, weight in points)


def odd_fit(name: str, ends: tuple[Real, Real], terms: tuple[int, int]) -> Fit:
    """For the odd function `name` of slope 1, up to `ends`, by relative error."""
    function = getattr(mp, name)
    return Fit(
        name.upper(),
        f"`{name}(x) = x + x^3 P(x^2)`",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        (mp.mpf(ends[0]) ** 2, mp.mpf(ends[1]) ** 2),
        terms,
    )


def log_fit(name: str, terms: tuple[int, int]) -> Fit:
    return Fit(
        name,
        "`2 atanh(s) = 2s + s^3 P(s^2)`",
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z / 2,
        0,
        (LOG_END, LOG_END),
        terms,
    )


# Reductions overshoot a little, since their quotients are rounded.
EXP_END = mp.ln2 / 2 + 1e-5
LOG_END = (3 - 2 * mp.sqrt(2)) ** 2 + 1e-7
SINH_SPLIT, TANH_SPLIT, ERF_SPLIT = 1.0, 0.5625, 1.25
ERF_ENDS = (4.0, 6.0)

FITS = [
    Fit(
        "EXP",
        "`exp(r) = 1 + r + r^2 P(r)`",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        -EXP_END,
        (EXP_END, EXP_END),
        (5, 10),
    ),
    log_fit("LOG", (3, 7)),
    odd_fit("sin", (mp.pi / 2 + 0.012, mp.pi / 2 + 1e-5), (4, 8)),
    odd_fit("asin", (0.5, 0.5), (5, 12)),
]


def pieces(value: Real, widths: Sequence[int], direction: str = "n") -> list[Real]:
    """Floats of so many bits each that add up to `value`."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits, direction))
    return parts


SPLITS: list[tuple[str, str, Callable[[int], list[Real]]]] = [
    (
        "LN_2_PARTS",
        "A sum. The first part times any exponent is exact.",
        lambda bits: pieces(mp.ln2, [bits - (8 if bits == 24 else 11), bits]),
    ),
    (
        "PI_PARTS",
        "A sum. All are positive, so taking away zero times each keeps `-0.0`.",
        lambda bits: pieces(mp.pi, [bits] * 3, "d"),
    ),
    (
        "HALF_PI_PARTS",
        "A sum. The second part is under a half, so it holds two more bits.",
        lambda bits: [1.125, rounded(mp.pi / 2 - 1.125, bits)],
    ),
]


def numbers(values: Sequence[Real]) -> str:
    text = ", ".join(repr(float(value)) for value in values)
    if len(text) <= 80:
        return f"[{text}]"
    indent = " " * 8
    lines = textwrap.fill(
        text + ",", 100, initial_indent=indent, subsequent_indent=indent
    )
    return f"[\n{lines}\n    ]"


def item(name: str, comment: str, kind: str, values: Sequence[str]) -> str:
    return (
        f"\n/// {comment}\npub(super) const {name}: ByWidth<{kind}> = ByWidth {{\n"
        f"    f32: {values[0]},\n    f64: {values[1]},\n}};"
    )


def main() -> None:
    print("//! Printed by `tools/coefficients.py`. Change that, not this.\n//!")
    print(
        "//! Coefficients come lowest first. Errors are the fits' own, in f32 and f64."
    )
    print("\n#![allow(clippy::approx_constant)]\n\nuse super::floats::ByWidth;")
    for name, comment, split in SPLITS:
        parts = [split(bits) for bits in PRECISIONS]
        print(item(name, comment, f"[f64; {len(parts[0])}]", [*map(numbers, parts)]))
    for fit in FITS:
        solved = [solve(fit, *case) for case in zip(fit.ends, fit.terms, PRECISIONS)]
        errors = " and ".join(f"2^{float(mp.log(error, 2)):.1f}" for _, error in solved)
        tables = ["&" + numbers(coefficients) for coefficients, _ in solved]
        print(item(fit.name, f"{fit.meaning}, within {errors}.", "&[f64]", tables))


if __name__ == "__main__":
    main()
