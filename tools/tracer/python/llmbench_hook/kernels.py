"""Catches the calls that start in C++, with kernels in PyTorch's dispatcher.

A kernel in Python doubles the hook's cost for every call, so they are registered only once the
program shows that it may make such calls.
"""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, Callable, Sequence

from . import calls, completion, trace
from .operations import OPERATIONS, Operation

# DistributedDataParallel starts with one of these.
_CPP_ENTRIES = (
    "_broadcast_coalesced",
    "_compute_bucket_assignment_by_size",
    "_verify_params_across_processes",
)

_registrations: list[Any] = []  # kernels last as long as their Library


def _register_kernel(torch: Any, kernels: Any, operation: Operation) -> None:
    operator = getattr(torch.ops.c10d, operation.operator).default
    place = {argument.name: index for index, argument in enumerate(operator._schema.arguments)}
    group_at, reduction_at, tag_at = map(place.get, ("process_group", "reduce_op", "tag"))
    peer_at = next((place[name] for name in ("root_rank", "dst", "src") if name in place), None)
    unbox = torch.distributed.ProcessGroup.unbox

    def read(values: Sequence[Any]) -> calls.Details:
        reduction = trace.ABSENT
        if reduction_at and values[reduction_at]._has_method("op"):
            reduction = calls.reductions.get(values[reduction_at].op(), trace.ABSENT)
        peer, tag = values[peer_at] if peer_at else -1, values[tag_at] if tag_at else 0
        return unbox(values[group_at or 0]), reduction, peer, tag

    is_transfer = operation.op in (trace.SEND, trace.RECV)  # which has no future
    redispatch = operator._handle.redispatch_boxed
    recorded = calls.intercept(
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


@trace.guarded
def register() -> None:
    torch = sys.modules["torch"]
    if _registrations or not hasattr(getattr(torch.distributed, "ProcessGroup", None), "unbox"):
        return
    if "with_keyset" in inspect.signature(torch.library.Library.impl).parameters:
        _registrations.append(torch.library.Library("c10d", "IMPL"))
        for operation in OPERATIONS:
            if hasattr(torch.ops.c10d, operation.operator):
                _register_kernel(torch, _registrations[0], operation)


def _registering_first(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def entry(*args: Any, **kwargs: Any) -> Any:
        register()
        return original(*args, **kwargs)

    return entry


def install(distributed: Any) -> None:
    for name in vars(distributed).keys() & _CPP_ENTRIES:
        setattr(distributed, name, _registering_first(getattr(distributed, name)))
