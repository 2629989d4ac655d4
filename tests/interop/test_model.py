"""The engine's forward pass against transformers."""

import json
import os
import subprocess

import numpy as np
import pytest
import torch
from support import MODEL, ROOT
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

# Both sides compute in f32 from the same bf16 weights, so only the order of sums differs.
# The logits themselves reach about 35.
TOLERANCE = 1e-3
TEXT = (
    "The three laws of thermodynamics, in 25 words or fewer:\n\n1. Energy is conserved.\n"
    "2. Entropy never decreases.\n\ndef entropy(p): return -sum(x * log(x) for x in p)  # naïve"
)


def engine_logits(build_dir, folder, ranks, prefill, tokens):
    command = [build_dir / "tests/engine/print_logits", folder, ranks, prefill, *tokens]
    raw = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
    return np.frombuffer(raw, np.float32).reshape(len(tokens) - prefill + 1, -1)


def reference_logits(folder, tokens):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


@pytest.fixture(scope="module")
def reference(smollm):
    tokens = AutoTokenizer.from_pretrained(smollm)(TEXT)["input_ids"]
    return tokens, reference_logits(smollm, tokens)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_logits_agree_in_prefill_and_decode(build_dir, smollm, reference, ranks):
    tokens, expected = reference
    actual = engine_logits(build_dir, smollm, ranks, 40, tokens)
    print("largest difference:", np.abs(actual - expected[39:]).max())
    np.testing.assert_allclose(actual, expected[39:], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_sharded_checkpoint_of_awkward_sizes(build_dir, tmp_path, ranks):
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=101,
        hidden_size=40,
        intermediate_size=67,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=6,
        initializer_range=0.3,
    )
    LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    tokens = list(range(100, 0, -4))
    actual = engine_logits(build_dir, tmp_path, ranks, 10, tokens)
    np.testing.assert_allclose(actual, reference_logits(tmp_path, tokens)[9:], atol=TOLERANCE)


def test_the_scenario_downloads_and_runs_the_real_model(llmbench, tmp_path):
    command = [llmbench, "run", ROOT / "scenarios/concurrency.yaml", "--out", tmp_path / "run"]
    command += ["--set", f"server.engine.model={MODEL}", "--set", "stages.0.requests=4"]
    empty_cache = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub")}
    result = subprocess.run(command, capture_output=True, text=True, env=empty_cache)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "model.safetensors" in result.stderr
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert [stage["output_tokens"] for stage in report["stages"]] == [4 * 32] * 3
