"""Records each call on a process group, once.

Calls from Python are caught at the methods of ProcessGroup. Those that start in C++, such as
DistributedDataParallel's and functional collectives, are caught by dispatcher kernels where PyTorch
lets Python register them.
"""

from __future__ import annotations

import inspect
import re
import sys
from typing import Any, Callable, Sequence, Tuple

from . import completion, groups, sites, trace
from .frames import named_like_method
from .operations import OPERATIONS, REDUCING, ROOTED, Operation, first_tensor

# The process group, the reduction, the root or peer, and the tag.
Details = Tuple[Any, int, int, int]
Reader = Callable[[Sequence[Any]], Details]

_PEER_TROUBLE = re.compile(r"timed? ?out|connection|closed|abort|nccl error|monitoredbarrier", re.I)
_STAND_INS = ("FakeTensor", "FunctionalTensor")  # as when a graph is being traced

_types: dict[Any, int] = {}
_reductions: dict[int, int] = {}
_instrumented: set[type] = set()
_registrations: list[Any] = []  # kernels last as long as their Library


def _enter(operation: Operation, read: Reader, values: Sequence[Any]) -> completion.Call | None:
    """Returns the call, or None if it is not one to record."""
    if trace.stopped or trace.is_inside():
        return None
    process_group, reduction, peer, tag = read(values)
    group = groups.find(process_group)
    if operation.tensor_arguments == 0:
        kind, count, on_host = trace.ABSENT, 0, "nccl" not in group.backend
    else:
        tensors = values[operation.sized_by]
        tensor = first_tensor(tensors)
        if tensor.is_meta or type(tensor).__name__ in _STAND_INS:
            return None
        kind, count = _types.get(tensor.dtype, trace.ABSENT), operation.count(tensors)
        on_host = group.backend == "gloo" or tensor.device.type == "cpu"
    if completion.futures:
        completion.collect()
    any_source = peer < 0 and operation.op == trace.RECV
    site = sites.identify(sys._getframe(1).f_back)
    trace.latest_call = ticket = trace.enter(
        group.handle, operation.op, kind, reduction, peer, count, site, on_host, tag or any_source
    )
    return ticket and (ticket, on_host, group.handle if any_source else None)


def _leave_with(error: BaseException) -> None:
    """A call with bad arguments reaches no peer, so the next one takes its number."""
    stage = trace.FAILED
    try:
        if isinstance(error, Exception) and not _PEER_TROUBLE.search(f"{type(error)} {error}"):
            stage = trace.REFUSED
    finally:
        trace.leave(stage)


def _intercept(
    name: str,
    original: Callable[..., Any],
    operation: Operation,
    read: Reader,
    follow: Callable[[completion.Call, Any], None],
) -> Callable[..., Any]:
    def intercepted(self: Any, *args: Any, **kwargs: Any) -> Any:
        unreadable = None
        try:
            call = _enter(
                operation, read, (*args, *_in_order(kwargs), self) if kwargs else (*args, self)
            )
        except Exception as error:
            call, unreadable = None, error.with_traceback(None)
        try:
            result = original(self, *args, **kwargs)
        except BaseException as error:
            if call:
                _leave_with(error)
            raise
        if call:
            trace.leave(trace.FINISHED if result is None else trace.POSTED)
            if call[1] and result is not None:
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


def _method_reader(operation: Operation) -> Reader:
    """Methods take an options object after their tensors, or else the root and the reduction."""
    start, op = operation.tensor_arguments, operation.op
    has_source = operation.operator != "recv_any_source_"

    def read_transfer(values: Sequence[Any]) -> Details:
        tag = values[-2] if len(values) > 2 + has_source else 0
        return values[-1], trace.ABSENT, values[start] if has_source else -1, tag

    def read_collective(values: Sequence[Any]) -> Details:
        options = values[start:-1]
        reduction, root = trace.ABSENT, -1
        if op in ROOTED:
            root = getattr(options[0], "rootRank", options[0]) if options else 0
        if op in REDUCING:
            reduction = trace.REDUCTIONS["SUM"]
            for option in options:
                given = getattr(option, "reduceOp", option)
                given = getattr(given, "op", given)
                if type(given).__name__ == "RedOpType":
                    reduction = _reductions.get(int(given), trace.ABSENT)
        return values[-1], reduction, root, 0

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
                method = _intercept(
                    name, getattr(each, name), operation, read, completion.follow_work
                )
                setattr(each, name, method)


def _register_kernel(torch: Any, kernels: Any, operation: Operation) -> None:
    operator = getattr(torch.ops.c10d, operation.operator).default
    place = {argument.name: index for index, argument in enumerate(operator._schema.arguments)}
    group_at, reduction_at, tag_at = map(place.get, ("process_group", "reduce_op", "tag"))
    peer_at = next((place[name] for name in ("root_rank", "dst", "src") if name in place), None)
    unbox = torch.distributed.ProcessGroup.unbox

    def read(values: Sequence[Any]) -> Details:
        reduction = trace.ABSENT
        if reduction_at and values[reduction_at]._has_method("op"):
            reduction = _reductions.get(values[reduction_at].op(), trace.ABSENT)
        peer, tag = values[peer_at] if peer_at else -1, values[tag_at] if tag_at else 0
        return unbox(values[group_at or 0]), reduction, peer, tag

    is_transfer = operation.op in (trace.SEND, trace.RECV)  # which has no future
    redispatch = operator._handle.redispatch_boxed
    recorded = _intercept(
        "kernel",
        redispatch,
        operation,
        read,
        completion.ignore if is_transfer else completion.follow_boxed,
    )
    below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

    def kernel(keys: Any, *args: Any) -> Any:
        return (redispatch if trace.is_inside() else recorded)(keys & below, *args)

    kernels.impl(operation.operator, kernel, "BackendSelect", with_keyset=True)


def install(torch: Any) -> None:
    c10d = torch._C._distributed_c10d
    _types.update({getattr(torch, name, None): kind for name, kind in trace.TYPES.items()})
    for name, member in c10d.ReduceOp.RedOpType.__members__.items():
        _reductions[int(member)] = trace.REDUCTIONS.get(name, trace.ABSENT)
    completion.install(c10d.Work)
    _instrument(c10d.ProcessGroup)
    groups.on_new_class = _instrument

    takes_keys = "with_keyset" in inspect.signature(torch.library.Library.impl).parameters
    if takes_keys and hasattr(c10d.ProcessGroup, "unbox"):
        _registrations.append(torch.library.Library("c10d", "IMPL"))
        for operation in OPERATIONS:
            if hasattr(torch.ops.c10d, operation.operator):
                _register_kernel(torch, _registrations[0], operation)
