"""Answers each line that is typed: torchrun --nproc_per_node 2 chatbot.py"""

import torch.distributed as dist
from model import Model


def read_prompt() -> str:
    prompt = [input("> ") if dist.get_rank() == 0 else ""]
    dist.broadcast_object_list(prompt, src=0)
    return prompt[0]


dist.init_process_group("gloo")
model = Model()
while True:
    reply = model.generate(read_prompt(), length=8)
    if dist.get_rank() == 0:
        print(reply)
