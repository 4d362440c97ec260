"""The NumPy functions that are a few lines of others. The commonest are in `_native.functions`.

This is imported when a function is first missed there. Each takes the user's arguments as they
are, and raises `HandOver`, `TypeError` or `ValueError`, before it writes anything, to leave the
call to NumPy. So a keyword that is not supported is simply absent from the signature.
"""

from . import creation, elementwise, indexing, inquiry, manipulation, products, sets, statistics
from .registry import IMPLEMENTATIONS

__all__ = [
    "creation",
    "elementwise",
    "indexing",
    "inquiry",
    "lookup",
    "manipulation",
    "products",
    "sets",
    "statistics",
]

lookup = IMPLEMENTATIONS.get
