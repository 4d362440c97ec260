"""Collects a program in the IR's text form, one `let` for each operation."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NoReturn, TypeVar

from spelter._kernel.errors import Fault, Place, UnsupportedError, mark
from spelter._kernel.values import BOOL, FALSE, TRUE, Scalar, Type, Value, constant, scalars

T = TypeVar("T")

MAX_OPERATIONS = 200_000
COSTLY = 20
"""Work of more instructions than this is skipped where no row needs it."""


class UnreachableError(Exception):
    """Every row that gets here has raised, so translation of this path ends."""


class Scope:
    __slots__ = ("cost", "lines", "names")

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: set[str] = set()
        self.cost = 0
        """Above `COSTLY` also if it may fault or loop: then only rows that reach it may run it."""

    def text(self, result: str) -> str:
        return "\n".join([*self.lines, result])

    def defines(self, value: Value) -> list[Scalar]:
        return list(
            {each.text: each for each in scalars(value) if each.text in self.names}.values()
        )


def struct(fields: Iterable[object]) -> str:
    """A struct needs a field, so it gets one if it has none."""
    return "{" + (", ".join(map(str, fields)) or "false") + "}"


def zero(like: Scalar) -> Scalar:
    return constant(0, like.type)


class Writer:
    def __init__(self, place: Place) -> None:
        self.place = place
        """The Python line that is being translated."""
        self.scope = Scope()
        self.functions: dict[str, str] = {}
        """The name of each function that the program defines first, by its text."""
        self.first_fault: Fault | None = None
        self.out = ""
        """The name of the latest state of a generator's appender."""
        self.conditions: tuple[Scalar, ...] = ()
        """Those of each `only_if` that is being written, within the innermost loop."""
        self._count = 0
        self._implied: dict[tuple[str, bool], list[tuple[str, bool]]] = {}
        """What a condition's being true or false says of others."""

    def name(self) -> str:
        self._count += 1
        if self._count > MAX_OPERATIONS:
            raise UnsupportedError(f"expand to more than {MAX_OPERATIONS} operations")
        return f"v{self._count}"

    def bind(self, name: str, text: str, cost: int = 1, comment: str = "") -> None:
        self.scope.lines.append(f"let {name} = {text};{comment}")
        self.scope.names.add(name)
        self.scope.cost += cost

    def let(self, text: str, type: Type, cost: int = 1, natural: bool = False) -> Scalar:
        self.bind(name := self.name(), text, cost)
        return Scalar(name, type, natural=natural)

    def let_or_raise(self, text: str, type: Type, kind: type[BaseException], why: str) -> Scalar:
        """For an operation that may fault."""
        comment = mark(Fault(kind, why, self.place))
        self.bind(name := self.name(), text, COSTLY + 1, f" {comment}")
        return Scalar(name, type)

    def require(self, holds: Scalar, kind: type[BaseException], why: str) -> None:
        if not holds.known:
            self.let_or_raise(f"assert({holds})", BOOL, kind, why)
        if holds.known is False:
            self.first_fault = self.first_fault or Fault(kind, why, self.place)
            raise UnreachableError

    def check(self, holds: Scalar, kind: type[BaseException], why: str) -> None:
        """As `require`, if what follows is safe without it. It needs no branch around it."""
        if holds.known is not None:
            return self.require(holds, kind, why)
        passes = " | ".join([str(holds), *(f"!{each}" for each in self.conditions)])
        self.bind(self.name(), f"assert({passes})", 1, f" {mark(Fault(kind, why, self.place))}")

    def append(self, item: str, which: int | None = None) -> None:
        """To the appender, or to one of a pair. It too needs no branch, which would often be
        mispredicted."""
        is_reached = reduce(self.both, self.conditions, TRUE)
        before, self.out = self.out, self.name()
        own = before if which is None else f"{before}.${which}"
        merged = f"merge({own}, {item})"
        merged = merged if is_reached.known else f"if({is_reached}, {merged}, {own})"
        if which is not None:
            merged = struct(merged if at == which else f"{before}.${at}" for at in range(2))
        self.bind(self.out, merged)

    def fail(self, kind: type[BaseException], why: str) -> NoReturn:
        """Raises for the rows that get here, if any do."""
        self.require(FALSE, kind, why)
        raise UnreachableError

    def test(self, text: str) -> Scalar:
        return self.let(text, BOOL)

    def both(self, a: Scalar, b: Scalar) -> Scalar:
        if a.known is None and b.known is None:
            return self._implying(self.test(f"{a} & {b}"), True, a, b)
        return FALSE if a.known is False or b.known is False else b if a.known else a

    def either(self, a: Scalar, b: Scalar) -> Scalar:
        if a.known is None and b.known is None:
            return self._implying(self.test(f"{a} | {b}"), False, a, b)
        return TRUE if a.known or b.known else a if a.known is None else b

    def negation(self, a: Scalar) -> Scalar:
        if a.known is not None:
            return constant(not a.known)
        opposite = self.test(f"!{a}")
        self._implied |= {(opposite.text, it): [(a.text, not it)] for it in (False, True)}
        return opposite

    def _implying(self, whole: Scalar, truth: bool, *parts: Scalar) -> Scalar:
        self._implied[whole.text, truth] = [(part.text, truth) for part in parts]
        return whole

    def proved_by(self, condition: Scalar, truth: bool) -> set[str]:
        """The names of the conditions that hold wherever this one is `truth`."""
        facts, pending = set[tuple[str, bool]](), [(condition.text, truth)]
        while pending:
            if (fact := pending.pop()) not in facts:
                facts.add(fact)
                pending += self._implied.get(fact, [])
        return {name for name, holds in facts if holds}

    def select(self, condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
        """`a` and `b` have one type."""
        if condition.known is not None or a == b:
            return a if condition.known else b
        return self.let(f"select({condition}, {a}, {b})", a.type, natural=a.natural and b.natural)

    def apart(self, write: Callable[[], T]) -> tuple[Scope, T]:
        """Runs `write` with a scope of its own, which the caller places."""
        outer, self.scope = self.scope, Scope()
        try:
            return self.scope, write()
        finally:
            self.scope = outer

    def only_if(self, condition: Scalar, write: Callable[[], T]) -> T:
        """Runs `write` for the rows where `condition` holds. The others get no matter what."""
        if condition.known:
            return write()
        outer, out = self.conditions, self.out
        self.conditions += (condition,)
        try:
            inner, result = self.apart(write)
        finally:
            self.conditions = outer
        if inner.cost <= COSTLY:
            self.scope.lines += inner.lines
            self.scope.names |= inner.names
            self.scope.cost += inner.cost
        else:
            used = inner.defines(result)
            taken, skipped = [*map(str, used)], [str(zero(each)) for each in used]
            if self.out != out:
                taken, skipped = [*taken, self.out], [*skipped, out]
            sides = f"(\n{inner.text(struct(taken))}), {struct(skipped)}"
            self.unpack(f"if({condition}, {sides})", taken, inner.cost)
        return result

    def unpack(self, text: str, fields: list[str], cost: int = 0, first: int = 0) -> None:
        """Gives the fields of a struct, from `first` on, the names that `fields` have."""
        self.bind(whole := self.name(), text, cost)
        for index, field in enumerate(fields, first):
            self.bind(field, f"{whole}.${index}", cost=0)

    def function(self, text: str) -> str:
        return self.functions.setdefault(text, f"function{len(self.functions)}")

    def program(self, parameters: list[str], result: str) -> str:
        functions = [f"let {name} = ({text});" for text, name in self.functions.items()]
        return "\n".join([f"|{', '.join(parameters)}|", *functions, self.scope.text(result)])
