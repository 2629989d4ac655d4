"""The engine's forward pass against transformers."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import MODEL, ROOT
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

# With dtype f32, both sides compute in f32 from the same weights, so only the order of sums
# differs. The small models' logits reach about 5, and SmolLM2's about 35.
TOLERANCE = 1e-4
SMOLLM_TOLERANCE = 1e-3
# Where activations are rounded to bf16 before each product.
SMOLLM_BF16_TOLERANCE = 0.5
TEXT = (
    "The three laws of thermodynamics, in 25 words or fewer:\n\n1. Energy is conserved.\n"
    "2. Entropy never decreases.\n\ndef entropy(p): return -sum(x * log(x) for x in p)  # naïve"
)

LLAMA = {
    "model_type": "llama",
    "vocab_size": 101,
    "hidden_size": 60,
    "intermediate_size": 67,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
BLOOM = {"model_type": "bloom", "vocab_size": 103, "n_layer": 2}
FAMILIES = {
    "llama2": LLAMA,
    "llama3": LLAMA | {"num_key_value_heads": 2, "head_dim": 16, "rope_parameters": LLAMA3_ROPE},
    "llama-linear-biased": LLAMA
    | {
        "rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0},
        "attention_bias": True,
        "mlp_bias": True,
    },
    "yi": LLAMA | {"num_key_value_heads": 1, "rope_parameters": {"rope_theta": 5e6}},
    "qwen2": LLAMA | {"model_type": "qwen2", "num_key_value_heads": 2},
    "qwen2-tied": LLAMA
    | {"model_type": "qwen2", "num_key_value_heads": 3, "tie_word_embeddings": True},
    "bloom": BLOOM | {"hidden_size": 64, "n_head": 4},
    "bloom-7-heads": BLOOM | {"hidden_size": 63, "n_head": 7},
}
TOKENS = np.random.default_rng(0).integers(0, 101, 100).tolist()
PREFILL = 90


def run_engine(build_dir, folder, ranks, dtype, prefill, tokens):
    """The logits after the prompt and after each further token, and the device's description."""
    command = [build_dir / "tests/engine/print_logits", folder, ranks, dtype, prefill, *tokens]
    result = subprocess.run(list(map(str, command)), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    logits = np.frombuffer(result.stdout, np.float32).reshape(len(tokens) - prefill + 1, -1)
    return logits, result.stderr.decode()


def reference_logits(folder, tokens=TOKENS, prefill=PREFILL):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0, prefill - 1 :].numpy()


def difference(build_dir, folder, ranks, expected):
    actual, _ = run_engine(build_dir, folder, ranks, "f32", PREFILL, TOKENS)
    largest = np.abs(actual - expected).max()
    print(f"largest difference on {ranks} ranks: {largest:.1e} of {np.abs(expected).max():.1f}")
    return largest


