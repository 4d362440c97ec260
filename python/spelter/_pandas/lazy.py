"""The proxies for frames, series and their parts, and the way from a call of theirs to pandas.

A frame or a series has a plan, a real *twin*, or both. While anything else can see the twin, that
is the truth: the plan is read from it again once it has changed, and changes are written at once.
"""

import re
import sys
from collections.abc import Callable
from typing import Any, ClassVar

import pandas as pd

from spelter import _native
from spelter._fuse.proxies import Proxy, Refused, Session
from spelter._pandas import memory
from spelter._pandas.plans import Plan, plan_of_real

Method = Callable[..., Any]
NOT_COMPILED = "it is not compiled"
LEAST_LAZY = 4096
"""pandas is quicker with fewer rows, as those of each group in a loop may be."""
_MOST_SLICES = 16
_KEYWORD = re.compile(r"unexpected keyword argument '(\w+)'")


def attempted(compiled: Method, /, *args: Any, **keywords: Any) -> Any:
    """Whatever goes wrong, pandas may know better, so it is all a refusal."""
    try:
        result = compiled(*args, **keywords)
        return wrapped(result) if type(result) is Plan else result
    except (Refused, _native.StrictError, MemoryError):
        raise
    except Exception as error:
        keyword = _KEYWORD.search(str(error))
        why = f"the keyword `{keyword[1]}`" if keyword else "it"
        detail = "" if keyword else f" for these arguments ({type(error).__name__}: {error})"
    raise Refused(f"{why} is not compiled{detail}")


