"""Finds out when work on the host ends.

It uses no callback and no thread. A back end's thread that called into Python would contend for the
interpreter's lock, and abort the program if it did so during shutdown.
"""

from __future__ import annotations

import atexit
import contextlib
import os
from collections import deque
from typing import Any, Callable, Optional, Tuple
from weakref import ref

from . import trace
from .frames import named_like_method
from .signals import came_from_handler

# Its ticket, whether it runs on the host, and its group if it is a receive from any rank.
Call = Tuple[int, bool, Optional[int]]

# Work that Python holds ends when its wait() does. A WeakKeyDictionary would be slower.
_works: dict[ref[Any], Call] = {}
_work_classes: set[type] = set()
# For the rest, the future is looked at before each later call. Until then it keeps its tensors.
futures: deque[tuple[Any, int]] = deque(maxlen=64)

_unbox: Any = None
_future_of: Any = None


def follow_work(call: Call, work: Any) -> None:
    try:
        if type(work) not in _work_classes:
            _instrument(type(work))
        if work.__hash__:
            _works[ref(work, _works.pop)] = call
    except Exception as error:
        trace.stop(error)


@trace.guarded
def follow_boxed(call: Call, result: Any) -> None:
    ticket, on_host, _ = call
    if not on_host:
        return
    work = _unbox(result[-1] if isinstance(result, tuple) else result)
    if work is None:
        trace.advance(ticket, trace.FINISHED)
        return
    with contextlib.suppress(RuntimeError):  # it has no future
        futures.append((_future_of(work), ticket))


def ignore(call: Call, result: Any) -> None:
    """For work whose end cannot be seen."""


@trace.guarded
def collect() -> None:
    for _ in range(len(futures)):
        try:
            future, ticket = futures.popleft()
        except IndexError:  # another thread took the last
            return
        if not future.done():
            futures.append((future, ticket))
            continue
        try:
            future.value()
        except Exception as error:
            if came_from_handler(error):
                raise
            trace.advance(ticket, trace.FAILED)
        else:
            trace.advance(ticket, trace.FINISHED)


@trace.guarded
def _note_source(work: Any, ticket: int, group: int) -> None:
    with contextlib.suppress(RuntimeError):  # the back end does not say
        trace.received(group, ticket, work._source_rank())


def _wrap_wait(original: Callable[..., Any]) -> Callable[..., Any]:
    def wait(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = _works.pop(ref(self), None) if self.__hash__ else None
        if call is None:
            return original(self, *args, **kwargs)
        ticket, _, any_source_group = call
        try:  # around all of it, since a signal handler may raise anywhere
            trace.advance(ticket, trace.AWAITED)
            result = original(self, *args, **kwargs)
            if any_source_group:
                _note_source(self, ticket, any_source_group)
            trace.advance(ticket, trace.FAILED if result is False else trace.FINISHED)
        except BaseException as error:
            trace.advance(ticket, trace.FINISHED if came_from_handler(error) else trace.FAILED)
            follow_work(call, self)  # after a timeout, a second wait may yet succeed
            raise
        return result

    return named_like_method(wait, "wait")


def _wrap_get_future(original: Callable[..., Any]) -> Callable[..., Any]:
    def get_future(self: Any) -> Any:
        future = original(self)
        call = _works.get(ref(self)) if self.__hash__ else None
        if call is not None and call[1]:
            futures.append((future, call[0]))
        return future

    return named_like_method(get_future, "get_future")


def _instrument(work_class: type) -> None:
    for each in set(work_class.__mro__) - _work_classes:
        _work_classes.add(each)
        for name, wrap in (("wait", _wrap_wait), ("get_future", _wrap_get_future)):
            if name in vars(each):
                setattr(each, name, wrap(getattr(each, name)))


def _forget_trace() -> None:
    _works.clear()
    futures.clear()


def install(work_class: Any) -> None:
    global _unbox, _future_of
    _unbox, _future_of = getattr(work_class, "unbox", None), work_class.get_future
    _instrument(work_class)
    atexit.register(collect)
    os.register_at_fork(after_in_child=_forget_trace)
