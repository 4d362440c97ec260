"""Writes a program a statement at a time, running it as NumPy to learn what fits next."""

import random
import re
import warnings
from contextlib import contextmanager

import numpy as np

from programs import guards

NAMES = {**vars(guards), "np": np}
SCALARS = ("2", "k", "k / 4", "1", "0", "3", "-1", "0.5", "-1.5", "2.0", "True")
SCALARS += ("np.float32(0.25)", "np.int8(3)", "np.uint64(2)", "np.float64(1.5)", "300")


class Rejected(Exception):
    """The statement has no single right answer, or NumPy refuses it."""


class Ended(Exception):
    """The program ends with a statement that NumPy refuses, as the fused run then must."""


class Writer:
    def __init__(self, seed, make_arguments):
        self.random, self.make_arguments = random.Random(seed), make_arguments
        # Exact values, which later statements may use.
        self.pool = list("abc"[: len(make_arguments()) - 1])
        self.parameters = [*self.pool, "k"]
        self.approximate = []  # values that are only returned, and compared with a tolerance
        self.lines, self.count, self.may_raise, self.is_in_block = [], 0, False, False
        self.replay()

    def integer(self, low, high):
        return self.random.randint(low, high)

    def pick(self, options):
        if not options:
            raise Rejected
        return options[self.integer(0, len(options) - 1)]

    def one_in(self, n):
        return self.integer(1, n) == n

    def __getitem__(self, name):
        return self.values[name]

    def run(self, lines):
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exec("\n".join(lines), self.values)

    def replay(self):
        self.values = NAMES | dict(zip(self.parameters, self.make_arguments(), strict=True))
        self.run(self.lines)

    def do(self, statement, *conditions):
        lines = [*(f"assert {condition}" for condition in conditions), statement]
        try:
            self.run(lines)
        except AssertionError:
            raise Rejected from None
        except (ArithmeticError, IndexError, TypeError, ValueError):
            if self.may_raise and self.one_in(3):
                self.lines += lines
                raise Ended from None
            self.replay()
            raise Rejected from None
        self.lines += lines

    def let(self, expression, *conditions, exact=True):
        self.count += 1
        name = f"v{self.count}"
        self.do(f"{name} = {expression}", *conditions)
        if self[name].dtype == np.float16 or not guards.modest(*self[name].shape):
            del self.lines[-1 - len(conditions) :]
            raise Rejected
        self.do(f"assert modest(*{name}.shape)")
        (self.pool if exact else self.approximate).append(name)
        return name

    def array(self, rank=0, kinds="biuf", where=lambda value: True):
        """A value of at least `rank` axes, most often a recent one, so that expressions nest."""
        fitting = [
            name
            for name in reversed(self.pool)
            if self[name].ndim >= rank and self[name].dtype.kind in kinds and where(self[name])
        ]
        return self.pick(fitting if self.one_in(2) else fitting[:1])

    def target(self, rank=0):
        def writable(value):
            return isinstance(value, np.ndarray) and value.flags.writeable

        return self.array(rank, where=writable)

    def axis(self, name):
        return self.pick(range(self[name].ndim)) - self[name].ndim * self.one_in(4)

    def operand(self, name):
        """A scalar, or some value cut so that it broadcasts to the shape of `name`."""
        return self.pick(SCALARS) if self.one_in(4) else self.fitted(name)

    def fitted(self, name, other=None):
        other = other or self.pick(self.pool[::-1])
        shape, have = self[name].shape, self[other].shape
        pairs = zip(shape[::-1], have[::-1], strict=False)
        if len(have) <= len(shape) and all(m in (n, 1) for n, m in pairs) and not self.one_in(6):
            return other
        index, axes = ["0"] * (len(have) - len(shape)), list(range(len(shape)))
        while len(axes) > len(have):
            axes.remove(self.pick(axes))
        remaining = iter(have[len(index) :])
        for axis, wanted in enumerate(shape):
            n, extent = f"{name}.shape[{axis}]", next(remaining) if axis in axes else None
            if extent is None:
                index.append("None")
            elif extent == wanted:
                index.append(self.pick([":", ":", "::-1"]))
            elif extent > wanted > 0:
                index.append(self.pick([f":{n}", f"-{n}:", f"1:{n} + 1"]))
            else:
                index.append(":1")
        return self.let(f"{other}[{', '.join(index)}]") if index else other

    @contextmanager
    def block(self, header):
        """Puts the statements made meanwhile under `header`, if the program then still runs."""
        start, pool, approximate = len(self.lines), list(self.pool), list(self.approximate)
        may_raise, self.may_raise, self.is_in_block = self.may_raise, False, True
        try:
            yield
        finally:
            self.may_raise, self.pool, self.approximate = may_raise, pool, approximate
            self.is_in_block = False
        body = self.lines[start:]
        self.lines[start:] = [header, *(f"    {line}" for line in body)]
        try:
            self.replay()
        except Exception:
            self.lines[start:] = body
            self.replay()

    def source(self):
        """The function. It returns a few values, so that the others may be fused away."""
        extra = [self.pick(self.pool) for _ in range(self.integer(0, 2))]
        exact = list(dict.fromkeys([self.pool[-1], *extra]))
        lines = [*self.lines, f"return [{', '.join(exact)}], [{', '.join(self.approximate)}]"]
        body = "".join(f"    {line}\n" for line in lines)
        return f"def program({', '.join(self.parameters)}):\n{body}"

    def forget(self):
        """Drops some values, as if they had been temporaries, so their memory may be reused."""
        doomed = [name for name in dict.fromkeys(self.pool) if name != self.pool[-1]]
        doomed = [name for name in doomed if name not in self.parameters and not self.one_in(4)]
        if doomed and not self.is_in_block:
            self.do(f"del {', '.join(doomed)}")
            self.pool = [name for name in self.pool if name not in doomed]


def without_assertions(source):
    return re.sub(r"^ *assert .*\n", "", source, flags=re.MULTILINE)


def define(source):
    namespace = dict(NAMES)
    exec(source, namespace)
    return namespace["program"]
