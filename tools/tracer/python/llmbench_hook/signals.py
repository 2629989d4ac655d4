"""Tells the program's exceptions from the hook's: a signal handler may raise in any frame."""

from __future__ import annotations

import signal
from traceback import walk_tb
from types import FrameType


def _was_given(frame: FrameType, interrupted: FrameType) -> bool:
    return any(
        value is interrupted or (type(value) is tuple and value and value[-1] is interrupted)
        for value in frame.f_locals.values()
    )


def came_from_handler(error: BaseException) -> bool:
    """A handler is known by its argument or, in case it has deleted that, by being registered."""
    if isinstance(error, KeyboardInterrupt):
        return True
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    return any(
        not inner.f_globals.get("__name__", "").startswith(__package__)
        and (inner.f_code in codes or _was_given(inner, outer))
        for outer, inner in zip(frames, frames[1:])
    )
