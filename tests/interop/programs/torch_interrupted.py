"""One rank that does what a hook could disturb, and prints what came of it."""

import signal
import threading

import torch
import torch.distributed as dist

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


class Cache:
    lock = threading.Lock()

    def __repr__(self):
        print("repr ran")
        return "Cache"

    def get(self):
        with self.lock:
            raise LookupError("miss", self)


class Deadline(Exception):
    pass


def expire(*_):
    global expired
    expired = True
    raise Deadline


try:
    Cache().get()
except LookupError:
    print("missed")

signal.signal(signal.SIGALRM, expire)
tensor = torch.ones(4)
arrived = 0
for _ in range(300):
    expired = False
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        while not expired:
            dist.all_reduce(tensor)
    except Deadline:
        arrived += 1
print(arrived, "deadlines")
dist.broadcast(tensor, 0)
