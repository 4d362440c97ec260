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
    ends: tuple[Real, Real]
    """For f32 and f64, as is `terms`."""
    terms: tuple[int, int]
    start: Real = 0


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
            [points[at][0] ** power for power in range(terms)] + [(-1) ** k / points[at][2]]
            for k, at in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [points[at][1] for at in chosen])
        errors = [(evaluate(coefficients, x) - y) * weight for x, y, weight in points]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            return list(coefficients)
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
    coefficients = remez(points, terms)
    moments = [sum(weight**2 * x**power for x, _, weight in points) for power in range(2 * terms)]
    for k in range(terms):
        lost = coefficients[k] - rounded(coefficients[k], bits)
        coefficients[k] -= lost
        # The higher powers stand in for what was lost, by least squares.
        if higher := range(k + 1, terms):
            gram = [[moments[i + j] for j in higher] for i in higher]
            shares = mp.lu_solve(gram, [lost * moments[i + k] for i in higher])
            for power, share in zip(higher, shares, strict=True):
                coefficients[power] += share
    return coefficients, max(abs(evaluate(coefficients, x) - y) * weight for x, y, weight in points)


def odd_fit(name: str, ends: tuple[Real, Real], terms: tuple[int, int]) -> Fit:
    """For the odd function `name` of slope 1, up to `ends`, by relative error."""
    function = getattr(mp, name)
    return Fit(
        name.upper(),
        f"`{name}(x) = x + x^3 P(x^2)`",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (mp.mpf(ends[0]) ** 2, mp.mpf(ends[1]) ** 2),
        terms,
    )


def atanh_rest(z: Real) -> Real:
    """`(atanh(s) - s) / s^3`, where `z = s^2`."""
    return (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def erfc_root(past_split: Real) -> Real:
    return mp.root(mp.erfc(ERF_SPLIT + past_split), 8)


# Reductions overshoot a little, since their quotients are rounded.
EXP_END = mp.ln2 / 2 + 1e-5
LOG_END = (3 - 2 * mp.sqrt(2)) ** 2 + 1e-7
SINH_SPLIT, TANH_SPLIT, ERF_SPLIT = 1.0, 0.5625, 1.25
ERF_ENDS = (4.0, 6.0)

FITS = [
    Fit(
        "EXP",
        "`exp(r) = 1 + r + r^2 P(r)`",
        target=lambda r: (mp.expm1(r) - r) / r**2,
        weight=lambda r: r**2 / mp.exp(r),
        ends=(EXP_END, EXP_END),
        terms=(5, 10),
        start=-EXP_END,
    ),
    Fit(
        "LOG",
        "`2 atanh(s) = 2s + s^3 P(s^2)`",
        target=lambda z: 2 * atanh_rest(z),
        weight=lambda z: z / 2,
        ends=(LOG_END, LOG_END),
        terms=(3, 7),
    ),
    Fit(
        "POW_LOG",
        "`atanh(s) = s + s^3 / 3 + s^5 P(s^2)`",
        target=lambda z: (atanh_rest(z) - mp.mpf(1) / 3) / z,
        weight=lambda z: z**2,
        ends=(LOG_END, LOG_END),
        terms=(3, 7),
    ),
    odd_fit("sin", (mp.pi / 2 + 0.012, mp.pi / 2 + 1e-5), (4, 8)),
    odd_fit("tan", (mp.pi / 4 + 0.006, mp.pi / 4 + 1e-5), (6, 14)),
    odd_fit("asin", (0.5, 0.5), (5, 12)),
    odd_fit("atan", (1, 1), (8, 20)),
    odd_fit("sinh", (SINH_SPLIT, SINH_SPLIT), (3, 7)),
    odd_fit("tanh", (TANH_SPLIT, TANH_SPLIT), (4, 10)),
    Fit(
        "ERF",
        "`erf(x) = x + x P(x^2)`",
        target=lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        weight=lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        ends=(ERF_SPLIT**2, ERF_SPLIT**2),
        terms=(7, 14),
    ),
    Fit(
        "ERF_TAIL",
        "`erf(x) = 1 - P(x - ERF_SPLIT)^8`",
        target=erfc_root,
        weight=lambda past_split: 8 * erfc_root(past_split) ** 7,
        ends=(ERF_ENDS[0] - ERF_SPLIT, ERF_ENDS[1] - ERF_SPLIT),
        terms=(7, 17),
    ),
]


def pieces(value: Real, widths: Sequence[int], direction: str = "n") -> list[Real]:
    """Floats of so many bits each that add up to `value`."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits, direction))
    return parts


SUMS: list[tuple[str, str, Callable[[int], list[Real]]]] = [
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
    lines = textwrap.fill(text + ",", 100, initial_indent=indent, subsequent_indent=indent)
    return f"[\n{lines}\n    ]"


def item(name: str, comment: str, kind: str, values: Sequence[str]) -> str:
    return (
        f"\n/// {comment}\npub(super) const {name}: ByWidth<{kind}> = ByWidth {{\n"
        f"    f32: {values[0]},\n    f64: {values[1]},\n}};"
    )


def main() -> None:
    print("//! Printed by `tools/coefficients.py`. Change that, not this.\n//!")
    print("//! Coefficients come lowest first. Errors are the fits' own, in f32 and f64.")
    print("\n#![allow(clippy::approx_constant)]\n\nuse super::floats::ByWidth;")
    print("\n// Where a function changes from its polynomial to another method.")
    for name, at in ("SINH", SINH_SPLIT), ("TANH", TANH_SPLIT), ("ERF", ERF_SPLIT):
        print(f"pub(super) const {name}_SPLIT: f64 = {at};")
    print(item("ERF_END", "From here on, `erf` is 1.", "f64", [*map(str, ERF_ENDS)]))
    for name, comment, split in SUMS:
        parts = [split(bits) for bits in PRECISIONS]
        print(item(name, comment, f"[f64; {len(parts[0])}]", [*map(numbers, parts)]))
    for fit in FITS:
        solved = [solve(fit, *case) for case in zip(fit.ends, fit.terms, PRECISIONS, strict=True)]
        errors = " and ".join(f"2^{float(mp.log(error, 2)):.1f}" for _, error in solved)
        tables = ["&" + numbers(coefficients) for coefficients, _ in solved]
        print(item(fit.name, f"{fit.meaning}, within {errors}.", "&[f64]", tables))


if __name__ == "__main__":
    main()
