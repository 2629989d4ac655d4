"""A small transformer with random weights, split across ranks as Megatron-LM splits one.

Each rank holds some of the attention heads and some of the MLP's width, and an all-reduce sums
their shares twice in each layer. So every rank must generate for the same prompt at the same time.
"""

from __future__ import annotations

import zlib

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import gelu, layer_norm

WORDS = ["the", "a", "llama", "rank", "waits", "reads", "sums", "for", "every", "prompt", "and"]
LAYERS = 2
HEADS = 12
HEAD_WIDTH = 8
WIDTH = HEADS * HEAD_WIDTH


def weights(rows: int, columns: int) -> Tensor:
    return torch.randn(rows, columns).div(WIDTH**0.5)


def own_share(whole: Tensor, dim: int) -> Tensor:
    return whole.chunk(dist.get_world_size(), dim)[dist.get_rank()].clone()


def sum_of_shares(share: Tensor) -> Tensor:
    dist.all_reduce(share)
    return share


class Layer:
    def __init__(self) -> None:
        self.qkv = [own_share(weights(WIDTH, WIDTH), dim=1) for _ in range(3)]
        self.out = own_share(weights(WIDTH, WIDTH), dim=0)
        self.up = own_share(weights(WIDTH, 4 * WIDTH), dim=1)
        self.down = own_share(weights(4 * WIDTH, WIDTH), dim=0)

    def attend(self, x: Tensor) -> Tensor:
        q, k, v = ((x @ w).view(len(x), -1, HEAD_WIDTH).transpose(0, 1) for w in self.qkv)
        future = torch.full((len(x), len(x)), -torch.inf).triu(1)
        scores = (q @ k.transpose(1, 2)).div(HEAD_WIDTH**0.5).add(future)
        return (scores.softmax(-1) @ v).transpose(0, 1).flatten(1) @ self.out

    def forward(self, x: Tensor) -> Tensor:
        x = x + sum_of_shares(self.attend(layer_norm(x, [WIDTH])))
        return x + sum_of_shares(gelu(layer_norm(x, [WIDTH]) @ self.up) @ self.down)


class Model:
    def __init__(self) -> None:
        if HEADS % dist.get_world_size() != 0:
            raise ValueError(f"the number of ranks must divide the {HEADS} attention heads")
        torch.manual_seed(0)  # every rank draws the same weights, and keeps its share
        self.embedding = weights(len(WORDS), WIDTH)
        self.layers = [Layer() for _ in range(LAYERS)]
        self.head = weights(WIDTH, len(WORDS))

    def next_token(self, tokens: list[int]) -> int:
        x = self.embedding[tokens]
        for layer in self.layers:
            x = layer.forward(x)
        return int((x[-1] @ self.head).argmax())

    def generate(self, prompt: str, length: int) -> str:
        tokens = [0] + [zlib.crc32(word.encode()) % len(WORDS) for word in prompt.split()]
        reply: list[int] = []
        for _ in range(length):
            reply.append(self.next_token(tokens + reply))
        return " ".join(WORDS[token] for token in reply)

    def text_completion(self, prompts: list[str], max_gen_len: int) -> list[str]:
        return [self.generate(prompt, max_gen_len) for prompt in prompts]

    def chat_completion(self, messages: list[dict[str, str]], max_gen_len: int) -> list[str]:
        return [self.generate(message["content"], max_gen_len) for message in messages]
