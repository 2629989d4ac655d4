"""Soaks the engine on two ranks. Usage: serving_soak.py LLMBENCH [REQUESTS]

It starts the server itself, so that /metrics can still be read once the load has ended.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from soak import fetch, free_port

SCENARIO = Path(__file__).with_suffix(".yaml")
# Too few blocks for the steady stage's users, and too short a queue for the overload's.
SERVER_FLAGS = ["--tp=2", "--kv-blocks=64", "--max-num-seqs=32", "--max-num-queued-reqs=32"]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


def read_metrics(port):
    """By name, or for requests that have ended by reason."""
    samples = re.findall(r"^vllm:(\w+)\{(.*)\} (\S+)$", fetch(port, "/metrics").decode(), re.M)
    return {
        labels.split('"')[-2] if name == "request_success_total" else name: float(value)
        for name, labels, value in samples
    }


def is_idle(metrics):
    return metrics["num_requests_running"] + metrics["num_requests_waiting"] == 0


@contextmanager
def traced_server(llmbench, port, folder):
    tracing = subprocess.check_output([llmbench, "env", f"--out={folder}", "--format=json"])
    command = [llmbench, "serve", "--device=cpu", f"--port={port}", *SERVER_FLAGS]
    log, variables = folder / "server.log", {**os.environ, **json.loads(tracing)}
    with log.open("w") as out, subprocess.Popen(command, stderr=out, env=variables) as server:
        try:
            wait_until(lambda: "serving" in log.read_text() or server.poll() is not None)
            if "serving" not in log.read_text():
                sys.exit(f"the server did not start: {log.read_text()}")
            yield server
        finally:
            server.terminate()


def soak(llmbench, requests, folder):
    """The report, its rows of requests, and the server's metrics at the end."""
    port, run = free_port(), folder / "run"
    with traced_server(llmbench, port, folder) as server:
        settings = {
            "server.url": f"http://127.0.0.1:{port}",
            "server.pid": server.pid,
            "server.traces": folder,
            "stages.0.requests": requests - requests // 10,
            "stages.1.requests": requests // 10,
        }
        overrides = [f"--set={key}={value}" for key, value in settings.items()]
        subprocess.run([llmbench, "run", SCENARIO, f"--out={run}", *overrides], check=False)
        wait_until(lambda: is_idle(read_metrics(port)))
        metrics = read_metrics(port)
    rows = subprocess.run([llmbench, "analyze", run, "--format=jsonl"], stdout=subprocess.PIPE)
    report = json.loads((run / "report.json").read_text())
    return report, map(json.loads, rows.stdout.splitlines()), metrics


def checks(requests, report, rows, metrics):
    """What was counted, the count, and whether it is as it should be."""
    ends, penalised = Counter(), 0
    for row in rows:
        ends[row["failure"] or row["outcome"]] += 1
        penalised += row["outcome"] == "completed" and row["drawn"]["repetition_penalty"] != 1
    sent, accepted = sum(ends.values()), ends["completed"] + ends["cancelled"]
    ended = metrics["stop"] + metrics["length"] + metrics["abort"]
    for name, count in {
        "requests completed": ends["completed"],
        "of those, with a repetition penalty": penalised,
        "cancelled by the client": ends["cancelled"],
        "aborted by the server": metrics["abort"],
        "refused with 503": ends["rejected"],
        "pre-emptions": metrics["num_preemptions_total"],
        "prompt tokens found in the cache": metrics["prefix_cache_hits_total"],
    }.items():
        yield name, count, count > 0
    yield "requests sent", sent, sent == requests
    for name, count in {
        "ended in any other way": sent - accepted - ends["rejected"],
        "accepted, but never ended": accepted - ended,
        "share of KV blocks still held": metrics["kv_cache_usage_perc"],
        "findings": len(report["findings"]),
    }.items():
        yield name, count, count == 0
    yield "verdict", report["verdict"], report["verdict"] == "pass"


if __name__ == "__main__":
    total = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
    with tempfile.TemporaryDirectory() as scratch:
        results = list(checks(total, *soak(sys.argv[1], total, Path(scratch))))
    for what, value, holds in results:
        shown = f"{value:.10g}" if isinstance(value, float) else value
        print(f"{'ok' if holds else 'WRONG':6}{what:38}{shown:>10}")
    sys.exit(0 if all(holds for _, _, holds in results) else "the soak failed")
