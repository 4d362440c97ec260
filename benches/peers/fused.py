"""Spelter's Python package. It is imported on first use, so that the peers run without it."""

import importlib
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from peers.core import Data, Run, Workload


@cache
def package() -> ModuleType:
    return importlib.import_module("spelter")


def add_fuse(workload: Workload, function: Callable[..., Any], *leading: object) -> None:
    """Add `function` under `fuse`. It takes `leading`, and then the workload's inputs."""

    @workload.engine("spelter-fuse")
    def _(data: Data) -> Run:
        fused, arguments = package().fuse(function, strict=True), (*leading, *data.values())
        return lambda: fused(*arguments)


def add_kernel(workload: Workload, function: Callable[..., Any]) -> None:
    """Add a scalar function as a kernel, which is called on the whole of each input."""

    @workload.engine("spelter-kernel")
    def _(data: Data) -> Run:
        kernel, arguments = package().kernel(function), tuple(data.values())
        return lambda: kernel(*arguments)
