"""The kinds of statement that a program is made of. Each takes a `Writer` and adds a few lines."""

import contextlib

import numpy as np
from oracle import DTYPES

from programs.writer import Rejected

SLICES = (":", "1:", ":-1", "1:-1", "::2", "::-1", "1::3", "2:", ":2", "-2::-2", "0", "-1", "1")
SLICES += ("k:", ":-k", "::k")
COMPARISONS = (">", "<", ">=", "<=", "==", "!=")
UNARY = ("-{}", "abs({})", "{} ** 2", "np.sqrt(abs({}))", "np.floor({})", "np.sign({})", "~{}")
UNARY += ("np.isnan({})", "np.logical_not({})", "np.square({})", "{}.copy()", "np.rint({})")
BINARY = ("{} + {}", "{} - {}", "{} * {}", "np.maximum({}, {})", "np.minimum({}, {})")


def along(axis, index):
    return f"..., {index}" + ", :" * (-axis - 1) if axis < 0 else ":, " * axis + index


def basic_index(w, x):
    index = [w.pick(SLICES) for _ in range(w.integer(0, w[x].ndim))]
    for extra in ("None", "..."):
        if w.one_in(5):
            index.insert(w.integer(0, len(index)), extra)
    return ", ".join(index) or "..."


def condition(w, x):
    mask = f"{x} {w.pick(COMPARISONS)} {w.operand(x)}"
    return w.let(mask, f"({mask}).shape == {x}.shape")  # NumPy lets an empty mask have any shape


def indices(w, x, axis):
    """Positions along an axis of `x`, some of them negative."""
    n = f"{x}.shape[{axis}]"
    w.do(f"assert {n}")  # NumPy does not check the positions of some empty results
    if w.one_in(3):
        return w.let(w.pick([f"np.arange({n})[::-2]", "np.array([0, -1])", f"np.arange(1, {n})"]))
    y = w.array(where=lambda value: value.ndim < 4)
    w.do(f"assert modest(*{y}.shape, *np.delete({x}.shape, {axis}))")
    shift = f" - {n}" * w.one_in(4)
    return w.let(f"({y} * 3).astype(np.int64) % {n}{shift}", f"castable({y} * 3, 'i8')")


def unary(w):
    w.let(w.pick(UNARY).format(w.array()))


def arithmetic(w):
    x = w.array()
    pair = (x, w.operand(x))
    w.let(w.pick(BINARY).format(*(pair[::-1] if w.one_in(3) else pair)))


def division(w):
    x = w.array()
    y, operator = w.operand(x), w.pick(["/", "//", "%"])
    if w.one_in(2):
        y = w.let(f"np.abs({y}) + 1")
    floats = f"np.result_type({x} {operator} {y}).kind == 'f'"
    w.let(f"{x} {operator} {y}", f"divisor({y}) or not {floats}")


def bitwise(w):
    x = w.array(kinds="biu")
    w.let(f"{x} {w.pick(['&', '|', '^', '<<', '>>'])} {w.operand(x)}")


def outer(w):
    x, y = w.array(1), w.array(1)
    w.do(f"assert modest(*{x}.shape, len({y}))")
    w.let(w.pick(BINARY).format(f"{x}[..., None]", f"{y}[:{', 0' * (w[y].ndim - 1)}]"))


def cast(w):
    x, dtype = w.array(), w.pick(DTYPES)
    w.let(f"{x}.astype('{dtype}')", f"castable({x}, '{dtype}')")


def choice(w):
    x = w.array()
    if w.one_in(3):
        w.let(f"np.clip({x}, {w.pick(['0', '-1.5', 'None'])}, {w.pick(['2', w.fitted(x)])})")
    else:
        w.let(f"np.where({condition(w, x)}, {x}, {w.operand(x)})")


def costly(w):
    """A maths function, rounded so that the program can go on exactly."""
    x = w.array(kinds="f")
    value = f"np.{w.pick(['sin', 'tanh', 'cos', 'arctan'])}({x}) * 4"
    w.let(f"np.rint({value})", f"clear_of_ties({value})")


def creation(w):
    x = w.array()
    forms = ["np.zeros_like({0})", "np.zeros({0}.shape)", "np.ones({0}.shape, {0}.dtype)"]
    forms += ["np.full_like({0}, 3)", "np.arange({0}.size).reshape({0}.shape)", "np.array({0})"]
    w.let(w.pick([*forms, "np.asarray({0})"]).format(x))