def random_model(family):
    """transformers starts biases at 0 and norms at 1, which would hide mistakes in both."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**FAMILIES[family]))
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2:
            torch.nn.init.normal_(parameter, std=1.2 / parameter.shape[1] ** 0.5)
        else:
            torch.nn.init.normal_(parameter, mean=float(name.endswith("weight")), std=0.3)
    return model


def rewrite_tensors(folder, change):
    file = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    save_file(change(tensors), file, metadata={"format": "pt"})


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_agrees_in_prefill_and_decode(build_dir, tmp_path, family, dtype):
    model = random_model(family).to(getattr(torch, dtype))
    model.save_pretrained(tmp_path, max_shard_size="60KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    expected = reference_logits(tmp_path)
    one_for_each_head = [model.config.num_attention_heads] if dtype == "bfloat16" else []
    for ranks in [1, 2, 3, *one_for_each_head]:
        assert difference(build_dir, tmp_path, ranks, expected) < TOLERANCE


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tolerance_would_notice_weights_rounded_to_f16(build_dir, tmp_path, family):
    random_model(family).save_pretrained(tmp_path)
    expected = reference_logits(tmp_path)
    rewrite_tensors(tmp_path, lambda tensors: {name: t.half() for name, t in tensors.items()})
    assert difference(build_dir, tmp_path, 2, expected) > 5 * TOLERANCE


@pytest.mark.parametrize(
    ("family", "tensor"),
    [
        ("qwen2", "k_proj.bias"),
        ("llama-linear-biased", "down_proj.bias"),
        ("bloom", "word_embeddings_layernorm.bias"),
        ("bloom", "dense.bias"),
    ],
)
def test_the_tolerance_would_notice_a_lost_bias(build_dir, tmp_path, family, tensor):
    random_model(family).save_pretrained(tmp_path)
    expected = reference_logits(tmp_path)
    rewrite_tensors(
        tmp_path,
        lambda tensors: {name: t * (not name.endswith(tensor)) for name, t in tensors.items()},
    )
    assert difference(build_dir, tmp_path, 2, expected) > 100 * TOLERANCE


def test_llama3_scaling_in_the_older_keys_agrees_and_matters(build_dir, tmp_path):
    random_model("llama3").save_pretrained(tmp_path)
    expected = reference_logits(tmp_path)
    file = tmp_path / "config.json"
    config = json.loads(file.read_text())
    scaling = config.pop("rope_parameters")
    config["rope_theta"] = scaling.pop("rope_theta")
    file.write_text(json.dumps(config | {"rope_scaling": scaling}))
    assert difference(build_dir, tmp_path, 2, expected) < TOLERANCE
    file.write_text(json.dumps(config | {"rope_scaling": scaling | {"high_freq_factor": 5.0}}))
    assert difference(build_dir, tmp_path, 2, expected) > 100 * TOLERANCE


def test_a_bloom_saved_without_its_head_agrees(build_dir, tmp_path):
    random_model("bloom-7-heads").transformer.save_pretrained(tmp_path)
    assert "ln_f.bias" in load_file(tmp_path / "model.safetensors")
    assert difference(build_dir, tmp_path, 3, reference_logits(tmp_path)) < TOLERANCE


def test_tensors_of_mixed_types_stay_exact(build_dir, tmp_path):
    random_model("qwen2").save_pretrained(tmp_path)
    types = {"q_proj": torch.bfloat16, "k_proj": torch.float16, "v_proj": torch.float16}
    types |= {"gate_proj": torch.float16, "lm_head": torch.bfloat16}
    rewrite_tensors(
        tmp_path,
        lambda tensors: {
            name: t.to(types.get(name.split(".")[-2], t.dtype)) for name, t in tensors.items()
        },
    )
    assert difference(build_dir, tmp_path, 2, reference_logits(tmp_path)) < TOLERANCE


@pytest.fixture(scope="module")
def reference(smollm):
    tokens = AutoTokenizer.from_pretrained(smollm)(TEXT)["input_ids"]
    return tokens, reference_logits(smollm, tokens, 40)


@pytest.mark.parametrize(("ranks", "dtype"), [(1, "f32"), (4, "f32"), (2, "auto")])
def test_the_real_model_agrees(build_dir, smollm, reference, ranks, dtype):
    tokens, expected = reference
    actual, device = run_engine(build_dir, smollm, ranks, dtype, 40, tokens)
    print(f"largest difference on {device}:", np.abs(actual - expected).max())
    rounds = dtype == "auto" and "BF16" in device
    tolerance = SMOLLM_BF16_TOLERANCE if rounds else SMOLLM_TOLERANCE
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def peak_resident_bytes(pid):
    """Of a process and its children."""
    process = Path(f"/proc/{pid}")
    own = int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) << 10
    children = (process / f"task/{pid}/children").read_text().split()
    return own + sum(map(peak_resident_bytes, children))


@pytest.mark.parametrize("prefix", ["", "random:"])
def test_ranks_together_hold_little_more_than_the_weights(llmbench, smollm, prefix):
    command = [llmbench, "serve", f"--model={prefix}{smollm}", "--tp=2", "--device=cpu"]
    command += ["--port=0", "--kv-blocks=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("at http://" in line for line in server.stderr)
            ratio = peak_resident_bytes(server.pid) / (smollm / "model.safetensors").stat().st_size
        finally:
            server.terminate()
    print(f"peak resident memory is {ratio:.3f} times the weights")
    assert 1 < ratio < 1.2


def test_the_scenario_downloads_and_runs_the_real_model(llmbench, tmp_path):
    command = [llmbench, "run", ROOT / "scenarios/concurrency.yaml", "--out", tmp_path / "run"]
    command += ["--set", f"server.engine.model={MODEL}", "--set", "stages.0.requests=4"]
    empty_cache = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub")}
    result = subprocess.run(command, capture_output=True, text=True, env=empty_cache)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "model.safetensors" in result.stderr
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert [stage["output_tokens"] for stage in report["stages"]] == [4 * 32] * 3


def test_a_scenario_runs_random_weights_beside_it_and_refuses_too_many(llmbench, tmp_path):
    scenario = tmp_path / "scenario.yaml"
    scenario.write_text(
        'server: {engine: {model: "random:{dir}/shape.json", tp: 2, device: cpu}}\n'
        'workload: {prompt_tokens: 8, output_tokens: 4, tokenizer: "random:{dir}/shape.json"}\n'
        "stages: [{concurrency: 2, requests: 2}]\n"
    )

    def run(name, config):
        (tmp_path / "shape.json").write_text(json.dumps(FAMILIES["bloom"] | config))
        command = [llmbench, "run", scenario, "--out", tmp_path / name]
        return subprocess.run(command, capture_output=True, text=True)

    small = run("small", {"vocab_size": 2000})
    assert small.returncode == 0, small.stdout + small.stderr
    huge = run("huge", {"vocab_size": 2000, "n_layer": 10_000, "hidden_size": 16384})
    assert huge.returncode == 2
    assert "does not fit in this machine's memory" in huge.stdout + huge.stderr
