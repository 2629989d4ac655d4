"""Three forked ranks, with no RANK variable, use torch.distributed in every legal way.

Usage: torch_tour.py FOLDER. Each rank writes its results there. Tests find lines by `site:`.
"""

import multiprocessing
import os
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist

SIZE = 3
VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])


def collectives(rank):
    x = torch.full((4,), rank + 1.0)
    dist.all_reduce(x, dist.ReduceOp.MAX)  # site: first
    flags = torch.full((5,), rank, dtype=torch.int8)
    dist.broadcast(flags, 1)
    dist.reduce(torch.ones(6, dtype=torch.int64), 2, dist.ReduceOp.BOR)
    parts = [torch.zeros(4) for _ in range(SIZE)]
    dist.all_gather(parts, x + rank)
    dist.gather(x, parts if rank == 0 else None, 0)
    dist.scatter(x, parts if rank == 2 else None, 2)
    dist.barrier()
    dist.monitored_barrier()
    dist.all_reduce_coalesced([torch.ones(2), torch.ones(5)])
    dist.all_reduce(x, async_op=True).wait()
    dist.group.WORLD.allreduce(x, op=dist.ReduceOp.MIN).get_future().wait()

    # Rank 0 splits evenly, and says nothing of splits.
    splits = [None, [1, 2, 3], [1, 3, 4]][rank]
    uneven = torch.zeros(sum(splits or [SIZE]))
    dist.all_to_all_single(uneven, uneven + rank, splits, splits)
    return [x.tolist(), flags.tolist(), uneven.tolist()]


def objects(rank):
    gathered = [None] * SIZE
    dist.all_gather_object(gathered, "x" * 100 * rank)
    request = [{"prompt": "hello"} if rank == 0 else None]
    dist.broadcast_object_list(request)  # site: objects
    return [gathered, request]


def transfers(rank):
    if rank == 0:
        dist.send(torch.ones(2), 1)
        tagged = [dist.isend(torch.ones(size), 2, tag=size) for size in (7, 3)]
        return [work.wait() for work in tagged] + [dist.recv(torch.zeros(1))]
    if rank == 1:
        roomy = torch.zeros(8)
        dist.recv(roomy, 0)
        dist.send(torch.ones(1), 0)
        return roomy.tolist()
    return [dist.recv(torch.zeros(size), 0, tag=size) for size in (3, 7)]


def subgroups(rank):
    groups = [dist.new_group(ranks) for ranks in ([1, 2], [0, 2], [1, 2])]
    x = torch.full((9,), float(rank))
    if rank != 0:
        dist.broadcast(x, 2, groups[0])  # site: subgroup
        dist.all_reduce(x, group=groups[2])
        dist.destroy_process_group(groups[0])
    return x.tolist()


def mistake_on_one_rank(rank):
    if rank == 1:
        try:
            dist.group.WORLD.broadcast(torch.ones(1), 99)
        except (RuntimeError, ValueError) as error:
            return type(error).__name__
    return None


def fork_a_helper(rank):
    if os.fork() == 0:
        try:
            raise KeyError("in a helper")
        except KeyError:
            os._exit(0)
    return os.wait()[1]


def from_cpp(rank):
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(10, 1))
    model(torch.full((10,), float(rank))).backward()  # site: backward
    return model.module.weight.grad.tolist()


def compiled(rank):
    if VERSION < (2, 4):
        return None
    graphs = []

    def count_graphs(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=count_graphs)
    def step(x):
        x = x * 2
        dist.all_reduce(x)
        dist.barrier()  # a graph break, after which the hook's functions run under the compiler
        return x + 1

    result = step(torch.ones(13))  # site: compiled
    # One rank's call comes from C++, and the others' from Python.
    x = torch.ones(14)
    if rank == 0:
        from torch.distributed import _functional_collectives as functional

        x = functional.all_reduce(x, "max", dist.group.WORLD) + 0  # site: functional
    else:
        dist.all_reduce(x, dist.ReduceOp.MAX)
    return [result.tolist(), x.tolist(), len(graphs)]


def run(rank, folder):
    warnings.simplefilter("ignore")
    dist.init_process_group("gloo", f"file://{folder}/first", rank=rank, world_size=SIZE)
    parts = collectives, objects, transfers, subgroups, mistake_on_one_rank, fork_a_helper
    results = [part(rank) for part in (*parts, from_cpp, compiled)]
    dist.barrier()
    dist.destroy_process_group()

    dist.init_process_group("gloo", f"file://{folder}/second", rank=rank, world_size=SIZE)
    held = torch.ones(15)  # or PyTorch 2.1 may deadlock over freeing it
    dist.all_reduce(held)
    dist.destroy_process_group()
    Path(folder, f"results-{rank}").write_text(repr(results))


if __name__ == "__main__":
    torch.set_num_threads(1)
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=run, args=(rank, sys.argv[1])) for rank in range(SIZE)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
