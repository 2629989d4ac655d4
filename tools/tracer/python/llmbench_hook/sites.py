"""Turns Python stacks into ids in the trace."""

from __future__ import annotations

import os
import re
from types import CodeType, FrameType

from . import trace

# A site ends when its frames weigh this much: four of the program's, or ten of a package's. Engines
# wrap a collective in up to six functions, so that reaches their model.
_FULL = 100
_PROGRAM, _PACKAGE, _RUNTIME = 25, 10, 0
_MOST_FRAMES = 48

_HOOK = os.path.dirname(__file__) + os.sep
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_WRAPPERS = re.compile(r"/(comm|distributed|mpu|\w*parallel\w*)/")  # of an engine run from source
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


def _weight_of(file: str) -> int:
    package = package_of(file)
    if package in ("python", "torch"):
        return _RUNTIME
    return _PACKAGE if package or _WRAPPERS.search(file) else _PROGRAM


class Tree:
    size = 0


class Node:
    """A stack, from its innermost frame to this one. Stacks form a tree."""

    __slots__ = ("callers", "code", "depth", "is_last", "likely", "site", "tree", "weight")

    def __init__(self, tree: Tree, site: int = 0, depth: int = 0, weight: int = 0) -> None:
        tree.size += 1
        self.tree = tree
        self.site = site
        self.depth = depth
        self.weight = weight
        self.is_last = weight >= _FULL or depth >= _MOST_FRAMES
        self.callers: dict[tuple[int, int], Node] = {}
        self.likely: dict[int, Node] = {}  # the latest of them by offset alone, which is quicker
        self.code: CodeType | None = None  # held, so that its id stays its own

    def called_by(self, code: CodeType, offset: int, line: int | None) -> Node:
        caller = self.callers.get((id(code), offset))
        if caller is not None or self.is_last:
            return caller or self
        file = code.co_filename
        if file.startswith(_HOOK):
            caller = Node(self.tree, self.site, self.depth, self.weight)
        else:
            site = trace.define_frame(self.site, code.co_name, file, line or code.co_firstlineno)
            if site == 0:
                return self
            caller = Node(self.tree, site, self.depth + 1, self.weight + _weight_of(file))
        caller.code = code
        self.callers[id(code), offset] = caller
        return caller


call_root = Node(Tree())
exception_root = Node(Tree())


def identify(frame: FrameType | None, node: Node = call_root) -> int:
    """The site of a call from `frame`, or else `node` continued outwards from there."""
    is_call = node is call_root
    while frame is not None and not node.is_last:
        caller = node.likely.get(frame.f_lasti)
        if caller is None or caller.code is not frame.f_code:
            caller = node.called_by(frame.f_code, frame.f_lasti, frame.f_lineno)
            node.likely[frame.f_lasti] = caller
            if is_call:
                calling_packages.add(package_of(frame.f_code.co_filename))
        node = caller
        frame = frame.f_back
    return node.site


def _forget_trace() -> None:
    for root in call_root, exception_root:
        root.callers.clear()
        root.likely.clear()
        root.tree.size = 0


os.register_at_fork(after_in_child=_forget_trace)
