"""Small tokenizers with the structure of each family's tokenizer.json, and texts to try."""

import functools
import json
import random
import unicodedata

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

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
    "(a|b) [c] x.y,z!?… 甲。乙，丙、क। ب۔ ج، ^-]",  # what BLOOM splits at, and what it does not
    "<s>[INST] a</s> <s>b <|eot_id|>\n\n<|startoftext|> ▁c▁▁ <0x41> <unk>",
    "a \u3000<left> <right>\n\t b <both>  <both>\x1c<right>\n\n<left>",
    "a" * 20_000,
    " " * 20_000 + "x",
]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BLOOM_PATTERN = r" ?[^(\s|[.,!?…。，、।۔،])]+"


@functools.cache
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
        ["<s>", "</s>", "<left>", "<right>", "<both>", " ", "\n", *"▁(|)[].,!?…。"],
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


def train(pre_tokenizer, special_tokens=(), alphabet=None, **options):
    """The vocabulary and merges. A pre-tokenizer that splits less than the family's own makes
    merges across its boundaries, so that a boundary in the wrong place changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=2000,
        special_tokens=list(special_tokens),
        initial_alphabet=alphabet or [],
        show_progress=False,
        **options,
    )
    tokenizer.train_from_iterator(
        [text[:200] for text in TEXTS] * 9 + random_texts()[:500], trainer
    )
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def byte_level(pre_tokenizer, leading=(), trailing=(), **options):
    whole = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    vocabulary, merges = train(whole, leading, whole.alphabet(), max_token_length=6)
    if options.get("ignore_merges"):
        merges = merges[: len(merges) // 2]  # leaves tokens that no merge makes
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, **options))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.add_special_tokens([*leading, *trailing])
    return tokenizer


def sentencepiece(special_tokens, strip, byte_values=range(256), fuse_unk=True):
    vocabulary, merges = train(
        pre_tokenizers.Metaspace(split=False),
        [*special_tokens, *(f"<0x{byte:02X}>" for byte in byte_values)],
        limit_alphabet=150,
        max_token_length=6,
    )
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=True)
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strip)
    tokenizer.add_special_tokens(special_tokens)
    return tokenizer


def starting_with(tokenizer, token):
    special = [(token, tokenizer.token_to_id(token))]
    return processors.TemplateProcessing(f"{token} $A", special_tokens=special)


def llama2():
    tokenizer = sentencepiece(["<unk>", "<s>", "</s>"], strip=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = starting_with(tokenizer, "<s>")
    return tokenizer


def llama2_legacy():
    tokenizer = llama2()
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.add_tokens([AddedToken("<tool>", normalized=True)])
    return tokenizer


def llama3():
    special = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    tokenizer = byte_level(split_then_bytes(LLAMA3_PATTERN), [], special, ignore_merges=True)
    tokenizer.post_processor = processors.Sequence(
        [tokenizer.post_processor, starting_with(tokenizer, special[0])]
    )
    return tokenizer


def yi():
    special = ["<unk>", "<|startoftext|>", "<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokenizer = sentencepiece(special, strip=False)
    tokenizer.normalizer = normalizers.Sequence([normalizers.Replace(" ", "▁")])
    return tokenizer


def qwen2():
    tokenizer = byte_level(
        split_then_bytes(LLAMA3_PATTERN.replace("{1,3}", "")),
        trailing=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        continuing_subword_prefix="",
        end_of_word_suffix="",
    )
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens([AddedToken("<tool>", normalized=False)])
    return tokenizer


def bloom():
    return byte_level(split_then_bytes(BLOOM_PATTERN), ["<unk>", "<s>", "</s>", "<pad>"])


def with_stripping_tokens():
    tokenizer = llama2()
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True, normalized=True),
            AddedToken("\n\n", normalized=False),
        ]
    )
    return tokenizer


def with_missing_bytes():
    return sentencepiece(["<unk>"], strip=True, byte_values=range(0xE0))


def with_separate_unknowns():
    return sentencepiece(["<unk>"], strip=True, byte_values=range(0x80), fuse_unk=False)


FAMILIES = [
    llama2,
    llama2_legacy,
    llama3,
    yi,
    qwen2,
    bloom,
    with_stripping_tokens,
    with_missing_bytes,
    with_separate_unknowns,
]


def save(family, folder):
    """The families that are older than merges as pairs get them as strings."""
    file = json.loads(family().to_str())
    if family in (llama2_legacy, yi, bloom):
        file["model"]["merges"] = [" ".join(merge) for merge in file["model"]["merges"]]
    (folder / "tokenizer.json").write_text(json.dumps(file))
    return folder / "tokenizer.json"
