"""Catches the calls that start in C++, with kernels in PyTorch's dispatcher.

A kernel in Python doubles the hook's cost for every call, so they are registered only once the
program is about to make such calls.
"""

from __future__ import annotations

import functools
import inspect
import re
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

# Functional collectives start with an operator in one of these.
_FUNCTIONAL_NAMESPACES = ("_c10d_functional", "_dtensor")
_FUNCTIONAL_COLLECTIVE = re.compile(
    r"all_?(reduce|gather|to_?all)|reduce_scatter|broadcast|send|recv|p2p"
)

_registrations: dict[str, Any] = {}  # by namespace; kernels last as long as their Library


def _below_our_key(torch: Any) -> Any:
    return torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)


def _takes_kernels(torch: Any) -> bool:
    return (
        hasattr(getattr(torch.distributed, "ProcessGroup", None), "unbox")
        and "with_keyset" in inspect.signature(torch.library.Library.impl).parameters
    )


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
    below = _below_our_key(torch)

    def kernel(keys: Any, *args: Any) -> Any:
        return (redispatch if trace.is_inside() else recorded)(keys & below, *args)

    kernels.impl(operation.operator, kernel, "BackendSelect", with_keyset=True)


@trace.guarded
def register() -> None:
    torch = sys.modules["torch"]
    if "c10d" in _registrations or not _takes_kernels(torch):
        return
    kernels = _registrations["c10d"] = torch.library.Library("c10d", "IMPL")
    for operation in OPERATIONS:
        if hasattr(torch.ops.c10d, operation.operator):
            _register_kernel(torch, kernels, operation)


def _tripwire(redispatch: Callable[..., Any], below: Any) -> Callable[..., Any]:
    def tripwire(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if "c10d" not in _registrations:
            register()
        return redispatch(keys & below, *args, **kwargs)

    return tripwire


def register_on_first_use() -> None:
    """Most programs that import functional collectives, as through transformers, call none."""
    torch = sys.modules["torch"]
    if "c10d" in _registrations or not _takes_kernels(torch):
        return
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, name = qualified.partition("::")
        if namespace not in _FUNCTIONAL_NAMESPACES or not _FUNCTIONAL_COLLECTIVE.search(name):
            continue
        if namespace not in _registrations:
            _registrations[namespace] = torch.library.Library(namespace, "IMPL")
        operator, _, overload = name.partition(".")
        handle = torch._C._dispatch_find_schema_or_throw(f"{namespace}::{operator}", overload)
        tripwire = _tripwire(handle.redispatch_boxed, _below_our_key(torch))
        _registrations[namespace].impl(name, tripwire, "BackendSelect", with_keyset=True)


def _registering_first(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def entry(*args: Any, **kwargs: Any) -> Any:
        register()
        return original(*args, **kwargs)

    return entry


def install(distributed: Any) -> None:
    for name in vars(distributed).keys() & _CPP_ENTRIES:
        setattr(distributed, name, _registering_first(getattr(distributed, name)))
