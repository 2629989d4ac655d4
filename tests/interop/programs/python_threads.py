"""Parks threads in several kinds of frame, prints their stacks as JSON, and reads a line.

It must run on Python 3.8.
"""

import asyncio
import json
import os
import sys
import threading
import time
import traceback

held = threading.Lock()
held.acquire()
parked = []


def park():
    _ = parked.append(None), held.acquire()  # one line, so that it is the same before and after


def generator():
    yield sorted(
        [1],
        key=lambda _: park(),
    )


async def coroutine():
    await asyncio.sleep(0)
    park()


class Constructed:
    def __init__(self, last):
        if last:
            park()


def specialized():
    for count in range(1000):
        Constructed(count == 999)


def recurse(depth):
    try:
        raise ValueError(depth)
    except ValueError:
        return recurse(depth - 1) if depth else park()


def far_lines(name, file):
    """A function whose line table has long steps, both ways, and whose names are not ASCII."""
    source = f"def {name}():\n" + " x = 1\n" * 300 + " park(\n" + "\n" * 400 + " *[])\n"
    scope = {"park": park}
    exec(compile(source, file, "exec"), scope)
    return scope[name]


def main():
    targets = [
        lambda: list(generator()),
        lambda: asyncio.run(coroutine()),
        specialized,
        lambda: recurse(60),
        far_lines("größe", "/srv/\U0001f600.py"),
        far_lines("推理", "/srv/model.py"),
    ]
    threads = [threading.Thread(target=target, daemon=True) for target in targets]
    for thread in threads:
        thread.start()
    while len(parked) < len(threads):
        time.sleep(0.01)
    frames = sys._current_frames()
    stacks = {
        thread.native_id: [
            [frame.f_code.co_name, frame.f_code.co_filename, line]
            for frame, line in traceback.walk_stack(frames[thread.ident])
        ]
        for thread in threads
    }
    print(json.dumps({"pid": os.getpid(), "stacks": stacks}), flush=True)
    print(input())


if sys.argv[1:] == ["fork"] and os.fork():
    os.wait()
else:
    main()