def slicing(w):
    x = w.array(1)
    w.let(f"{x}[{basic_index(w, x)}]")


def rearrangement(w):
    x = w.array(1)
    i, j = w.axis(x), w.axis(x)
    forms = [f"{x}.T", f"np.swapaxes({x}, {i}, {j})", f"np.moveaxis({x}, {i}, {j})"]
    forms += [f"np.flip({x}, {i})", f"np.expand_dims({x}, {i})", f"{x}.squeeze()"]
    forms += [f"np.broadcast_to({x}, (2, *{x}.shape))", f"np.diagonal({x})"]
    w.let(w.pick([*forms, f"np.lib.stride_tricks.sliding_window_view({x}, 2, {i})"]))


def reshaping(w):
    x = w.array(1)
    forms = ["{0}.ravel()", "{0}.reshape(-1)", "{0}.reshape({0}.shape[::-1])", "{0}.flatten()"]
    forms += ["{0}.reshape(len({0}), -1)", "{0}.reshape(-1, {0}.shape[-1])", "{0}.flatten('F')"]
    w.let(w.pick([*forms, "{0}.ravel()[: {0}.size // 2 * 2].reshape(-1, 2)"]).format(x))


def reduced(w, x):
    name = w.pick(["sum", "sum", "max", "min", "any", "all", "argmax", "argmin", "prod"])
    axis = None if w.one_in(4) else w.axis(x)
    if not name.startswith("arg") and w.one_in(4):
        axis = tuple(k for k in range(w[x].ndim) if w.one_in(2))
    call = w.pick([f"{x}.{name}(", f"np.{name}({x}, "])
    exact = {"sum": [f"summable({x})"], "prod": [f"{x}.dtype.kind != 'f'"]}.get(name, [])
    return w.let(f"{call}axis={axis}{', keepdims=True' * w.one_in(2)})", *exact)


def reduction(w):
    reduced(w, w.array(1))


def normalisation(w):
    """A reduction that is broadcast back against what it reduced."""
    x = w.array(1)
    w.let(w.pick(BINARY).format(x, w.fitted(x, reduced(w, x))))


def statistic(w):
    x = w.array(1)
    forms = ["{0}.mean({1})", "np.var({0}, {1})", "np.std({0}, {1})", "np.exp({0} / 8).sum({1})"]
    forms += ["{0} - {0}.mean({1}, keepdims=True)", "np.linalg.norm({0}, axis={1})"]
    forms += ["(e := np.exp({0} / 4)) / e.sum({1}, keepdims=True)"]
    w.let(w.pick(forms).format(x, w.pick([w.axis(x), None])), f"tame({x})", exact=False)


def scan(w):
    x = w.array(1)
    forms = ["np.cumsum({}, {})", "np.maximum.accumulate({}, {})", "np.minimum.accumulate({}, {})"]
    w.let(w.pick([*forms, "{}.cumsum()"]).format(x, w.axis(x)), f"summable({x})")


def selection(w):
    x = w.array(1)
    axis = w.axis(x) % w[x].ndim
    if w.one_in(2):
        w.let(f"{x}[{condition(w, x)}]")
    else:
        line = w.let(f"{x}[{', '.join(':' if k == axis else '0' for k in range(w[x].ndim))}]")
        w.let(f"{x}[{along(axis, condition(w, line))}]")


def positions(w):
    mask = condition(w, w.array(1))
    w.let(w.pick(["np.nonzero({})[-1]", "np.flatnonzero({})", "np.where({})[0]"]).format(mask))


def gather(w):
    x = w.array(1)
    axis = w.axis(x)
    i = indices(w, x, axis)
    forms = [f"{x}[{along(axis, i)}]", f"np.take({x}, {i}, {axis})"]
    forms += [f"np.take_along_axis({x}, {x}.argmax({axis}, keepdims=True), {axis})"]
    if w[x].ndim > 1 and axis in (0, -w[x].ndim):
        forms += [f"{x}[{i}, {i} % {x}.shape[1]]", f"{x}[{i}, ..., {i} % {x}.shape[-1]]"]
    w.let(w.pick(forms))


