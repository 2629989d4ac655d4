"""Keeps our wrappers from confusing what looks at Python's frames."""

from __future__ import annotations

import sys
from types import CodeType, FunctionType
from typing import Any, Callable, Iterable

_renamed: dict[tuple[CodeType, str], CodeType] = {}
_skip_code: Callable[[CodeType], None] | None = None


def named_like_method(wrapper: Callable[..., Any], name: str) -> Callable[..., Any]:
    """pybind11 takes a wrapper for an override, and calls it for ever unless it has this name."""
    code = wrapper.__code__
    if (code, name) not in _renamed:
        _renamed[code, name] = code.replace(co_name=name)
        _hide([_renamed[code, name]])
    wrapper.__code__ = _renamed[code, name]
    wrapper.__name__ = wrapper.__qualname__ = name
    return wrapper


def hide_from_compiler(skip_code: Callable[[CodeType], None]) -> None:
    """torch.compile would otherwise compile our functions when they run below a compiled one."""
    global _skip_code
    _skip_code = skip_code
    _hide(_renamed.values())
    for name, module in list(sys.modules.items()):
        if name.startswith(__package__):
            _hide(vars(module).values())


def _hide(definitions: Iterable[object]) -> None:
    for each in definitions:
        if isinstance(each, CodeType) and _skip_code is not None:
            _skip_code(each)
            _hide(each.co_consts)
        elif isinstance(each, type) and each.__module__.startswith(__package__):
            _hide(vars(each).values())
        elif isinstance(each, FunctionType) and each.__module__.startswith(__package__):
            _hide([each.__code__, getattr(each, "__wrapped__", None)])
