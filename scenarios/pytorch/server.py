"""Rank 0 serves HTTP and broadcasts each request: torchrun --nproc_per_node 3 server.py PORT"""

from __future__ import annotations

import sys
from typing import Any

import torch.distributed as dist
from model import Model
from web import serve_http


def lead(prompts: list[str], max_gen_len: int) -> list[str]:
    dist.broadcast_object_list([prompts, max_gen_len], src=0)
    return model.text_completion(prompts, max_gen_len)


def follow() -> None:
    while True:
        request: list[Any] = [None, None]
        dist.broadcast_object_list(request, src=0)
        try:
            model.chat_completion(*request)
        except Exception:  # one bad request must not take the worker down
            continue


dist.init_process_group("gloo")
model = Model()
model.text_completion(["warm up"], max_gen_len=4)
if dist.get_rank() == 0:
    serve_http(int(sys.argv[1]), lead)
else:
    follow()
