"""The engine's tokenizer against the tokenizers library."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizer_families import FAMILIES, LLAMA3_PATTERN, TEXTS, random_texts, save, split_then_bytes
from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)


def like_llama3(tokenizer):
    tokenizer.pre_tokenizer = split_then_bytes(LLAMA3_PATTERN)
    tokenizer.model.ignore_merges = True
    tokenizer.add_special_tokens(["<bos>"])
    bos = ("<bos>", tokenizer.token_to_id("<bos>"))
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(), processors.TemplateProcessing("<bos> $A", special_tokens=[bos])]
    )


def like_qwen2(tokenizer):
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = split_then_bytes(LLAMA3_PATTERN.replace("{1,3}", ""))
    tokenizer.add_tokens(
        [
            AddedToken("<tool>", normalized=False),
            AddedToken("<tool>call", normalized=False),
            AddedToken("caf\u00e9!", normalized=True),
        ]
    )


def with_prefix_space(tokenizer):
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=True)]
    )


def with_byte_fallback(tokenizer):
    """Respells the ASCII part of a byte-level vocabulary as SentencePiece would."""
    model = json.loads(tokenizer.to_str())["model"]
    merges = [tuple(part.replace("Ġ", "▁") for part in merge) for merge in model["merges"]]
    merges = [("▁", "▁")] + [m for m in merges if "".join(m).replace("▁", "").isascii()]
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁é你"]
    tokens += [chr(code) for code in range(33, 127)] + ["".join(merge) for merge in merges]
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    result = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    result.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    result.add_special_tokens(["<|im_end|>"])
    return result


def like_llama2(tokenizer):
    result = with_byte_fallback(tokenizer)
    result.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    result.add_tokens([AddedToken("<tool>", normalized=True)])
    return result


def like_mistral(tokenizer):
    result = with_byte_fallback(tokenizer)
    result.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    result.add_tokens([AddedToken("<tool>", normalized=True)])
    return result


def like_gemma(tokenizer):
    result = with_byte_fallback(tokenizer)
    result.normalizer = normalizers.Replace(" ", "▁")
    result.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    return result


def with_split_words(tokenizer):
    result = with_byte_fallback(tokenizer)
    result.pre_tokenizer = pre_tokenizers.Metaspace()
    return result


# Each changes GPT-2's tokenizer, or returns another in its place.
PIPELINES = [
    like_llama3,
    like_qwen2,
    with_prefix_space,
    like_llama2,
    like_mistral,
    like_gemma,
    with_split_words,
]


@pytest.fixture(scope="module")
def gpt2():
    return Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")).parent


@pytest.fixture(scope="module", params=FAMILIES)
def trained(request, tmp_path_factory):
    return save(request.param, tmp_path_factory.mktemp("trained"))


@pytest.fixture(params=["smollm", "gpt2"])
def published(request):
    return request.getfixturevalue(request.param) / "tokenizer.json"


@pytest.fixture(scope="module", params=PIPELINES)
def adapted(request, gpt2, tmp_path_factory):
    tokenizer = Tokenizer.from_file(str(gpt2 / "tokenizer.json"))
    path = tmp_path_factory.mktemp("adapted") / "tokenizer.json"
    (request.param(tokenizer) or tokenizer).save(str(path))
    return path


def assert_same_ids(tokenize, path):
    reference = Tokenizer.from_file(str(path))
    texts = TEXTS + random_texts()
    for text, ids in zip(texts, tokenize("encode", path.parent, requests=texts), strict=True):
        expected = [reference.encode(text, add_special_tokens=add).ids for add in (False, True)]
        assert ids == expected, ascii(text[:200])


def test_published_tokenizers_give_the_same_ids(tokenize, published):
    assert_same_ids(tokenize, published)


def test_other_pipelines_give_the_same_ids(tokenize, adapted):
    assert_same_ids(tokenize, adapted)


def test_each_family_gives_the_same_ids(tokenize, trained):
    assert_same_ids(tokenize, trained)


def write_prompts(build_dir, tokenizer, prompts):
    """Each prompt is given as the lengths of its pieces."""
    return subprocess.run(
        [build_dir / "tests/data/write_prompts", tokenizer],
        input="".join(" ".join(map(str, pieces)) + "\n" for pieces in prompts),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def assert_exact_prompts(build_dir, name, reference):
    prompts = [[1], [2], [0, 3], [512, 512, 77], [1] * 100, [20_000]] + [[1, 7]] * 1000
    result = write_prompts(build_dir, name, prompts)
    assert result.returncode == 0, result.stderr
    encodings = reference.encode_batch(result.stdout.splitlines(), add_special_tokens=False)
    assert [len(encoding) for encoding in encodings] == [sum(pieces) for pieces in prompts]


def test_prompts_are_exact_for_published_tokenizers(build_dir, published):
    assert_exact_prompts(build_dir, published.parent, Tokenizer.from_file(str(published)))


def test_prompts_are_exact_for_other_pipelines(build_dir, adapted):
    assert_exact_prompts(build_dir, adapted, Tokenizer.from_file(str(adapted)))


def test_a_name_fetches_only_the_tokenizer(build_dir, gpt2, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    reference = Tokenizer.from_file(str(gpt2 / "tokenizer.json"))
    assert_exact_prompts(build_dir, "openai-community/gpt2", reference)
    assert [file.name for file in tmp_path.glob("*/snapshots/*/*")] == ["tokenizer.json"]


def test_another_kind_of_tokenizer_is_refused_by_name(build_dir, tmp_path):
    Tokenizer(models.Unigram([("a", 0.0)])).save(str(tmp_path / "tokenizer.json"))
    result = write_prompts(build_dir, tmp_path, [[1]])
    assert result.returncode == 2
    assert f"'{tmp_path}': tokenizer.json: model Unigram is not supported" in result.stderr


def random_outputs(reference, count):
    """Text that is partly valid, with special tokens and ids of a padded vocabulary in between."""
    rng = random.Random(2)
    size = reference.get_vocab_size()
    for text in (TEXTS[:-2] + random_texts())[:count]:
        ids = reference.encode(text).ids
        for _ in range(rng.choice([0, 1, 10])):
            # Low ids are special tokens and single bytes.
            low, high = rng.choice([(0, 5), (0, 300), (0, size), (size - 5, size + 5)])
            ids.insert(rng.randrange(len(ids) + 1), rng.randrange(low, high))
        yield ids


def assert_streams_add_up(tokenize, path):
    reference = Tokenizer.from_file(str(path))
    prompts = [reference.encode(text).ids for text in ("", "the")]
    requests = [
        {"prompt": prompt, "output": output, "stop": []}
        for output in random_outputs(reference, 500)
        for prompt in prompts
    ]
    streams = tokenize("decode", path.parent, requests=requests)
    for request, pieces in zip(requests, streams, strict=True):
        whole = reference.decode(request["prompt"] + request["output"])
        assert reference.decode(request["prompt"]) + "".join(pieces) == whole, request


def test_streams_of_published_tokenizers_add_up_to_the_decoded_text(tokenize, published):
    assert_streams_add_up(tokenize, published)


def test_streams_of_each_family_add_up_to_the_decoded_text(tokenize, trained):
    assert_streams_add_up(tokenize, trained)


def test_a_stream_ends_at_the_token_that_completes_a_stop_string(tokenize, trained):
    reference = Tokenizer.from_file(str(trained))
    rng = random.Random(3)
    requests = []
    for output in random_outputs(reference, 300):
        text = reference.decode(output) + "never"
        starts = [rng.randrange(len(text)) for _ in range(3)]
        # An unfinished character decodes as U+FFFD, which below would count as a match.
        stops = [text[at : at + rng.randrange(1, 7)].replace("\ufffd", "?") for at in starts]
        requests.append({"prompt": [], "output": output, "stop": stops})

    streams = tokenize("decode", trained.parent, requests=requests)
    for request, pieces in zip(requests, streams, strict=True):
        for count in range(len(request["output"]) + 1):
            text = reference.decode(request["output"][:count])
            if found := [text.index(stop) for stop in request["stop"] if stop in text]:
                text = text[: min(found)]
                break
        assert ("".join(pieces), len(pieces) - 1) == (text, count), request


def test_a_sentencepiece_model_is_refused_with_the_way_to_convert_it(build_dir, tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(b"\n\x0e")
    for command in (["tests/text/tokenize", "encode"], ["tests/data/write_prompts"]):
        result = subprocess.run(
            [build_dir / command[0], *command[1:], tmp_path],
            input="",
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert result.returncode == 2
        assert "SentencePiece" in result.stderr
        assert "save_pretrained" in result.stderr


def test_each_common_word_is_one_token(tokenize, published):
    words = tokenize("words")
    text = "".join(" " + word for word in words)
    assert Tokenizer.from_file(str(published)).encode(text).tokens == ["Ġ" + w for w in words]
    assert len(words) == 256
