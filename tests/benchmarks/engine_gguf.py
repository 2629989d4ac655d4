"""Gives llama.cpp the weights of SmolLM2. Usage: engine_gguf.py FOLDER bf16|f16 FILE"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np


def read_tensors(file):
    """Each bf16 tensor of a safetensors file, as f32."""
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, tensor in json.loads(data[8:start]).items():
        if name == "__metadata__":
            continue
        assert tensor["dtype"] == "BF16", name
        first, end = tensor["data_offsets"]
        halves = np.frombuffer(data, np.uint16, (end - first) // 2, start + first)
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(tensor["shape"])


def pair_neighbours(weights, head_dim):
    """llama.cpp rotates adjacent elements of a head, where transformers pairs its two halves."""
    return weights.reshape(-1, 2, head_dim // 2, weights.shape[1]).swapaxes(1, 2)


def add_tokenizer(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def convert(folder, dtype, file):
    config = json.loads((folder / "config.json").read_text())
    head_dim = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, folder, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in read_tensors(folder / "model.safetensors"):
        if "q_proj" in name or "k_proj" in name:
            weights = pair_neighbours(weights, head_dim).reshape(weights.shape)
        stored = gguf.GGMLQuantizationType[dtype.upper() if weights.ndim == 2 else "F32"]
        writer.add_tensor(
            names.get_name(name, [".weight"]), gguf.quantize(weights, stored), raw_dtype=stored
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
