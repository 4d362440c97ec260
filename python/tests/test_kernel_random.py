"""Seeded random functions give the same bits, or the same kind of exception, as kernels."""

import math
import os
import random

import numpy as np
import pytest

import spelter

PROGRAMS = int(os.environ.get("SPELTER_KERNEL_PROGRAMS", "40"))
RNG = np.random.default_rng(0)
ARGUMENTS = *RNG.integers(-9, 10, (2, 70)), *RNG.uniform(-3, 3, (2, 70))
TABLES = {"row": RNG.integers(-5, 6, 7), "grid": RNG.uniform(-2, 2, (3, 4))}


class Author:
    """`i`, `j` and `k` are always integers. `z` starts as one, and may become a float."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0
        self.may_call = False

    def fill(self, leaves, forms, depth):
        form = self.random.choice(leaves if depth <= 0 or self.random.random() < 0.2 else forms)
        parts = {"I": self.integer, "F": self.real, "C": self.condition}
        return "".join(parts[letter](depth - 1) if letter in parts else letter for letter in form)

    def integer(self, depth=2):
        forms = ["(I + I)", "(I - I)", "(I * I % 23)", "(I // 3)", "(I // -2)", "(I % 4)", "(-I)"]
        forms += ["(I if C else I)", "(I and I)", "(I or I)", "min(I, I)", "abs(I)", "(I ^ I)"]
        forms += ["row[I % 14 - 7]", "(3, 1, k)[I % 3]", "len(row[I:I])", "int(C)"]
        return self.fill(["i", "j", "k", "1", "2", "-3"], forms, depth)

    def real(self, depth=2):
        forms = ["(F + F)", "(F - I)", "(F * F)", "(F / (abs(F) + 0.5))", "(F if C else F)"]
        forms += ["max(F, F)", "math.sqrt(abs(F))", "grid[I % 3, I % 4 - 4]", "(F // 0.75)"]
        forms += ["(z + 0.5)", "(F % -1.5)", *["inner(I, I, F, F)[1]"] * self.may_call]
        return self.fill(["x", "y", "0.25", "-1.5"], forms, depth)

    def condition(self, depth=2):
        forms = ["(C and C)", "(C or C)", "(not C)", "(I < I)", "(F >= F)", "(I <= I < F)"]
        return self.fill(["(i < j)", "(x > y)", "(k % 2 == 0)", "(j in (1, 2))"], forms, depth)

    def simple(self, in_loop):
        forms = ["i = I % 50", "j = I % 9 - 4", "k = (k + I) % 99", "x = F % 7.0", "z += F % 1.0"]
        forms += ["i, j = j, i", "y, k = F % 5.0, I % 11", "if C: return I, F, z"]
        forms += ["if C: break", "if C: continue"] * 2 * in_loop
        return self.fill(forms, forms, 3) if self.random.random() > 0.02 else "x = grid[i // 3, 0]"

    def block(self, depth, in_loop=False):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.choice(
                ["simple", "simple", "if", "for", "while"] if depth else ["simple"]
            )
            lines += (
                [self.simple(in_loop)] if kind == "simple" else self.compound(kind, depth, in_loop)
            )
        return [f"    {line}" for line in lines]

    def compound(self, kind, depth, in_loop):
        self.loops += 1
        fuel, condition = f"n{self.loops}", self.condition()
        sources = ["range(I % 5)", "range(I % 7, -1, -2)", "range(2)", "row[: I % 4]", "(i, 2)"]
        head = {
            "if": [f"if {condition}:"],
            "for": [f"for j in {self.fill(sources, sources, 2)}:"],
            "while": [f"{fuel} = 0", f"while {fuel} < 4 and {condition}:", f"    {fuel} += 1"],
        }[kind]
        lines = head + self.block(depth - 1, in_loop or kind != "if")
        return (
            [*lines, "else:", *self.block(depth - 1, in_loop)]
            if self.random.random() < 0.4
            else lines
        )

    def function(self, name, depth):
        body = [*self.block(depth), *self.block(depth), "    return i + j + k, x + y, z"]
        self.may_call = True
        return "\n".join([f"def {name}(i, j, x, y):", "    k = z = 0", *body, ""])


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_function(seed):
    author, namespace = Author(seed), {"math": math, **TABLES}
    source = author.function("inner", depth=1) + author.function("outer", depth=3)
    exec(source, namespace)
    function, results, passing, failing = namespace["outer"], [], [], []
    for index, row in enumerate(zip(*ARGUMENTS, strict=True)):
        try:
            results.append(function(*row))
            passing.append(index)
        except IndexError:
            failing.append(index)
    kernel = spelter.kernel(function)
    if failing:
        with pytest.raises(IndexError):
            kernel(*(column[[*passing, failing[0]]] for column in ARGUMENTS))
    if passing:
        got = kernel(*(column[passing] for column in ARGUMENTS))
        np.testing.assert_array_equal(np.transpose(got), results, source)
