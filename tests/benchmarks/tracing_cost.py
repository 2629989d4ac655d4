"""What tracing costs a real model, in tokens per second.

A traced and an untraced server are both kept running, and take the same request in turn, so that a
busy neighbour slows both alike. They are restarted for each trial, since a process's memory layout
alone moves its speed, and the interval is over trials.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "interop"))
from support import MODEL, ROOT, serving  # noqa: E402

TOKENS = 8


def seconds_for_request(url):
    body = {"prompt": "x", "max_tokens": TOKENS, "ignore_eos": True, "temperature": 0}
    start = time.perf_counter()
    with urllib.request.urlopen(f"{url}/v1/completions", json.dumps(body).encode()) as reply:
        reply.read()
    return time.perf_counter() - start


def trial(arguments, number):
    """The median over pairs of log(traced time / untraced time), and the untraced speed."""
    serve = [arguments.program, "serve", "--model", arguments.model, "--tp", "2", "--port", "0"]
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        traced = [arguments.program, "trace", "--out", folder, "--", *serve]
        commands = {"traced": traced, "untraced": serve}
        order = sorted(commands, reverse=number % 2 == 1)
        urls = {side: stack.enter_context(serving(commands[side])) for side in order}
        pairs = []
        for _ in range(arguments.pairs):
            order.reverse()
            pairs.append({side: seconds_for_request(urls[side]) for side in order})
    ratio = statistics.median(math.log(pair["traced"] / pair["untraced"]) for pair in pairs)
    return ratio, TOKENS / statistics.median(pair["untraced"] for pair in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=ROOT / "build/bin/llmbench")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--pairs", type=int, default=20)
    arguments = parser.parse_args()

    ratios, speeds = zip(*(trial(arguments, n) for n in range(arguments.trials)), strict=True)
    mean = statistics.fmean(ratios)
    margin = 2 * statistics.stdev(ratios) / math.sqrt(len(ratios))
    cost, low, high = (100 * (1 - math.exp(-x)) for x in (mean, mean - margin, mean + margin))
    print(f"untraced: {statistics.median(speeds):.0f} tokens/s")
    print(f"tracing costs {cost:.2f}% (two standard errors: {low:.2f}% to {high:.2f}%)")


if __name__ == "__main__":
    main()
