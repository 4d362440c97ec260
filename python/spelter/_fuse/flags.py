"""`Array.flags`: what NumPy would say of the array that a handle stands for."""

from spelter import _native

_NAMES = {
    "C": "c_contiguous",
    "F": "f_contiguous",
    "O": "owndata",
    "W": "writeable",
    "A": "aligned",
    "X": "writebackifcopy",
}


class Flags:
    """Answers without evaluating the array."""

    __slots__ = ("_array", "c_contiguous", "f_contiguous", "owndata")
    aligned, writebackifcopy = True, False

    def __init__(self, array: _native.Array, c_contiguous: bool, f_contiguous: bool) -> None:
        self._array, self.owndata = array, array.base is None
        self.c_contiguous, self.f_contiguous = c_contiguous, f_contiguous

    @property
    def writeable(self) -> bool:
        return _native.is_writable(self._array)

    @writeable.setter
    def writeable(self, writable: bool) -> None:
        self._array.setflags(write=writable)

    contiguous = property(lambda self: self.c_contiguous)
    fortran = property(lambda self: self.f_contiguous)
    forc = property(lambda self: self.c_contiguous or self.f_contiguous)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    behaved = property(lambda self: self.writeable)
    carray = property(lambda self: self.writeable and self.c_contiguous)
    farray = property(lambda self: self.writeable and self.fnc)

    def __getitem__(self, key: str) -> bool:
        name = _NAMES.get(key, key.lower())
        if not key.isupper() or not hasattr(self, name):
            raise KeyError("Unknown flag")
        return bool(getattr(self, name))

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError("Unknown flag")
        self.writeable = value

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in _NAMES.values())
