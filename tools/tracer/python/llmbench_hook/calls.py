"""Records each call on a process group, once. Those from Python are caught at its methods."""

from __future__ import annotations

import re
import sys
from typing import Any, Callable, Sequence, Tuple

from . import completion, groups, sites, trace
from .frames import named_like_method
from .operations import OPERATIONS, REDUCING, ROOTED, Operation, first_tensor, total
from .signals import came_from_handler

# The process group, the reduction, the root or peer, and the tag.
Details = Tuple[Any, int, int, int]
Reader = Callable[[Sequence[Any]], Details]

_PEER_TROUBLE = re.compile(r"timed? ?out|connection|closed|abort|nccl error|monitoredbarrier", re.I)
_STAND_INS = ("FakeTensor", "FunctionalTensor")  # as when a graph is being traced

_types: dict[Any, int] = {}
reductions: dict[int, int] = {}
_instrumented: set[type] = set()


def _enter(operation: Operation, read: Reader, values: Sequence[Any]) -> completion.Call | None:
    """Returns the call, or None if it is not one to record."""
    process_group, reduction, peer, tag = read(values)
    group = groups.find(process_group)
    tensors = values[operation.sized_by] if operation.tensor_arguments else []
    if type(tensors) is list and not tensors:
        kind, count, on_host = trace.ABSENT, 0, True  # a barrier blocks the host on any back end
    else:
        if type(tensors) is list and len(tensors) == 1 and operation.count is total:
            tensor = tensors[0]  # the usual case, made quick
            count = tensor.numel()
        else:
            tensor, count = first_tensor(tensors), operation.count(tensors)
        if tensor.is_meta or type(tensor).__name__ in _STAND_INS:
            return None
        kind = _types.get(tensor.dtype, trace.ABSENT)
        on_host = group.backend == "gloo" or tensor.device.type == "cpu"
    if completion.futures:
        completion.collect()
    any_source = peer < 0 and operation.op == trace.RECV
    site = sites.identify(sys._getframe(1).f_back)
    trace.latest_call = ticket = trace.enter(
        group.handle, operation.op, kind, reduction, peer, count, site, on_host, tag or any_source
    )
    return ticket and (ticket, on_host, group.handle if any_source else None)


def _stage_after(error: Exception) -> int:
    """A call with bad arguments reaches no peer, so the next one takes its number."""
    if came_from_handler(error):  # which ran only once the call had returned
        return trace.POSTED
    return trace.FAILED if _PEER_TROUBLE.search(f"{type(error)} {error}") else trace.REFUSED


def intercept(
    name: str,
    original: Callable[..., Any],
    operation: Operation,
    read: Reader,
    follow: Callable[[completion.Call, Any], None],
) -> Callable[..., Any]:
    def intercepted(self: Any, *args: Any, **kwargs: Any) -> Any:
        if trace.stopped or trace.is_inside():
            return original(self, *args, **kwargs)
        call, unreadable, stage = None, None, trace.REFUSED
        try:
            try:
                values = (*args, *_in_order(kwargs), self) if kwargs else (*args, self)
                call = _enter(operation, read, values)
            except Exception as error:
                if came_from_handler(error):
                    raise
                unreadable = error.with_traceback(None)
            stage = trace.POSTED
            try:
                result = original(self, *args, **kwargs)
            except Exception as error:
                stage = _stage_after(error)
                raise
            if result is None:
                stage = trace.FINISHED
            trace.leave(stage)
        # Not `finally`, in which a signal handler could raise first and leave us inside for ever.
        except BaseException:
            trace.leave(stage)
            raise
        if call and result is not None:
            follow(call, result)
        elif unreadable:  # and PyTorch could read them, so the fault is ours
            trace.stop(unreadable)
        return result

    return named_like_method(intercepted, name)


def _in_order(kwargs: dict[str, Any]) -> list[Any]:
    def place(name: str) -> tuple[bool, ...]:
        is_data = "split" not in name and ("tensor" in name or name.startswith(("output", "input")))
        return (not is_data, not name.startswith("output"), name != "root", name == "tag")

    return [kwargs[name] for name in sorted(kwargs, key=place)]


def _reduction_in(options: Sequence[Any]) -> int:
    for option in options:
        given = getattr(option, "reduceOp", option)
        given = getattr(given, "op", given)
        if type(given).__name__ == "RedOpType":
            return reductions.get(given.value, trace.ABSENT)
    return trace.REDUCTIONS["SUM"]


def _method_reader(operation: Operation) -> Reader:
    """Methods take an options object after their tensors, or else the root and the reduction."""
    start, op = operation.tensor_arguments, operation.op
    rooted, reducing = op in ROOTED, op in REDUCING
    has_source = operation.operator != "recv_any_source_"

    def read_transfer(values: Sequence[Any]) -> Details:
        tag = values[-2] if len(values) > 2 + has_source else 0
        return values[-1], trace.ABSENT, values[start] if has_source else -1, tag

    def read_collective(values: Sequence[Any]) -> Details:
        options = values[start:-1]
        root = (getattr(options[0], "rootRank", options[0]) if options else 0) if rooted else -1
        return values[-1], _reduction_in(options) if reducing else trace.ABSENT, root, 0

    return read_transfer if op in (trace.SEND, trace.RECV) else read_collective


def _instrument(group_class: type) -> None:
    """Wraps the methods of ProcessGroup, or those that a back end in Python overrides."""
    for each in group_class.__mro__[:-1]:
        if each in _instrumented:
            continue
        _instrumented.add(each)
        for operation in OPERATIONS:
            read = _method_reader(operation)
            for name in vars(each).keys() & operation.methods:
                method = intercept(
                    name, getattr(each, name), operation, read, completion.follow_work
                )
                setattr(each, name, method)


def install(torch: Any) -> None:
    c10d = torch._C._distributed_c10d
    _types.update({getattr(torch, name, None): kind for name, kind in trace.TYPES.items()})
    for name, member in c10d.ReduceOp.RedOpType.__members__.items():
        reductions[int(member)] = trace.REDUCTIONS.get(name, trace.ABSENT)
    completion.install(c10d.Work)
    _instrument(c10d.ProcessGroup)
    groups.on_new_class = _instrument