def joining(w):
    x = w.array(1)
    y, axis = w.let(f"{x} + {w.operand(x)}") if w.one_in(2) else x, w.axis(x)
    parts = [x, f"{y}[{along(axis, w.pick(SLICES[:9]))}]", y][: w.integer(2, 3)]
    forms = [f"np.concatenate([{', '.join(parts)}], {axis})", f"np.stack([{x}, {y}], {axis})"]
    w.let(w.pick([*forms, f"np.repeat({x}, 2, {axis})", f"np.tile({x}, 2)"]))


def shifted(w, x):
    axis = w.axis(x)
    width = (w.integer(0, 2), w.integer(0, 2))
    mode = w.pick(["constant", "edge", "wrap", "reflect", "symmetric"])
    forms = [f"np.roll({x}, {w.pick([1, -1, 2, -5, 'k'])}, {w.pick([axis, axis, None])})"]
    return w.let(w.pick([*forms, f"np.pad({x}, {width}, '{mode}')", f"np.diff({x}, 1, {axis})"]))


def stencil(w):
    x = w.array(1)
    if w.one_in(2):
        x = shifted(w, x)
    if w.one_in(2):
        terms = [f"np.roll({x}, {w.pick([1, -1])}, {w.axis(x)})" for _ in range(w.integer(1, 3))]
        w.let(" + ".join([x, *terms]))
    else:
        rank, cuts = w.integer(1, w[x].ndim), ["1:-1", "2:", ":-2"]
        terms = [", ".join(w.pick(cuts) for _ in range(rank)) for _ in range(w.integer(2, 4))]
        w.let(" + ".join(f"{x}[{term}]" for term in terms))


def contraction(w):
    x = w.array(1, where=lambda value: value.ndim < 4)
    y = w.fitted(x)
    y = w.let(f"np.broadcast_to({y}, {x}.shape)") if w[y].shape != w[x].shape else y
    letters = "ijk"[: w[x].ndim]
    kept = "".join(letter for letter in letters if w.one_in(2))
    forms = [f"np.einsum('{letters},{letters}->{w.pick([kept, kept[::-1]])}', {x}, {y})"]
    forms += [f"{x} @ {y}[{'0, ' * (w[x].ndim - 1)}:]"]
    if w[x].ndim > 1:
        forms += [f"{y}[{'0, ' * (w[x].ndim - 2)}:, 0] @ {x}"]
        forms += [f"{x} @ {y}.mT", f"{x}.mT @ {y}"]
    form = w.pick(forms)
    if ".mT" in form:
        kept = -2 if form.endswith(".mT") else -1
        w.do(f"assert modest(*{x}.shape[:-2], {x}.shape[{kept}] ** 2)")
    w.let(form, f"contractible({x}, {y})")


def group_sums(w):
    """A product with a one-hot matrix, as in k-means."""
    x = w.array(2, where=lambda value: value.ndim == 2)
    labels = w.let(w.pick([f"{x}.argmin(1)", f"({x}[:, 0] > 0) * k - 1", f"({x} > 1).sum(1)"]))
    member = f"({labels}[:, None] == np.arange({w.pick(['3', 'k', '16'])}))"
    member = w.let(f"{member}.astype({x}.dtype)")
    w.let(w.pick([f"{member}.T @ {x}", f"{x}.T @ {member}"]), f"contractible({x}, {member})")
    if w.one_in(2):
        w.let(f"{w.pool[-1]}.sum() + {member}.sum(0)", f"summable({w.pool[-1]}, 2)")


def ordering(w):
    x = w.array(1)
    forms = ["np.sort({0}, {1})", "np.argsort({0}, {1}, kind='stable')", "np.unique({0})"]
    forms += ["np.searchsorted(np.sort({0}, None), {0})", "np.histogram({0}, 8, (-4, 4))[0]"]
    forms += ["np.bincount(({0} > 0).ravel() + ({0} > 1).ravel() * 2, minlength=3)"]
    forms += ["np.unique({0}, return_counts=True)[1]", "np.digitize({0}, [-1, 0, 2])"]
    w.let(w.pick([*forms, "np.isin({0}, [1, 2, k])"]).format(x, w.axis(x)))


def assignment(w):
    x = w.target()
    index = basic_index(w, x)
    y = w.operand(w.let(f"{x}[{index}]"))
    w.do(f"{x}[{index}] = {y}", f"castable({y}, {x}.dtype)")
    w.pool.append(x)


