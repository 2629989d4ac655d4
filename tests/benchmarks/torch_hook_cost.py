"""The time that the PyTorch hook adds to an all-reduce on Gloo, on one rank pinned to one core.

Usage: torch_hook_cost.py LLMBENCH, with PyTorch 2.4 or later. A traced and an untraced process
take turns at short batches, so both meet the same noise. CLOCK=cpu counts CPU time.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

BATCHES = 100
CALLS = 100
# On a busy machine, CPU time says more than the time that passes.
clock = time.process_time if os.environ.get("CLOCK") == "cpu" else time.perf_counter
# How many modules deep the call is, and whether the hook needs its dispatcher kernels.
CASES = {
    "from the main loop": (0, False),
    "from 8 modules deep": (8, False),
    "from the main loop, after a functional collective": (0, True),
    "from 8 modules deep, after a functional collective": (8, True),
}


def serve():
    """Times a batch for each line of input, which names a case."""
    import torch
    import torch.distributed as dist
    import torch.distributed._functional_collectives as functional_collectives

    class Layer(torch.nn.Module):
        def forward(self, depth):
            return self(depth - 1) if depth > 1 else batch()

    def batch():
        began = clock()
        for _ in range(CALLS):
            dist.all_reduce(x)
        return (clock() - began) / CALLS * 1e6

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    x, model = torch.ones(16), Layer()
    for line in sys.stdin:
        depth, functional = CASES[line.strip()]
        if functional:
            functional_collectives.all_reduce(x, "sum", dist.group.WORLD).wait()
        print(model(depth) if depth else batch(), flush=True)
    dist.destroy_process_group()


def ask(process, case):
    print(case, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def check_recorded(llmbench, folder):
    dump = subprocess.check_output([llmbench, "dump", folder, "--format", "jsonl"], text=True)
    records = [json.loads(line) for line in dump.splitlines()]
    whole = [
        record
        for record in records
        if "seq" in record and "finished_ns" in record and record["site"]["function"] == "batch"
    ]
    if len(whole) != len(CASES) * BATCHES * CALLS:
        sys.exit(f"only {len(whole)} calls were recorded with their site and completion")


def compare(llmbench, folder):
    rank = ["taskset", "-c", str(max(os.sched_getaffinity(0))), sys.executable, __file__]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    under_tracer = [llmbench, "trace", "--out", folder, "--", *rank]
    with subprocess.Popen(rank, **options) as plain:
        traced = subprocess.Popen(under_tracer, stderr=subprocess.DEVNULL, **options)
        with traced:
            for name in CASES:
                pairs = [(ask(plain, name), ask(traced, name)) for _ in range(BATCHES)]
                untraced = statistics.median(before for before, _ in pairs)
                low, added, high = statistics.quantiles(after - before for before, after in pairs)
                print(
                    f"all_reduce {name}: {untraced:.1f} µs untraced, {added:.1f} µs added "
                    f"(quartiles {low:.1f} to {high:.1f})"
                )
    check_recorded(llmbench, folder)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if len(sys.argv) == 1:
        serve()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(sys.argv[1], os.path.join(scratch, "run"))
