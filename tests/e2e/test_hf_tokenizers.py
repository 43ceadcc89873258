"""A tokenizer.json counts what the `tokenizers` library counts."""

import functools
import json
import random

import pytest
import tokenizers

from bench.counting import count_all, reference_encoding
from bench.tokenizer_files import MODELS, download
from tests.e2e import test_token_counts as samples

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LLAMA3 = (
    CONTRACTION + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
O200K = reference_encoding("o200k_base")._pat_str
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+",
]
# Text that normal forms change: marks out of order, jamo, exclusions and compatibility characters.
UNNORMALIZED = [
    *"ae<▁ ﬁ①ｶﾞ가\u1100\u1161\u11a8\u0301\u0323\u0327\u0338\u0344\u212b\u0958\u09c7\u09be\u0f73\uf900\ufdfa"
]


def split(regex, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": invert}


def to_bytes(*steps, **options):
    last = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*steps, last | options]}}


def metaspace(scheme, splits):
    step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}
    return {"pre_tokenizer": step}


def normalizers(*steps):
    return {"normalizer": {"type": "Sequence", "normalizers": steps}}


MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
BYTE_SHAPES = {
    "llama3": to_bytes(split(LLAMA3)) | {"model": {"ignore_merges": True}},
    "qwen": to_bytes(split(LLAMA3.replace("{1,3}", ""))) | normalizers({"type": "NFC"}),
    "o200k": to_bytes(split(O200K, "Removed", invert=True)),
    "tekken": to_bytes(split(O200K.replace(CONTRACTION + "?", "").replace("{1,3}", ""))),
    "deepseek": to_bytes(*map(split, DEEPSEEK)),
    "unknown_pattern": to_bytes(split(f"(?:{LLAMA3})")) | normalizers({"type": "NFKC"}),
    "digit_runs": to_bytes({"type": "Digits", "individual_digits": False}) | normalizers({"type": "NFD"}),
    "prefix_space": to_bytes(split(LLAMA3), add_prefix_space=True, use_regex=True)
    | normalizers({"type": "NFKD"}),
    **{
        behavior + "_inverted" * invert: to_bytes(split(r"[ et]|\d+", behavior, invert))
        for behavior in ["Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"]
        for invert in [False, True]
    },
}
CHARACTER_SHAPES = {
    "llama2": normalizers({"type": "Prepend", "prepend": "▁"}, MARK_SPACES),
    "gemma": normalizers(MARK_SPACES)
    | {"pre_tokenizer": split("", "MergedWithPrevious") | {"pattern": {"String": " "}}},
    "mistral": metaspace("first", False),
    "metaspace_always": metaspace("always", True),
    "metaspace_never": metaspace("never", True),
}
ADDED = {
    "<s>": {"special": True},
    "<s>>": {},
    "<left>": {"lstrip": True},
    "<right>": {"rstrip": True},
    "word": {"single_word": True},
    "[ﬁe\u0301]": {"normalized": True},
    "\t\t": {"normalized": True},
}


def texts(added_tokens):
    rng = random.Random(1)
    kinds = [
        samples.prose,
        samples.code,
        samples.cjk,
        samples.emoji,
        samples.random_unicode,
        samples.long_runs,
    ]
    added = [*added_tokens[:8], *added_tokens[-4:], " ", "\n", "\u3000", "a", "é", "_", "1", "<", ">"]
    return [
        "",
        *(text[:5000] for kind in kinds for text in kind(rng)),
        *samples.mixtures(rng, UNNORMALIZED, 20),
        *samples.mixtures(rng, added, 40),
    ]


def assert_counts_equal(path):
    library = tokenizers.Tokenizer.from_file(str(path))
    all_texts = texts([token.content for token in library.get_added_tokens_decoder().values()])
    ours = count_all(path, [text.encode() for text in all_texts])
    for text, (count, _) in zip(all_texts, ours, strict=True):
        assert count == len(library.encode(text, add_special_tokens=False)), ascii(text[:500])


@functools.cache
def trained(byte_level):
    """Trained on whole lines, so that its tokens cross the places where a pattern cuts."""
    library = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=not byte_level))
    if byte_level:
        library.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        options = {"initial_alphabet": tokenizers.pre_tokenizers.ByteLevel.alphabet()}
    else:
        library.normalizer = tokenizers.normalizers.Replace(" ", "▁")
        options = {"limit_alphabet": 150, "special_tokens": [f"<0x{byte:02X}>" for byte in range(256)]}
    lines = [text[at : at + 40] for text in texts([]) for at in range(0, min(len(text), 1000), 40)]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=3000, show_progress=False, **options)
    library.train_from_iterator(lines, trainer)
    return library.to_str()


@pytest.mark.parametrize("model", [*MODELS, "FacebookAI/roberta-base"])
def test_a_published_file_counts_as_in_the_library(model):
    assert_counts_equal(download(model))


@pytest.mark.parametrize("shape", [*BYTE_SHAPES, *CHARACTER_SHAPES])
def test_each_shape_of_file_counts_as_in_the_library(shape, tmp_path):
    file = json.loads(trained(shape in BYTE_SHAPES))
    changes = (BYTE_SHAPES | CHARACTER_SHAPES)[shape]
    model = file["model"] | changes.get("model", {})
    # Merges go in an order that has nothing to do with ids, some before the merges that make their parts.
    rng = random.Random(1)
    model["merges"] = [
        pair for _, pair in sorted((at + rng.gauss(0, 200), pair) for at, pair in enumerate(model["merges"]))
    ]
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    added = [
        {"id": len(model["vocab"]) + index, "content": content, **plain, **flags}
        for index, (content, flags) in enumerate(ADDED.items())
    ]
    file |= {"normalizer": None, **changes, "model": model, "added_tokens": added}
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    assert_counts_equal(tmp_path / "tokenizer.json")


def test_the_command_takes_a_file():
    assert (
        samples.tokens("--tokenizer", download(MODELS[0]), text=b"<|im_start|>hello world").stdout == b"3\n"
    )


@pytest.mark.parametrize(
    ("model", "kind"), [("google-bert/bert-base-uncased", "WordPiece"), ("google-t5/t5-small", "Unigram")]
)
def test_the_command_refuses_another_kind_of_model_by_name(model, kind):
    result = samples.tokens("--tokenizer", download(model))
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"tokenizer.json: the model type '{kind}' is not supported" in result.stderr.decode()