def update(w):
    x = w.target()
    place = f"{x}[{basic_index(w, x)}]" if w.one_in(2) else x
    w.do(f"{place} {w.pick(['+=', '-=', '*='])} {w.operand(w.let(place))}")
    w.pool.append(x)


def overlap(w):
    x = w.target(1)
    axis = w.axis(x)
    to, source = w.pick(
        [("1:", ":-1"), (":-1", "1:"), (":", "::-1"), ("0", "-1"), (":-1:2", "1::2")]
    )
    operator, scale = w.pick(["=", "+=", "-="]), " * 2" * w.one_in(2)
    w.do(f"{x}[{along(axis, to)}] {operator} {x}[{along(axis, source)}]{scale}")
    w.pool.append(x)


def output(w):
    x = w.target()
    name = w.pick(["add", "multiply", "maximum", "less"])
    where = f", where={condition(w, x)}" if w.one_in(4) else ""
    call = f"np.{name}({w.fitted(x)}, {w.operand(x)}"
    # NumPy may pass the elements that `where` leaves out through the type of its loop.
    w.do(f"{call}, out={x}{where})", *[f"{call}).dtype == {x}.dtype"] * bool(where))
    w.pool.append(x)


def masked_write(w):
    x = w.target(1)
    mask = condition(w, x)
    y = w.pick(["1", "0", f"{x}[{mask}] * 2", f"np.arange({mask}.sum()) % 5"])
    w.do(f"{x}[{mask}] {w.pick(['=', '+='])} {y}")
    w.pool.append(x)


def scatter(w):
    x = w.target(1)
    axis = w.axis(x)
    i = indices(w, x, axis)
    place = f"{x}[{along(axis, i)}]"
    y = w.operand(w.let(place))
    if axis == 0 and w.one_in(2):
        exact = f"summable({x}, 2) and summable(np.asarray({y}, {x}.dtype), 2 * {place}.size)"
        same = f"np.result_type({x}, np.asarray({y})) == {x}.dtype != bool"
        w.do(f"np.{w.pick(['add', 'maximum'])}.at({x}, {i}, {y})", same, exact)
    else:
        unique = f"distinct({i}, {x}.shape[{axis}]) or np.ndim({y}) == 0"
        w.do(f"{place} {w.pick(['=', '+='])} {y}", unique, f"castable({y}, {x}.dtype)")
    w.pool.append(x)


def evaluation(w):
    """Asks for a value in the middle, so that what follows builds on stored arrays."""
    if w.one_in(2):
        w.forget()
    x = w.array()
    w.do(w.pick(["{}.tobytes()", "bool({}.any())", "{}.shape", "{}.ravel()[-1].item()"]).format(x))


def recurrence(w):
    x = w.target(1)
    update = f"{x}[i] {w.pick(['=', '+='])} {x}[i - 1] * 2"
    w.do(f"for i in range(min(len({x}), {w.pick([3, 12])})): {update}")
    w.pool.append(x)


def make(w, moves, count):
    for _ in range(count):
        with contextlib.suppress(Rejected):
            w.pick(moves)(w)


def repeated(w, header):
    x = w.array()
    with w.block(header):
        make(w, [*ELEMENTWISE, stencil, normalisation, *WRITES[:5]], w.integer(1, 3))
        carried = w.let(f"{x} + {w.fitted(x, w.pool[-1])}")
        same = f"{carried}.shape == {x}.shape"
        if isinstance(w[x], np.ndarray) and w.one_in(2):
            w.do(f"{x}[...] = {carried}", same, f"castable({carried}, {x}.dtype)")
        else:
            w.do(f"{x} = {carried}", same)
    w.pool.append(x)


def loop(w):
    repeated(w, f"for _ in range({w.pick([2, 3, 5, 40])}):")


def branch(w):
    x = w.array()
    repeated(w, f"if ({x} {w.pick(COMPARISONS)} 1).{w.pick(['any()', 'all()', 'sum() % 2'])}:")


ELEMENTWISE = [arithmetic, arithmetic, unary, division, bitwise, cast, choice, costly]
VIEWS = [slicing, slicing, rearrangement, reshaping, outer, creation]
FOLDS = [reduction, normalisation, normalisation, contraction, group_sums, scan, statistic]
SHIFTS = [stencil, stencil, joining]
INDEXING = [selection, selection, gather, gather, positions, ordering]
WRITES = [assignment, update, overlap, output, masked_write, scatter]
CONTROL = [loop, loop, branch, evaluation, recurrence]
