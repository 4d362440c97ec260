"""Loads NVRTC from NVIDIA's Python package, if that is installed, so that the engine finds it."""

import ctypes
import sys
from pathlib import Path

# The compiler opens its library of built-ins by name, so that has to be loaded already.
for _pattern in ("libnvrtc-builtins.so.*", "libnvrtc.so.*"):
    for _folder in sys.path:
        for _library in sorted(Path(_folder).glob(f"nvidia/*/lib/{_pattern}")):
            ctypes.CDLL(str(_library))