def call_or_hand_over(
    name: str,
    compiled: Method | None,
    real: Method,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    why: str | None = NOT_COMPILED
    if compiled and _native.is_fusing():
        try:
            return attempted(compiled, *args, **keywords)
        except Refused as refusal:
            why = str(refusal) or None
    if name in ("setitem", "update") or keywords.get("inplace"):
        args[0]._release()
    return _native.on_real_objects(name, real, args, keywords, why)


def directly(name: str, real: Method, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """What pandas gives. A small frame or series stays real."""
    result = _native.on_real_objects(name, real, args, keywords, None)
    is_small = type(result) in BOTH and len(result._twin) < LEAST_LAZY
    return result._twin if is_small else result


def is_looping() -> bool:
    """Counts a slice. After many, it is quicker to compute a frame once, and cut that."""
    notes = _native.session().notes
    notes["slices"] = notes.get("slices", 0) + 1
    return notes["slices"] > _MOST_SLICES


def before_write(real: Any) -> None:
    """Lets pandas write to a real object in place, if a view could tell that from a copy."""
    session, real = _native.session(), getattr(real, "obj", real) if _is_indexer(real) else real
    if session is None or not (session.proxies or session.guards):
        return
    if isinstance(real, pd.api.extensions.ExtensionArray):
        session.settle()
    elif isinstance(real, pd.DataFrame | pd.Series):
        shared = [it for it in real._mgr.blocks if it.refs.has_reference()]
        if shared and (_lazy_views(session) or any(memory.is_viewed(it, session) for it in shared)):
            del shared
            session.settle()


def _is_indexer(thing: Any) -> bool:
    return type(thing).__module__ == "pandas.core.indexing"


def _lazy_views(session: Session) -> list[Plan]:
    """The plans of the arrays that are views, and have not been evaluated."""
    views = (it() for it in session.notes.get("views", ()))
    return [it._known for it in views if it is not None and it._array is None]


def reads(*args: Any, **keywords: Any) -> Any:
    """What only asks for values is done on the real object, and is no hand-over."""
    raise Refused


class Lazy(Proxy):
    __slots__ = ()
    __pandas_priority__ = __array_priority__ = 5000
    _library = "pandas"
    _methods: ClassVar[dict[str, Method]]
    _properties: ClassVar[dict[str, Method]]

    def __init_subclass__(cls) -> None:
        cls._methods, cls._properties = {}, {}

    @classmethod
    def _offered(cls, function: Method, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        from spelter._pandas import calls

        return calls.offered(function, args, keywords)

    def _plan(self) -> Any:
        """What its compiled methods are given."""
        raise NotImplementedError

    def _call(self, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        def real(own: Any, /, *args: Any, **keywords: Any) -> Any:
            return getattr(own, name)(*args, **keywords)

        compiled = self._methods.get(name)
        return call_or_hand_over(name.strip("_"), compiled, real, (self, *args), keywords)

    def _attribute(self, name: str) -> Any:
        compiled = self._properties.get(name)
        return call_or_hand_over(name, compiled, lambda own: getattr(own, name), (self,), {})

    def __getattr__(self, name: str) -> Any:
        if name in self._methods:
            return lambda *args, **keywords: self._call(name, args, keywords)
        if name.startswith("__"):
            raise AttributeError(name)
        return self._attribute(name)

    def __dir__(self) -> list[str]:
        return dir(self._real())

    def __repr__(self) -> str:
        return repr(self._real())

    def __str__(self) -> str:
        return str(self._real())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._real().__reduce_ex__(protocol)


def forward(kind: type[Lazy], names: Any) -> None:
    """Gives a class these methods, which Python may look up on it alone."""

    def method(name: str) -> Method:
        def call(self: Lazy, /, *args: Any, **keywords: Any) -> Any:
            return self._call(name, args, keywords)

        call.__name__ = name
        return call

    for name in names:
        if name not in vars(kind):
            setattr(kind, name, method(name))


def _on_plan(function: Method) -> Method:
    return lambda own, /, *args, **keywords: function(own._plan(), *args, **keywords)


def method(names: str, *kinds: type[Lazy], takes_proxy: bool = False) -> Callable[[Any], Any]:
    """Has a function of a plan compile these methods."""

    def add(function: Method) -> Method:
        for kind in kinds:
            compiled = function if takes_proxy else _on_plan(function)
            kind._methods.update(dict.fromkeys(names.split(), compiled))
        return function

    return add


def attribute(names: str, *kinds: type[Lazy], takes_proxy: bool = False) -> Callable[[Any], Any]:
    def add(function: Method) -> Method:
        for kind in kinds:
            compiled = function if takes_proxy else _on_plan(function)
            kind._properties.update(dict.fromkeys(names.split(), compiled))
        return function

    return add


def _mark(real: Any) -> list[Any]:
    """What changes if it does. A plan shares its blocks, so a write has to replace one."""
    manager = real._mgr
    mark = [manager, real._attrs, len(real._attrs) > 0, real._flags.allows_duplicate_labels]
    for axis in manager.axes:
        mark += (axis, *axis.names)
    mark += (block.values for block in manager.blocks)
    return [*mark, real._name] if real.ndim == 1 else mark


class Tabular(Lazy):
    """A frame or a series."""

    __slots__ = ("_known", "_mark", "_twin")
    _known: Plan | None
    _mark: list[Any]
    _twin: Any

    def __init__(self, plan: Plan | None, twin: Any = None) -> None:
        self._set(plan, twin)
        self._enlist()

    def _set(self, plan: Plan | None, twin: Any) -> None:
        object.__setattr__(self, "_known", plan)
        object.__setattr__(self, "_twin", twin)
        object.__setattr__(self, "_mark", [] if plan is None or twin is None else _mark(twin))

    def _plan(self) -> Plan:
        if self._twin is not None:
            now = _mark(self._twin) if self._known else None
            if not now or len(now) != len(self._mark) or any(map(_is_not, now, self._mark)):
                self._set(plan_of_real(self._twin), self._twin)
        assert self._known is not None
        return self._known

    def _real(self) -> Any:
        if self._twin is None:
            self._set(None, self._plan().evaluated())
        return self._twin

    def _identity(self) -> Any:
        return self if self._twin is None else self._twin

    def _as_array(self) -> Any:
        values = self.to_numpy()
        return values._real() if _native.is_proxy(values) else values

    def _is_seen(self) -> bool:
        return self._twin is not None and sys.getrefcount(self._twin) > 2

    def _release(self) -> None:
        """Before pandas writes to the twin, which would otherwise have to copy what it changes."""
        self._settle()
        before_write(self._twin)

    def _settle(self) -> None:
        self._set(None, self._real())

    def _overwrite(self, plan: Plan) -> None:
        """As `_become`, where pandas writes in place. If a view could tell, pandas has to."""
        old, session = self._plan(), _native.session()
        views = _lazy_views(session)
        viewed = {id(block.refs) for it in views if (block := it.shared(it.column))}
        for column in set(old.columns).difference(plan.columns):
            if any(it.column is column and it.memory.blocks is old.memory.blocks for it in views):
                raise Refused
            block = old.shared(column)
            if block and (id(block.refs) in viewed or memory.is_viewed(block, session)):
                raise Refused
        self._become(plan)

    def _become(self, plan: Plan) -> None:
        if not self._is_seen():
            self._set(plan, None)
            if plan.is_large:
                self._real()
            return
        old, twin = self._plan(), self._twin
        has_same_rows = (old.rows, old.order, old.index) == (plan.rows, plan.order, plan.index)
        if plan.labels is None or not has_same_rows or plan.names[: len(old.names)] != old.names:
            twin._update_inplace(plan.evaluated())
            if plan.labels is None:
                twin.name = plan.name
            self._set(None, twin)
            return
        before = dict(enumerate(old.columns))
        places = [at for at, column in enumerate(plan.columns) if before.get(at) is not column]
        changed, columns = plan.picked(places).evaluated(), plan.columns.copy()
        stored = plan_of_real(changed)
        for number, at in enumerate(places):
            twin[plan.names[at]] = changed._ixs(number, axis=1)
            columns[at] = stored.columns[number]
        self._set(plan.holding(*columns) if stored.rows is plan.rows else None, twin)


def _is_not(a: Any, b: Any) -> bool:
    return a is not b


class Frame(Tabular):
    __slots__ = ()
    __class__ = property(lambda self: pd.DataFrame)  # type: ignore[assignment]
    ndim = 2


class Series(Tabular):
    __slots__ = ()
    __class__ = property(lambda self: pd.Series)  # type: ignore[assignment]
    ndim = 1


BOTH = Frame, Series


class Part(Lazy):
    """What is reached through a frame or a series, such as its `.str` or a `groupby`."""

    __slots__ = ("_make", "_owner")

    def __init__(self, owner: Lazy, make: Method) -> None:
        """`make` gives the real one for the real owner."""
        object.__setattr__(self, "_owner", owner)
        object.__setattr__(self, "_make", make)
        self._enlist()

    _owner: Any
    _make: Method

    __class__ = property(lambda self: type(self._real()))  # type: ignore[assignment]

    def _plan(self) -> Any:
        return self._owner._plan()

    def _real(self) -> Any:
        return self._make(self._owner._real())

    def _settle(self) -> None:
        """Its owner has all the data."""

    def _release(self) -> None:
        self._owner._release()

    def __setattr__(self, name: str, value: Any) -> None:
        _native.on_real_objects(name, setattr, (self, name, value), None, None)


def wrapped(plan: Plan) -> Tabular:
    proxy = Series(plan) if plan.labels is None else Frame(plan.within(plan.memory.shallow()))
    if plan.is_large:
        proxy._real()
    return proxy


def lazily(real: Any) -> Any:
    """A proxy for a real frame or series, in a fused call."""
    kind = {pd.DataFrame: Frame, pd.Series: Series}.get(type(real))
    return kind(None, real) if kind and _native.is_fusing() else real


def tabular(thing: Any) -> Tabular | None:
    """The proxy that it is or has, if it is a frame or a series."""
    thing = lazily(thing)
    return thing if type(thing) in BOTH else None


def plan_of(thing: Any) -> Plan:
    if (proxy := tabular(thing)) is None:
        raise Refused(f"it is not compiled for a `{type(thing).__name__}`")
    return proxy._plan()


def plain(thing: Any) -> Any:
    """An option, with real objects for any lazy scalars, arrays and indexes in it."""
    if type(thing) in (list, tuple):
        return type(thing)(map(plain, thing))
    if type(thing) is dict:
        return {plain(key): plain(item) for key, item in thing.items()}
    if type(thing) not in BOTH and _native.is_proxy(thing):
        thing = thing._real()
    return _native.plain(thing) if type(thing) is _native.Array else thing


def require(is_compiled: Any, what: str = "this option") -> None:
    if not is_compiled:
        raise Refused(f"{what} is not compiled")


def listed(labels: Any) -> list[Any]:
    labels = plain(labels)
    return list(labels) if isinstance(labels, list | pd.Index) else [labels]


def is_across(axis: Any, plan: Plan) -> bool:
    """Whether this axis is that of the columns."""
    require(axis in (0, "index", "rows") or (axis in (1, "columns") and plan.labels), "this axis")
    return axis in (1, "columns")
