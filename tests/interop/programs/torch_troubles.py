"""Two ranks of torch.distributed that go wrong. Tests find lines by `site:`.

Usage: torch_troubles.py fork|spawn TROUBLE FOLDER [LIBHOSTCCL], or under torchrun with none.
"""

import contextlib
import ctypes
import datetime
import json
import os
import signal
import sys
import threading

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch.distributed.elastic.multiprocessing.errors import record


def join(rank, folder, backend="gloo"):
    dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=2)


def parse(text):
    return json.loads(text)  # site: parse


def raise_all_kinds():
    try:
        try:
            parse("{")
        finally:
            pass
    except ValueError:  # site: handler
        pass
    for _ in range(1000):
        with contextlib.suppress(KeyError):
            {}["polled"]
    with contextlib.suppress(StopIteration):
        next(iter([]))
    os.path.exists("/no/such/file")  # caught inside the standard library
    thread = threading.Thread(target=lambda: 1 / 0)  # site: thread
    thread.start()
    thread.join()
    raise LookupError("the end")  # site: uncaught


def exceptions(rank, folder):
    join(rank, folder)
    dist.barrier()
    if rank == 1:
        raise_all_kinds()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    dist.all_reduce(torch.ones(2))  # site: abandoned


def never_joins_a_subgroup(rank, folder):
    join(rank, folder)
    if rank == 0:
        dist.new_group([0, 1])
    signal.pause()


def never_joins(rank, folder):
    if rank == 0:
        join(rank, folder)
    signal.pause()


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


class NcclGroup(dist.ProcessGroup):
    """A back end that, like PyTorch's own for NCCL, makes its communicator at the first call."""

    def __init__(self, store, rank, size, timeout):
        super().__init__(rank, size)
        self.nccl = ctypes.CDLL(sys.argv[4])
        self.store = store
        self.comm = ctypes.c_void_p()

    def connect(self):
        unique = UniqueId()
        if self.rank() == 0:
            self.nccl.ncclGetUniqueId(ctypes.byref(unique))
            self.store.set("id", bytes(unique).hex())
        unique = UniqueId.from_buffer_copy(bytes.fromhex(self.store.get("id").decode()))
        self.nccl.ncclCommInitRank(ctypes.byref(self.comm), self.size(), unique, self.rank())

    def allreduce(self, tensors, options):
        if not self.comm:
            self.connect()
        if tensors[0][0] < 0:
            signal.pause()
        data, count = ctypes.c_void_p(tensors[0].data_ptr()), ctypes.c_size_t(tensors[0].numel())
        self.nccl.ncclGroupStart()
        self.nccl.ncclAllReduce(data, data, count, 7, 0, self.comm, None)
        self.nccl.ncclGroupEnd()
        return Enqueued()


class Enqueued(dist.distributed_c10d.Work):
    def wait(self, timeout=datetime.timedelta()):
        return True


def blocked_before_nccl(rank, folder):
    dist.Backend.register_backend("host_nccl", NcclGroup)
    join(rank, folder, "host_nccl")
    # In the last call, rank 1 never gets as far as NCCL.
    for x in torch.ones(3), torch.ones(4), torch.full((5,), 0.5 - rank):
        dist.all_reduce(x)  # site: nccl
        dist.group.WORLD.nccl.hostcclStreamSynchronize(None)


@record
def under_torchrun():
    dist.init_process_group("gloo")
    for step in range(6):
        dist.broadcast(torch.ones(1), 0)
        if step == 4 and dist.get_rank() == 1:
            continue
        dist.all_reduce(torch.ones(8))  # site: skipped


if __name__ == "__main__":
    if len(sys.argv) == 1:
        under_torchrun()
    else:
        method, trouble, folder = sys.argv[1:4]
        torch.multiprocessing.start_processes(globals()[trouble], (folder,), 2, start_method=method)
