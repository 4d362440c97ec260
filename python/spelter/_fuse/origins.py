"""Whose code something is. That decides whether it is given lazy arrays or real ones."""

import sys
from typing import Any

from spelter import _native

# The user's code is rewritten. A neutral module only holds, compares, prints or passes on what it
# is given, so it cannot tell a lazy array from a real one. All else gets real arrays.
USERS, NEUTRAL, FOREIGN = range(3)
OTHER, FRAME, PROXY = range(3)

_NEUTRAL = {
    *("abc", "bisect", "builtins", "collections", "contextlib", "copy", "dataclasses", "enum"),
    *("functools", "heapq", "itertools", "logging", "math", "operator", "pickle", "pprint"),
    *("random", "spelter", "types", "typing", "weakref"),
}
_HEAP_TYPE = 1 << 9
# The packages that have fused functions. Their code is the user's, even if it is installed.
_FUSING = {"__main__"}


def claim(function: Any) -> None:
    """Counts the package of a function that is fused as the user's."""
    package = str(getattr(function, "__module__", None)).partition(".")[0]
    is_ours = package in ("numpy", "scipy", "pandas", "spelter") or _is_standard(package)
    if not is_ours and package not in _FUSING and of_module(package) == FOREIGN:
        _FUSING.add(package)
        _native.forget_choices()


def _file(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or ""


def _is_standard(package: str) -> bool:
    # A module of the user's may have a standard one's name.
    home = getattr(sys, "_stdlib_dir", None) or ""
    file = _file(package)
    is_at_home = not file.endswith(".py") or file.startswith(home)
    return package in sys.stdlib_module_names and is_at_home


def of_module(name: Any) -> int:
    name = str(name)
    package = name.partition(".")[0]
    if package == "spelter" or _is_standard(package):
        return NEUTRAL if package.lstrip("_") in _NEUTRAL else FOREIGN
    file = _file(name) or _file(package)
    is_installed = "site-packages" in file or "dist-packages" in file
    is_foreign = package == "numpy" or (is_installed and package not in _FUSING)
    return FOREIGN if is_foreign or file.endswith(".so") else USERS


def kind_of_library(module: Any) -> str:
    """A compiler reads the code of functions. An unknown library may keep the user's arrays."""
    package = str(module).partition(".")[0]
    if package == "numba":
        return "compiler"
    return "known" if package in ("numpy", "scipy") or _is_standard(package) else "unknown"


def is_in_pandas(module: Any) -> bool:
    """Only with copy-on-write, which came in version 3, can a frame be borrowed with no copy."""
    if str(module).partition(".")[0] != "pandas":
        return False
    version = getattr(sys.modules.get("pandas"), "__version__", "0")
    return int(version.partition(".")[0]) >= 3


def kind_of_class(kind: type) -> int:
    """Whether it is pandas's own frame or series, or one of our proxies."""
    if any(base.__module__ == "spelter._fuse.proxies" for base in kind.__mro__ or ()):
        return PROXY if hasattr(kind, "_real") else OTHER
    is_frame = kind.__name__ in ("DataFrame", "Series") and is_in_pandas(kind.__module__)
    return FRAME if is_frame else OTHER


def of_class(kind: type) -> int:
    """A class is foreign if it inherits anything that is."""
    # An extension's class that names no module claims to be a built-in one.
    is_nameless = kind.__module__ == "builtins" and kind.__flags__ & _HEAP_TYPE
    if is_nameless and not issubclass(kind, BaseException):
        return FOREIGN
    origins = [of_module(base.__module__) for base in kind.__mro__ or [kind]]
    return FOREIGN if FOREIGN in origins else origins[0]
