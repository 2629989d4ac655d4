"""The server, with a real model, through the official clients."""

import urllib.request

import openai
import pytest
import torch
from prometheus_client.parser import text_string_to_metric_families
from support import MODEL, serving
from transformers import AutoModelForCausalLM, AutoTokenizer

MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def url(llmbench, smollm):
    # Some greedy choices below are decided by 0.02, and bf16 activations move a logit by 0.2.
    command = [llmbench, "serve", "--model", MODEL, "--device", "cpu", "--dtype", "f32"]
    with serving([*command, "--tp", "2", "--port", "0"]) as address:
        yield address


@pytest.fixture
def client(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0) as client:
        yield client


@pytest.mark.parametrize("penalty", [1.0, 1.5])
def test_greedy_chat_says_what_transformers_says(client, smollm, penalty):
    tokenizer = AutoTokenizer.from_pretrained(smollm)
    prompt = tokenizer.apply_chat_template(
        MESSAGES, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    model = AutoModelForCausalLM.from_pretrained(smollm, dtype=torch.float32)
    tokens = model.generate(
        **prompt, max_new_tokens=24, do_sample=False, repetition_penalty=penalty
    )[0]
    prompt_length = prompt["input_ids"].shape[1]

    reply = client.chat.completions.create(
        model=MODEL,
        messages=MESSAGES,
        temperature=0,
        max_completion_tokens=24,
        extra_body={"repetition_penalty": penalty},
    )
    expected = tokenizer.decode(tokens[prompt_length:], skip_special_tokens=True)
    assert reply.choices[0].message.content == expected
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (prompt_length, len(tokens))


def test_a_streamed_chat_ends_at_eos(client):
    *chunks, last = client.chat.completions.create(
        model=MODEL,
        messages=MESSAGES,
        temperature=0,
        max_tokens=200,
        stream=True,
        stream_options={"include_usage": True},
    )
    assert "Paris" in "".join(chunk.choices[0].delta.content for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert last.usage.completion_tokens == len(chunks) - 1


def test_completions_stop_at_a_string_streamed_or_not(client):
    request = {"model": MODEL, "prompt": "1, 2, 3, 4,", "temperature": 0, "stop": [", 8"]}
    assert client.completions.create(**request).choices[0].text == " 5, 6, 7"
    chunks = client.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " 5, 6, 7"


def test_models_and_errors(client):
    assert [model.id for model in client.models.list()] == [MODEL]
    with pytest.raises(openai.BadRequestError, match="top_p"):
        client.completions.create(model=MODEL, prompt="x", top_p=2)
    with pytest.raises(openai.NotFoundError):
        client.completions.create(model="other", prompt="x")


def test_prometheus_reads_the_metrics(client, url):
    client.completions.create(model=MODEL, prompt="x", max_tokens=2)
    with urllib.request.urlopen(f"{url}/metrics") as page:
        families = {
            each.name: each for each in text_string_to_metric_families(page.read().decode())
        }
    assert families["vllm:generation_tokens"].samples[0].value >= 2
    assert families["vllm:num_requests_running"].samples[0].labels["model_name"] == MODEL
    assert families["vllm:time_to_first_token_seconds"].type == "histogram"
