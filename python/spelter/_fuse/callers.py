"""Where the user's code is, for `explain` and for the errors of strict mode."""

import sys
from opcode import opname
from types import FrameType


def caller() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith("spelter."):
        frame = frame.f_back
    return frame


def place() -> tuple[str, int]:
    """The file and line of the innermost code that is not Spelter's own."""
    frame = caller()
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


def is_assigning() -> bool:
    """Whether that code is in the middle of `target[key] = value`."""
    frame = caller()
    name = opname[frame.f_code.co_code[frame.f_lasti]] if frame else ""
    return name in ("STORE_SUBSCR", "STORE_SLICE")
