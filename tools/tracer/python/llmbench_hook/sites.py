"""Turns Python stacks into ids in the trace."""

from __future__ import annotations

import os
import re
from types import CodeType, FrameType

from . import trace

# Engines wrap a collective in up to six functions of their own, so this reaches the model's.
OWN_FRAMES = 10
MOST_FRAMES = 48

_HOOK = os.path.dirname(__file__) + os.sep
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/([^/]+)")

# Installed packages that have been seen to call torch.distributed, as an engine does.
calling_packages: set[str] = set()
_packages: dict[str, str] = {}


def package_of(file: str) -> str:
    """The installed package that holds a file, "python" for the standard library, or empty."""
    package = _packages.get(file)
    if package is None:
        installed = _INSTALLED.match(file)
        is_standard = file.startswith((*_STANDARD, _HOOK))
        package = installed[1] if installed else "python" if is_standard else ""
        if file.startswith("/"):  # generated code can have any number of names
            _packages[file] = package
    return package


class Node:
    """A stack, from its innermost frame to this one. Stacks form a tree."""

    __slots__ = ("callers", "code", "depth", "is_last", "own_frames", "site")

    def __init__(self, site: int = 0, depth: int = 0, own_frames: int = 0) -> None:
        self.site = site
        self.depth = depth
        self.own_frames = own_frames
        self.is_last = own_frames >= OWN_FRAMES or depth >= MOST_FRAMES
        self.callers: dict[tuple[int, int], Node] = {}
        self.code: CodeType | None = None  # held, so that its id stays its own

    def called_by(self, code: CodeType, offset: int, line: int | None) -> Node:
        caller = self.callers.get((id(code), offset))
        if caller is not None or self.is_last:
            return caller or self
        file = code.co_filename
        if file.startswith(_HOOK):
            caller = Node(self.site, self.depth, self.own_frames)
        else:
            site = trace.define_frame(self.site, code.co_name, file, line or code.co_firstlineno)
            if site == 0:
                return self
            is_own = package_of(file) not in ("python", "torch")
            caller = Node(site, self.depth + 1, self.own_frames + is_own)
        caller.code = code
        self.callers[id(code), offset] = caller
        return caller


call_root = Node()
exception_root = Node()


def identify(frame: FrameType | None, node: Node | None = None) -> int:
    """The site of a call from `frame`, or else `node` continued outwards from there."""
    is_call = node is None
    node = node or call_root
    while frame is not None and not node.is_last:
        code = frame.f_code
        caller = node.callers.get((id(code), frame.f_lasti))
        if caller is None:
            caller = node.called_by(code, frame.f_lasti, frame.f_lineno)
            if is_call:
                calling_packages.add(package_of(code.co_filename))
        node = caller
        frame = frame.f_back
    return node.site


def _forget_trace() -> None:
    call_root.callers.clear()
    exception_root.callers.clear()


os.register_at_fork(after_in_child=_forget_trace)
