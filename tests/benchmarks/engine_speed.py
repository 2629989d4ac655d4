"""The engine's speed beside llama.cpp's and the memory's, and its size. See docs/performance.md.

Everything runs on the same two cores, and takes turns. Nothing else should be running.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from engine_contenders import DECODE, MODEL, PREFILL, STREAMS, LlamaCpp, Load, engine

HERE = Path(__file__).resolve().parent
LLAMA = HERE.parents[1] / ".cache/python-llama/bin"
CORES = 2
LOADS = {DECODE: "decode, 1 stream", PREFILL: "prefill, 512 tokens", STREAMS: "16 streams"}
ONE_RANK, TWO_RANKS, CEILING = "1 rank, 2 threads", "2 ranks", "memory's ceiling"


def model_folder():
    """Where the engine has put the model."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface"
    hub = Path(os.environ.get("HF_HUB_CACHE", Path(os.environ.get("HF_HOME", cache)) / "hub"))
    model = hub / f"models--{MODEL.replace('/', '--')}"
    return model / "snapshots" / (model / "refs/main").read_text().strip()


def weight_bytes():
    return (model_folder() / "model.safetensors").stat().st_size


def write_ggufs(folder):
    files = [Path(folder, f"{dtype}.gguf") for dtype in ("bf16", "f16")]
    for file in files:
        command = [LLAMA / "python", HERE / "engine_gguf.py", model_folder(), file.stem, file]
        subprocess.run(command, check=True)
    return files


def ceiling_tokens_per_s(build):
    """A decode step reads every weight once."""
    command = [build / "tests/benchmarks/engine_bandwidth", str(weight_bytes())]
    return float(subprocess.check_output(command)) / weight_bytes()


def measure_round(build, peers, number):
    """Gives (load, contender, tokens per second). Each round has new servers, since a virtual
    machine's memory is faster in some allocations than in others."""
    llmbench = build / "bin/llmbench"
    starters = {
        ONE_RANK: engine(llmbench, "--threads", CORES),
        TWO_RANKS: engine(llmbench, "--tp", CORES, "--threads", 1),
        **{name: peer.server(llmbench) for name, peer in peers.items()},
    }
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(starter) for name, starter in starters.items()}
        texts = {each.continue_greedily("1, 2, 3, 4, 5,", 12) for each in servers.values()}
        assert len(texts) == 1, f"the models differ: {texts}"
        for load in LOADS:
            for name in list(servers)[:: -1 if number % 2 else 1]:
                if name in peers and load != STREAMS:
                    yield load, name, peers[name].tokens_per_s(load)
                else:
                    yield load, name, servers[name].tokens_per_s(load, seed=number)
                if load == DECODE and name == ONE_RANK:
                    yield load, CEILING, ceiling_tokens_per_s(build)


def measure_speeds(build, rounds, cpu_back_end):
    """For each load and contender, its tokens per second in each round."""
    speeds = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        files = write_ggufs(folder)
        peers = {"llama.cpp": LlamaCpp(LLAMA, files, CORES)}
        if cpu_back_end:
            peers["llama.cpp, rebuilt"] = LlamaCpp(LLAMA, files, CORES, cpu_back_end.resolve())
        for name, peer in peers.items():
            for load, (_, file, _, flash) in peer.best.items():
                print(f"{name}, {LOADS[load]}: {file.stem}, -fa {flash}", file=sys.stderr)
        for number in range(rounds):
            for load, name, speed in measure_round(build, peers, number):
                print(f"round {number + 1}, {LOADS[load]}, {name}: {speed:.1f}", file=sys.stderr)
                speeds[load][name].append(speed)
    return speeds


def print_speeds(speeds):
    print("\n| Load | Of | Tokens/s | To | Tokens/s | Ratio (range) |\n|---|---|--:|---|--:|--:|")
    for load, by_name in speeds.items():
        pairs = [(ONE_RANK, name) for name in by_name if name not in (ONE_RANK, TWO_RANKS)]
        for name, other in [*pairs, (TWO_RANKS, ONE_RANK)]:
            ratios = [a / b for a, b in zip(by_name[name], by_name[other])]
            print(
                f"| {LOADS[load]} | {name} | {statistics.median(by_name[name]):.0f} "
                f"| {other} | {statistics.median(by_name[other]):.0f} "
                f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |"
            )


def kv_cache_bytes(ranks, blocks):
    """It is f32, and a KV head is on every rank that has one of its query heads."""
    config = json.loads((model_folder() / "config.json").read_text())
    heads = config["num_attention_heads"]
    group = heads // config["num_key_value_heads"]
    shares = [range(heads * rank // ranks, heads * (rank + 1) // ranks) for rank in range(ranks)]
    kv_heads = sum(len({head // group for head in share}) for share in shares)
    head_bytes = 2 * 4 * config["hidden_size"] // heads
    return blocks * 16 * config["num_hidden_layers"] * kv_heads * head_bytes


def bytes_in(file, field):
    line = next(line for line in Path(file).read_text().splitlines() if line.startswith(field))
    return 1024 * int(line.split()[1])


def print_memory(llmbench):
    blocks = 64
    fills_the_cache = Load(streams=16, requests=16, prompt_tokens=48, output_tokens=16)
    print("| Ranks | Held, over the weights | Sum of the ranks' peaks |\n|--:|--:|--:|")
    for ranks in (1, 2, 3):
        with engine(llmbench, "--tp", ranks, "--kv-blocks", blocks) as server:
            for load in (PREFILL, fills_the_cache):
                server.tokens_per_s(load, seed=0)
            children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
            pids = [server.pid, *children]
            assert len(pids) == ranks
            held = sum(bytes_in(f"/proc/{pid}/smaps_rollup", "Pss:") for pid in pids)
            peaks = sum(bytes_in(f"/proc/{pid}/status", "VmHWM:") for pid in pids)
        held, peaks = ((x - kv_cache_bytes(ranks, blocks)) / weight_bytes() for x in (held, peaks))
        print(f"| {ranks} | {held:.2f} | {peaks:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ggml-cpu", type=Path, help="a libggml-cpu.so to make a second peer with")
    options = parser.parse_args()
    if not (LLAMA / "llama-bench").exists():
        raise SystemExit("llama.cpp is missing; `.ci/python-env llama` gets it, with micromamba")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    print_memory(options.build / "bin/llmbench")  # which also downloads the model
    print_speeds(measure_speeds(options.build, options.rounds, options.ggml_cpu))


if __name__ == "__main__":
    main()
