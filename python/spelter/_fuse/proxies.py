"""What is lazy in a fused call but is no array, such as a pandas frame.

A proxy is offered each call of a library that it is given to. It is made real if that is refused,
if it is returned, and if it outlives the call. It holds nothing that the call has borrowed, so one
that cannot be replaced still works.
"""

import gc
import weakref
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from spelter import _native
from spelter._fuse import escapes, origins

_FROZEN = (tuple, frozenset)


class Refused(Exception):
    """This is not compiled. With no reason, to ask the library is no hand-over."""


class Proxy:
    __slots__ = ("__weakref__",)
    _has_rows = True
    """If not, it is no hand-over to give it to a library."""
    _library = "NumPy"

    def _enlist(self) -> None:
        if (session := _native.session()) is not None:
            session.add(self)

    def _real(self) -> Any:
        """What it stands for. That may be a lazy array."""
        raise NotImplementedError

    def _as_array(self) -> Any:
        """What a kernel is given for it. That is no proxy."""
        return self._real()

    def _settle(self) -> None:
        """Has it compute what it stands for, and let go of what that was computed from."""
        self._real()

    def _identity(self) -> Any:
        """What `is` compares in its place."""
        return self

    @classmethod
    def _offered(
        cls, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """The result of a call that is given one of these."""
        raise Refused("it is not compiled")


class Session:
    """The proxies of one fused call."""

    def __init__(self) -> None:
        self.proxies: list[weakref.ref[Proxy]] = []
        self.room = 256
        self.kept: dict[Any, Any] = {}
        """For each kind of proxy to use as it will. It must lead to no proxy."""
        self.notes: dict[str, Any] = {}
        """Likewise, but it is no cache."""
        self.guards: dict[int, Any] = {}
        """What protects borrowed memory until the call settles."""

    def add(self, proxy: Proxy) -> None:
        self.proxies.append(weakref.ref(proxy))
        if len(self.proxies) > self.room:
            self.room = max(256, 2 * self.remaining())

    def remaining(self) -> int:
        self.proxies = [it for it in self.proxies if it() is not None]
        return len(self.proxies)

    def settle(self) -> None:
        """Leaves no lazy work, so that any memory may be written to."""
        for proxy in [it() for it in self.proxies]:
            if proxy is not None:
                proxy._settle()
        self.remaining()
        _native.expose_views()
        self.guards.clear()

    def close(self, roots: tuple[Any, ...]) -> None:
        self.kept.clear()
        self.guards.clear()
        if self.remaining():
            escapes.replace(roots, self)

    def real(self, thing: Any) -> Any:
        """The replacement for a proxy or for a tuple of them. Anything else is itself."""
        if _native.is_proxy(thing):
            return _native.plain(thing._real())
        base: Any = next((it for it in _FROZEN if issubclass(type(thing), it)), None)
        items = [self.real(item) for item in thing] if base else ()
        if not items or all(new is old for new, old in zip(items, thing, strict=True)):
            return thing
        return base.__new__(type(thing), items)

    def holders(self, generation: int | None) -> list[Any]:
        """What holds proxies, and can be changed. It is sought once, among all objects."""
        found: list[Any] = []
        sought: Any = [it() for it in self.proxies] if generation is None else []
        for _ in range(8):
            holders = [it for it in gc.get_referrers(*sought) if it is not sought] if sought else []
            found += [it for it in holders if not issubclass(type(it), _FROZEN)]
            sought = [it for it in holders if issubclass(type(it), _FROZEN)]
        return found


def within(thing: Any, depth: int = 0) -> Iterator[Any]:
    """The first things that its lists, tuples and dicts hold, near the top."""
    if type(thing) not in (list, tuple, dict):
        yield thing
    elif depth < 4:
        for item in islice(thing.values() if type(thing) is dict else thing, 256):
            yield from within(item, depth + 1)


def attempt(
    function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any] | None
) -> tuple[bool, Any]:
    """Whether a call was made lazily, and then its result or else the reason."""
    if _native.session() is None:
        return False, None
    keywords, why = keywords or {}, None
    kinds = {type(it): None for it in within((args, keywords)) if _native.is_proxy(it)}
    offers = {kind._offered.__func__: kind._offered for kind in kinds}
    for offered in offers.values() or [_pandas().offered]:
        try:
            return True, offered(function, args, keywords)
        except Refused as refusal:
            why = why or str(refusal) or None
    return False, why


def as_arrays(thing: Any) -> Any:
    """What a kernel, a scan or a program is given for the proxies in some tuples."""
    if type(thing) is tuple:
        return tuple(map(as_arrays, thing))
    return thing._as_array() if _native.is_proxy(thing) else thing


def call_kernel(kernel: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    is_done, result = attempt(kernel, args, keywords)
    if is_done:
        return result
    return kernel(*as_arrays(args), **{key: as_arrays(it) for key, it in keywords.items()})


def lazily(thing: Any) -> Any:
    """A proxy for a frame or a series of pandas, in a fused call. Anything else is itself."""
    if type(thing) is tuple and len(thing) <= 16 and any(map(_is_frame, thing)):
        return tuple(map(lazily, thing))
    return _pandas().lazily(thing) if _is_frame(thing) else thing


def before_write(thing: Any) -> None:
    """An item of a real object is about to be assigned."""
    if origins.is_in_pandas(type(thing).__module__) and _native.is_fusing():
        _pandas().before_write(thing)


def _is_frame(thing: Any) -> bool:
    kind = type(thing)
    return kind.__name__ in ("DataFrame", "Series") and origins.is_in_pandas(kind.__module__)


def _pandas() -> Any:
    from spelter._pandas import calls

    return calls
