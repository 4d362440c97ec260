"""Chooses what a fused function sees in place of the modules, functions and methods that it names.

- NumPy, and any other installed library, is seen through a `StandIn`. That keeps `np.zeros` lazy,
  and gives real arrays to functions that Spelter does not compile.
- A function of the user's own is seen as a copy that has stand-ins in turn.
- Everything else, the standard library included, is seen as it is.
"""

import contextlib
import sys
from types import CellType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any

import numpy as np

from spelter import _native
from spelter._fuse import bytecode


class _Findings:
    """What preparing one function, and those in its closure, has turned up."""

    def __init__(self) -> None:
        # An object, one of its attributes, and the value that a stand-in relies on it to have.
        self.guards: list[tuple[Any, str, Any]] = []
        # The globals and cells that hold arrays, which may be other names for arguments.
        self.arrays: dict[tuple[int, str], tuple[Any, str]] = {}
        self.functions: set[FunctionType] = set()


# The packages that have fused functions. Their code is the user's, even if it is installed.
_FUSING: set[str] = set()
_UNBOUND = object()
# A method of such a name is almost always a built-in container's or a string's.
_EVERYDAY_METHODS = {*dir(list), *dir(dict), *dir(set), *dir(str)} - {"copy", "partition"}
_NUMPY = _native.Lookup(sys.modules, {}, "numpy", False, "")


def _module_name(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    if isinstance(thing, MethodDescriptorType):
        return thing.__objclass__.__module__
    name = getattr(thing, "__module__", None)
    return name if isinstance(name, str) else type(thing).__module__


def is_users(names: dict[str, Any]) -> bool:
    """Whether the code with these globals is not a library's."""
    package = str(names.get("__name__")).partition(".")[0]
    return package in _FUSING or not _is_installed(package, "")


def is_library(thing: Any, package: str = "") -> bool:
    """Whether `thing` comes from an installed package other than Spelter and `package`."""
    return _is_installed(_module_name(thing).partition(".")[0], package)


def _is_installed(name: str, package: str) -> bool:
    # `json` is the one standard module that is often given scalars and insists on their type.
    if name in ("numpy", "json"):
        return True
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    installed = "site-packages" in file or "dist-packages" in file
    return installed and name not in ("spelter", "__main__", package)


def prepare(thing: Any, called: bool, package: str | None) -> tuple[Any, ...]:
    """`thing`, what code in `package` sees for it, the guards on that, and the arrays it names.

    Only a function that is about to be `called` is replaced, so one that is passed on, compared
    or pickled keeps its identity. The fused function itself has no `package`.
    """
    found = _Findings()
    if package is None and type(thing) is FunctionType and _package_of(thing) != "numpy":
        _FUSING.add(_package_of(thing))
        seen = thing if _package_of(thing) == "spelter" else _copy(thing, found)
    else:
        seen = _seen_as(thing, called, package or "", found)
    return thing, seen, found.guards, list(found.arrays.values())


def _is_left_alone(package: str) -> bool:
    is_standard = package in sys.stdlib_module_names and not _is_installed(package, "")
    return is_standard or package == "spelter"


def _package_of(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def _seen_as(thing: Any, called: bool, package: str, found: _Findings) -> Any:
    if type(thing) is ModuleType:
        return _native.stand_in(thing) if is_library(thing, package) else thing
    if not called or not callable(thing) or issubclass(type(thing), _native.Fused):
        return thing
    # A compiled function, such as Numba's, may claim the module of the user's original.
    is_instance = not isinstance(thing, type) and is_library(type(thing), package)
    if is_instance or is_library(thing, package):
        return _native.stand_in(thing)
    if type(thing) is not FunctionType or thing in found.functions:
        return thing
    return thing if _is_left_alone(_package_of(thing)) else _copy(thing, found)


def _copy(function: FunctionType, found: _Findings) -> FunctionType:
    """`function` with stand-ins for its globals, closure and defaults."""
    code, package, guards = function.__code__, _package_of(function), found.guards
    found.functions.add(function)
    names, builtins = function.__globals__, function.__builtins__  # type: ignore[attr-defined]

    def reroute(name: str, called: bool) -> Any:
        value = names.get(name, _UNBOUND)
        if isinstance(value, np.ndarray):
            found.arrays[id(names), name] = names, name
        if value is _UNBOUND:
            wanted = name not in builtins
        elif type(value) is ModuleType:
            wanted = is_library(value, package)
        else:
            wanted = called and (not isinstance(value, type) or is_library(value, package))
        return _native.Lookup(names, builtins, name, called, package) if wanted else None

    def reroute_method(name: str, owner: str | None) -> Any:
        module = names.get(owner or "")
        if type(module) is ModuleType:
            wanted = not _is_left_alone(module.__name__.partition(".")[0])
        else:
            wanted = name not in _EVERYDAY_METHODS
        return _native.MethodLookup(name, package) if wanted else None

    def seen_as(thing: Any) -> Any:
        is_routine = hasattr(thing, "__name__") and not isinstance(thing, type)
        return _seen_as(thing, is_routine, package, found)

    def cell_for(name: str, cell: CellType) -> CellType:
        with contextlib.suppress(ValueError):  # the cell is still empty
            value = cell.cell_contents
            if isinstance(value, np.ndarray):
                found.arrays[id(cell), name] = cell, name
            may_change = callable(value) or type(value) is ModuleType
            if may_change and name not in assigned and (seen := seen_as(value)) is not value:
                guards.append((cell, "cell_contents", value))
                return CellType(seen)
        return cell

    def default_for(value: Any) -> Any:
        return seen_as(value) if type(value) is ModuleType else value

    assigned = bytecode.assigned_cells(code) if code.co_freevars and bytecode.KNOWN else set()
    cells, defaults = function.__closure__ or (), function.__defaults__ or ()
    keywords = function.__kwdefaults__ or {}
    new_code = bytecode.rerouted(code, reroute, reroute_method, _NUMPY) if bytecode.KNOWN else code
    new_cells = tuple(map(cell_for, code.co_freevars, cells)) if bytecode.KNOWN else cells
    old = (code, *cells, *defaults, *keywords.values())
    new = (new_code, *new_cells, *map(default_for, (*defaults, *keywords.values())))
    if all(after is before for after, before in zip(new, old, strict=True)):
        return function

    # Reloading a module in a notebook changes its functions in place.
    guards.append((function, "__code__", code))
    if defaults:
        guards.append((function, "__defaults__", defaults))
    new_defaults = tuple(map(default_for, defaults)) or None
    copy = FunctionType(new_code, names, function.__name__, new_defaults, new_cells or None)
    copy.__kwdefaults__ = {name: default_for(value) for name, value in keywords.items()} or None
    copy.__qualname__, copy.__dict__ = function.__qualname__, function.__dict__
    return copy
