"""Chooses what a call, a subscript, an assignment or an operator of a fused function acts on.

- What is foreign is reached through a stand-in. That keeps `np.zeros` lazy, and gives real arrays
  to all that Spelter does not compile.
- A function of the user's own is called as a copy that has hooks in turn.
- What is neutral is used as it is.

The extension deals with the common cases, and remembers the answers that it gets here.
"""

import builtins
import contextlib
import functools
import itertools
import operator
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from spelter import _native
from spelter._fuse import hooks, origins, proxies
from spelter._fuse.bytecode import Listing
from spelter._native import CALLEE, IDENTITY, OWNER

hooked, origin_of_module = hooks.hooked, origins.of_module
kind_of_library = origins.kind_of_library
kind_of_class, is_in_pandas = origins.kind_of_class, origins.is_in_pandas

_IMPORT_FLAGS = 2 if sys.version_info >= (3, 15) else 0
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_OPERATORS: dict[str, Callable[..., Any]] = {
    f"__{name}__": getattr(operator, f"__{name}__")
    for name in (
        *_ARITHMETIC,
        *(f"i{name}" for name in _ARITHMETIC),
        *("lt", "le", "eq", "ne", "gt", "ge", "contains", "getitem", "setitem", "delitem"),
    )
} | {"__setattr__": setattr}
# A name of one of these is not expected to become an array's, as that of a number may.
_ROUTINES = {type(len), np.ufunc, type(np.sum)}
_INERT = {bool, int, float, complex, str, *_ROUTINES}


class _Owner:
    """Takes the place of an object for one subscript, assignment or operator."""

    __slots__ = ("real",)

    def __init__(self, real: Any) -> None:
        object.__setattr__(self, "real", real)


def _owner_class(method_for: Callable[[str, Callable[..., Any]], Any]) -> type:
    methods = {name: method_for(name, function) for name, function in _OPERATORS.items()}
    return type("Owner", (_Owner,), {"__slots__": (), **methods})


