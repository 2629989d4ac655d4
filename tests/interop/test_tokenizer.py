"""The engine's tokenizer and chat formats against the tokenizers and transformers libraries."""

import json
import random
import subprocess
import unicodedata
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

TEXTS = [
    "",
    "Hello, world! It's 3.14159, isn't it? WE'LL see; they'Re 1,000,000 strong. 'ſ",
    "Größenwahn, déjà vu, naïve façade, Ελληνικά, Привет, мир",
    "你好，世界。こんにちは、カタカナ。안녕하세요 \u1112\u1161\u11ab \uac00\u11a7",
    "مرحبا بالعالم ١٢٣ שָׁלוֹם नमस्ते १२३ สวัสดี",
    "e\u0301 q\u0307\u0323 \u212b \u0958 \u0344 ﬁ ½ Ⅷ x² ①",
    "👩‍👩‍👧‍👦 🇩🇪 👍🏽 ❤️ 1️⃣",
    "def f(x):\n\tif x <= 0x1F:\r\n        return {'a': [1, 2]}  # done\n\n\n",
    '#include <vector>\nint main() { printf("%d\\n", a->b[10]); }',
    "  two  spaces   \n \n\t\ttrailing   ",
    "a\u00a0b\u2003\u2003c\u3000 d\u0085e\u2028 \u180e\u180e f\u200b\ufeff \x0b\x0c\x1c\x1f g",
    "".join(map(chr, range(256))),
    "!\x04! a\x06b \x13\x14\x16\x1d \U00040000\U00080000",  # bytes that SmolLM2 lacks
    "<|im_start|>user\nHi <|im_end|> <|endoftext|><|endoftext|>x<|im_end<|im_end|>|>",
    "<tool> <tool>call caf\u00e9! cafe\u0301! <bos>",
    "a" * 20_000,
    " " * 20_000 + "x",
]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def random_texts(count=3000):
    # Characters newer than a library's Unicode tables may differ, so draw from old ones.
    category = unicodedata.ucd_3_2_0.category
    characters = [chr(c) for c in range(0x30000) if category(chr(c)) not in ("Cn", "Cs", "Co")]
    pools = [
        characters,
        characters[:3000],
        characters[:128],
        " \t\r\n\u00a0",
        "0123456789",
        ["'s", "'LL", " the", "ing", "  ", "<|im_end|>", "<|endoftext|>", "<|", "<tool>"],
    ]
    rng = random.Random(1)
    return [
        "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randrange(40)))
        for _ in range(count)
    ]


def split_then_bytes(pattern):
    return pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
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


@pytest.fixture(scope="module")
def gpt2():
    return Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")).parent


@pytest.fixture
def tokenize(build_dir):
    def run(*arguments, requests=()):
        output = subprocess.check_output(
            [build_dir / "tests/text/tokenize", *arguments],
            input="".join(json.dumps(request) + "\n" for request in requests).encode(),
            timeout=120,
        )
        return [json.loads(line) for line in output.splitlines()]

    return run


@pytest.fixture(params=["smollm", "gpt2"])
def published(request):
    return request.getfixturevalue(request.param) / "tokenizer.json"


def assert_same_ids(tokenize, path):
    reference = Tokenizer.from_file(str(path))
    texts = TEXTS + random_texts()
    for text, ids in zip(texts, tokenize("encode", path, requests=texts), strict=True):
        expected = [reference.encode(text, add_special_tokens=add).ids for add in (False, True)]
        assert ids == expected, ascii(text[:200])


def test_published_tokenizers_give_the_same_ids(tokenize, published):
    assert_same_ids(tokenize, published)


@pytest.mark.parametrize("adapt", [like_llama3, like_qwen2, with_prefix_space])
def test_other_pipelines_give_the_same_ids(tokenize, gpt2, tmp_path, adapt):
    tokenizer = Tokenizer.from_file(str(gpt2 / "tokenizer.json"))
    adapt(tokenizer)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(tokenize, tmp_path / "tokenizer.json")


def test_streamed_text_equals_decoded_text(tokenize, published):
    reference = Tokenizer.from_file(str(published))
    rng = random.Random(2)
    # Low ids are single bytes, which make broken UTF-8.
    limits = [300, reference.get_vocab_size()]
    sequences = [[rng.randrange(rng.choice(limits)) for _ in range(30)] for _ in range(1000)]
    sequences += [reference.encode(text).ids for text in TEXTS]
    assert tokenize("decode", published, requests=sequences) == reference.decode_batch(sequences)


def test_each_common_word_is_one_token(tokenize, published):
    words = tokenize("words")
    text = "".join(" " + word for word in words)
    assert Tokenizer.from_file(str(published)).encode(text).tokens == ["Ġ" + w for w in words]
    assert len(words) == 256


PLAIN_CHATML = r"""{% for message in messages %}
  {{- "<|im_start|>" + message["role"] + "\n" + message["content"] + "<|im_end|>\n" -}}
  {% endfor %}
  {% if add_generation_prompt %}
{{ "<|im_start|>assistant\n" }}
{%- endif %}
"""


@pytest.mark.parametrize("template", [None, PLAIN_CHATML], ids=["smollm", "plain"])
def test_chats_render_as_in_transformers(tokenize, smollm, tmp_path, template):
    reference = AutoTokenizer.from_pretrained(smollm)
    template = template or reference.chat_template
    (tmp_path / "template.jinja").write_text(template)
    chats = [
        [{"role": role, "content": content} for role, content in turns]
        for turns in [
            [("user", "Hi")],
            [("system", "Be brief."), ("user", " 你好 {{ x }}\n")],
            [("user", ""), ("assistant", "Yes?"), ("system", "Late."), ("user", "<|im_end|>")],
        ]
    ]
    expected = reference.apply_chat_template(
        chats, chat_template=template, tokenize=False, add_generation_prompt=True
    )
    assert tokenize("chat", tmp_path / "template.jinja", requests=chats) == expected
