"""The operations of a process group, and what in their arguments all ranks must agree on."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

from . import trace


def first_tensor(tensors: Any) -> Any:
    while isinstance(tensors, (list, tuple)):
        tensors = tensors[0] if tensors else None
    return tensors


def total(tensors: Any) -> int:
    if not isinstance(tensors, (list, tuple)):
        return int(tensors.numel())
    return sum(map(total, tensors))


def _part(lists: Any) -> int:
    """Of a list with a tensor for each rank: the size of one, or of all if they are uneven."""
    parts = lists[0] if isinstance(lists[0], (list, tuple)) else lists
    sizes = [part.numel() for part in parts]
    return int(sizes[0] if min(sizes) == max(sizes) else sum(sizes))


def _unknown(tensors: Any) -> int:
    return 0


class Operation(NamedTuple):
    op: int
    operator: str  # in the dispatcher's c10d namespace
    methods: Sequence[str]  # of ProcessGroup, whose names have changed over time
    tensor_arguments: int = 1  # these come first, outputs before inputs
    sized_by: int = 0  # the one of them that is alike on all ranks
    count: Callable[[Any], int] = total


OPERATIONS = [
    Operation(trace.ALL_REDUCE, "allreduce_", ["allreduce"]),
    Operation(trace.ALL_REDUCE, "allreduce_coalesced_", ["allreduce_coalesced"]),
    Operation(trace.BROADCAST, "broadcast_", ["broadcast"]),
    Operation(trace.REDUCE, "reduce_", ["reduce"]),
    Operation(trace.ALL_GATHER, "allgather_", ["allgather"], 2, 0, _part),
    Operation(trace.ALL_GATHER, "_allgather_base_", ["_allgather_base", "all_gather_single"], 2, 1),
    Operation(trace.ALL_GATHER, "allgather_coalesced_", ["allgather_coalesced"], 2, 1),
    Operation(
        trace.ALL_GATHER,
        "allgather_into_tensor_coalesced_",
        ["allgather_into_tensor_coalesced", "all_gather_single_coalesced"],
        2,
        1,
    ),
    Operation(trace.REDUCE_SCATTER, "reduce_scatter_", ["reduce_scatter"], 2, 1, _part),
    Operation(
        trace.REDUCE_SCATTER,
        "_reduce_scatter_base_",
        ["_reduce_scatter_base", "reduce_scatter_single"],
        2,
    ),
    Operation(
        trace.REDUCE_SCATTER,
        "reduce_scatter_tensor_coalesced_",
        ["reduce_scatter_tensor_coalesced", "reduce_scatter_single_coalesced"],
        2,
    ),
    Operation(trace.GATHER, "gather_", ["gather"], 2, 1),
    Operation(trace.SCATTER, "scatter_", ["scatter"], 2),
    # Even a rank that splits evenly may have peers that do not.
    Operation(trace.ALL_TO_ALL, "alltoall_", ["alltoall"], 2, 0, _unknown),
    Operation(
        trace.ALL_TO_ALL, "alltoall_base_", ["alltoall_base", "all_to_all_single"], 2, 0, _unknown
    ),
    Operation(trace.BARRIER, "barrier", ["barrier"], 0),
    Operation(trace.BARRIER, "monitored_barrier_", ["monitored_barrier"], 0),
    Operation(trace.SEND, "send", ["send"]),
    Operation(trace.RECV, "recv_", ["recv"]),
    Operation(trace.RECV, "recv_any_source_", ["recv_anysource"]),
]

REDUCING = (trace.ALL_REDUCE, trace.REDUCE, trace.REDUCE_SCATTER)
ROOTED = (trace.BROADCAST, trace.REDUCE, trace.GATHER, trace.SCATTER)