def _handing_over(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    stand_in = _native.stand_in(function)

    def assign(owner: Any, *operands: Any) -> None:
        proxies.before_write(owner.real)
        stand_in(owner.real, *operands)

    return assign if name == "__setitem__" else lambda owner, *rest: stand_in(owner.real, *rest)


def _hooking(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def method(owner: Any, *operands: Any) -> Any:
        real = owner.real
        if name == "__setattr__" and _iterates(type(real)):
            operands = operands[0], _native.plain(operands[1])
        if name == "__setattr__" and type(real).__setattr__ is object.__setattr__:
            found = _defined(type(real), operands[0])
            if type(found) is property and found.fset:
                return CALLEE[found.fset](real, operands[1])
        # Python asks an operand of a subclass first, and goes on after `NotImplemented`.
        has_rival = type(operands[0]) is not type(real) and isinstance(operands[0], type(real))
        own = None if has_rival else _method_of(type(real), name)
        result = CALLEE[own](real, *operands) if own else NotImplemented
        return function(real, *operands) if result is NotImplemented else result

    return method


class PropertyOwner(_Owner):
    """Takes the place of an object while one of its `properties_of` is read."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        real = object.__getattribute__(self, "real")
        found = _defined(type(real), name)
        if type(found) is property:
            return CALLEE[found.fget](real)
        if name not in vars(real):
            vars(real)[name] = CALLEE[found.func](real)
        return vars(real)[name]


Foreign, _Users = _owner_class(_handing_over), _owner_class(_hooking)


def _join(owner: Any, key: Any) -> Any:
    from spelter._functions.joiners import join

    return join(owner.real, key)


_Joiner = type("Owner", (Foreign,), {"__slots__": (), "__getitem__": _join})


def _defined(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ or () if name in vars(base)), None)


def _method_of(kind: type, name: str) -> FunctionType | None:
    """The special method that instances have, if it is written in Python."""
    found = _defined(kind, name)
    return found if type(found) is FunctionType else None


def _is_users(function: Any) -> bool:
    return (
        type(function) is FunctionType and origins.of_module(function.__module__) == origins.USERS
    )


def _iterates(kind: type) -> bool:
    """Built-ins would run these methods without hooks, so such an object holds only real arrays."""
    return any(_is_users(_defined(kind, name)) for name in ("__iter__", "__next__"))


def properties_of(kind: type) -> set[str]:
    """The attributes of an instance that are read by just calling a function of the user's."""
    if _defined(kind, "__getattr__") or _method_of(kind, "__getattribute__"):
        return set()
    found = {name: it for base in (kind.__mro__ or ())[::-1] for name, it in vars(base).items()}
    getters = {property: "fget", functools.cached_property: "func"}
    return {
        name
        for name, it in found.items()
        if type(it) in getters and _is_users(getattr(it, getters[type(it)]))
    }


def methods_of_ufunc(ufunc: np.ufunc) -> dict[str, Any]:
    names = ("reduce", "accumulate", "reduceat", "outer", "at")
    return {name: _native.stand_in(getattr(ufunc, name)) for name in names}


def owner_for(kind: type) -> type | None:
    """What wraps an instance of `kind` whose item, attribute or operator is used, if anything."""
    # NumPy's own arrays and scalars know how to ask a lazy array.
    if kind is np.ndarray or issubclass(kind, np.number | np.bool_):
        return None
    if kind in (type(np.r_), type(np.c_)):
        return _Joiner
    if is_foreign(kind):
        return Foreign
    has_code = any(_is_users(_defined(kind, name)) for name in _OPERATORS)
    return _Users if has_code or _iterates(kind) or properties_of(kind) else None


def is_ours(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] == "spelter"


def is_foreign(kind: type) -> bool:
    return origins.of_class(kind) == origins.FOREIGN


def _with_first(hook: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*(hook[first] for first in args[:1]), *args[1:], **kwargs)


def _with_key(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if "key" in kwargs:
        kwargs["key"] = CALLEE[kwargs["key"]]
    return function(*args, **kwargs)


def matching_twins(method: Any) -> Callable[..., Any]:
    """A method that seeks an item, for which an argument and the caller's array are one."""
    return lambda *args: method(
        *(_native.twin_among(method.__self__, first) for first in args[:1]), *args[1:]
    )


def given_originals(compiler: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: compiler(*map(_as_written, args), **kwargs)


def _as_written(thing: Any) -> Any:
    if type(thing) is not FunctionType or hooks.original(thing.__code__) is thing.__code__:
        return thing
    code = hooks.original(thing.__code__)
    copy = FunctionType(code, thing.__globals__, None, thing.__defaults__, thing.__closure__)
    copy.__kwdefaults__ = thing.__kwdefaults__
    return copy


# The neutral functions that could tell a lazy array, or pass it to foreign code. By their `id`.
_REPLACEMENTS: dict[int, Any] = {
    id(id): functools.partial(_with_first, IDENTITY, id),
    id(len): _native.length,
    id(type): _native.type_of,
    id(isinstance): _native.is_instance,
    **{id(it): functools.partial(_with_key, it) for it in (sorted, min, max)},
    **{id(it): functools.partial(_with_first, OWNER, it) for it in _OPERATORS.values()},
    **{
        id(it): functools.partial(_with_first, CALLEE, it)
        for it in (map, filter, itertools.starmap, functools.reduce, operator.call)
    },
}


def _construct(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    made: Any = object.__new__(kind)
    if (result := CALLEE[made.__init__](*args, **kwargs)) is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return made


def callee_for(thing: Any) -> tuple[Any, bool]:
    """What is called for something other than a Python function, and whether to remember that."""
    kind: Any = type(thing)
    if id(thing) in _REPLACEMENTS:
        return _REPLACEMENTS[id(thing)], True
    if kind is functools.partial:
        return functools.partial(CALLEE[thing.func], *thing.args, **thing.keywords), False
    if issubclass(kind, type):
        return _constructor(thing)
    if call := _method_of(kind, "__call__"):
        if _is_users(call):
            return MethodType(CALLEE[call], thing), False
    elif not callable(thing):
        return thing, False
    elif kind.__module__ == "builtins" and not is_foreign(kind):
        return _compiled(thing)
    # A cache or a compiled function may claim the module of the user's original.
    is_named = isinstance(getattr(thing, "__name__", None), str)
    module = getattr(thing, "__module__", None) or kind.__module__
    return _native.stand_in(thing), is_named and origins.of_module(module) == origins.FOREIGN


def _compiled(function: Any) -> tuple[Any, bool]:
    owner = getattr(function, "__self__", None)
    if kind := getattr(function, "__objclass__", None):
        is_neutral = kind is not float and not is_foreign(kind)
    elif owner is None or isinstance(owner, ModuleType):
        is_neutral = origins.of_module(getattr(function, "__module__", None)) == origins.NEUTRAL
    else:
        is_neutral = not is_foreign(owner if isinstance(owner, type) else type(owner))
    is_lasting = owner is None or isinstance(owner, ModuleType)
    return function if is_neutral else _native.stand_in(function), is_lasting


def _constructor(kind: Any) -> tuple[Any, bool]:
    init = _method_of(kind, "__init__")
    is_plain = kind.__new__ is object.__new__ and type(kind).__call__ is type.__call__
    is_users = origins.of_module(kind.__module__) == origins.USERS
    if is_users and init and is_plain:
        return functools.partial(_construct, kind), False
    return _native.stand_in(kind) if is_foreign(kind) else kind, not is_users


def prepare(thing: Any) -> tuple[Any, ...]:
    """`thing`, the body that runs when it is fused, the guards on that, and the arrays it names.

    A guard is an object, one of its attributes, and the value that the body relies on it to have.
    """
    origins.claim(thing)
    if type(thing) is not FunctionType or str(thing.__module__).startswith(("numpy", "spelter.")):
        return thing, CALLEE[thing], [], []
    # Reloading a module in a notebook changes its functions in place.
    names = ("__code__", "__defaults__", "__kwdefaults__")
    guards = [(thing, name, getattr(thing, name)) for name in names]
    return thing, _native.with_hooks(thing), guards, _named_arrays(thing, set())


def _named_arrays(function: FunctionType, seen: set[FunctionType]) -> list[tuple[Any, str]]:
    """The globals, cells and defaults that may lead to other names for the arguments."""
    seen.add(function)
    code, names = function.__code__, function.__globals__
    own = (it for it in global_names(code) if it in names or not hasattr(builtins, it))
    places: list[tuple[Any, str, Any]] = [(names, it, names.get(it)) for it in own]
    places += [(sys.modules, it, None) for it in imported_by(function)]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # the cell is still empty
            places.append((cell, "cell_contents", cell.cell_contents))
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    if any(type(it) not in _INERT and it is not None for it in defaults):
        places += [(function, name, defaults) for name in ("__defaults__", "__kwdefaults__")]
    found = []
    for holder, name, value in places:
        kind = type(value)
        if kind is FunctionType:
            is_new = value not in seen and origins.of_module(value.__module__) == origins.USERS
            found += _named_arrays(value, seen) if is_new else []
        elif kind is ModuleType or issubclass(kind, type):
            module = value.__name__ if kind is ModuleType else value.__module__
            found += [(holder, name)] if origins.of_module(module) == origins.USERS else []
        elif kind not in _ROUTINES:
            found.append((holder, name))
    return found


def global_names(code: CodeType) -> tuple[str, ...]:
    """The globals that `code`, and the code nested in it, reads."""
    loads = (it for it in Listing(code).instructions if it.name == "LOAD_GLOBAL")
    nested = (global_names(it) for it in code.co_consts if type(it) is CodeType)
    return tuple({code.co_names[it.argument >> 1] for it in loads}.union(*nested))


def imports(code: CodeType) -> tuple[str, ...]:
    """The packages that `code`, and the code nested in it, imports from. Its own has no name."""
    listing, names = Listing(hooks.original(code)), set()
    for level, it in zip(listing.instructions, listing.instructions[2:], strict=False):
        if it.name == "IMPORT_NAME":
            dots = code.co_consts[level.argument] if level.name == "LOAD_CONST" else level.argument
            names.add("" if dots else code.co_names[it.argument >> _IMPORT_FLAGS].partition(".")[0])
    return tuple(names.union(*(imports(it) for it in code.co_consts if type(it) is CodeType)))


def imported_by(function: FunctionType) -> tuple[str, ...]:
    own = str(function.__module__).partition(".")[0]
    return tuple(name or own for name in imports(function.__code__))
