"""`tokenweir tokens` counts what tiktoken counts. Each sample is a run of its own, so errors can't cancel."""

import random
import subprocess
import sys
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

import pytest

from bench.counting import BUILD, ENCODINGS, ROOT, reference_encoding

CJK = [
    "学而时习之，不亦说乎？有朋自远方来，不亦乐乎？人不知而不愠，不亦君子乎？",
    "每個租戶都有自己的額度；超過上限的請求會在２秒內被拒絕。",
    "吾輩は猫である。名前はまだ無い。どこで生れたかとんと見当がつかぬ。",
    "ゲートウェイはHTTPリクエストのトークン数を数えてから、ｻｰﾊﾞｰへ送ります。",
    "모든 요청은 보내기 전에 토큰 수를 세고, 한도를 넘으면 거절합니다.",
]
EMOJI = ["😀", "👍🏽", "👩\u200d👩\u200d👧", "🇯🇵", "❤\ufe0f", "1\ufe0f\u20e3", "🫨", " ", "ok", "\n", "!"]
ASCII = [*"aZstDmlLvre'''   \t\n\n\r\v\f//-=.(019\0\x1c\x7f_@[`{", "'s", "'LL", "'ve", "the", "    "]
# Each kind of character that a pattern names, with those that are easily mistaken for another.
WIDE = [*"ſKİǅʰ中éÉ²Ⅷ٣’😀\u0301\u0903\u00a0\u0085\u180e\u200b\u2028\u3000\ufeff\ufffd\ua7cb\U00010d70"]
ILL_FORMED = [bytes([byte]) for byte in b"\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe4\xed\xf0\xf4\xf5\xffa '"]


def tokens(*arguments, text=b"", stdout=subprocess.PIPE):
    command = [BUILD / "tokenweir", "tokens", *arguments]
    return subprocess.run(command, input=text, stdout=stdout, stderr=subprocess.PIPE, timeout=60)


def excerpts(rng, text):
    starts = rng.sample(range(len(text)), 25)
    return [text, *(text[start : start + rng.choice([10, 100, 1000])] for start in starts)]


def mixtures(rng, parts, count):
    """Each draws on only a few of the parts, so that runs and rare neighbours are common."""
    for _ in range(count):
        few = rng.choices(parts, k=rng.randint(2, 12))
        yield parts[0][:0].join(rng.choices(few, k=rng.choice([5, 50, 500])))


def prose(rng):
    return excerpts(rng, "".join(topics.values())[:200_000])


def code(rng):
    python = (Path(sysconfig.get_path("stdlib")) / "argparse.py").read_text()
    return excerpts(rng, python + (ROOT / "src" / "tokenizer" / "split.cpp").read_text())


def cjk(rng):
    return [*CJK, *mixtures(rng, [*"".join(CJK)], 10), *excerpts(rng, "".join(CJK))]


def emoji(rng):
    return mixtures(rng, EMOJI, 20)


def random_unicode(rng):
    anything = [chr(rng.randrange(*rng.choice([(0x80, 0x3400), (0xE000, 0x20000)]))) for _ in range(60)]
    return [*mixtures(rng, ASCII, 50), *mixtures(rng, ASCII + WIDE, 50), *mixtures(rng, anything + ASCII, 30)]


def long_runs(rng):
    return [part * rng.randrange(60, 3000) + "x" for part in [*" \n-=*/aA1中😀", "\r\n", "ab", " \t"]]


def ill_formed(rng):
    return mixtures(rng, ILL_FORMED, 20)


@pytest.fixture(scope="module", params=ENCODINGS)
def reference(request):
    return reference_encoding(request.param)


@pytest.mark.parametrize("samples", [prose, code, cjk, emoji, random_unicode, long_runs, ill_formed])
def test_counts_equal_tiktokens(reference, samples):
    for sample in samples(random.Random(1)):
        text = sample if isinstance(sample, bytes) else sample.encode()
        expected = len(reference.encode_ordinary(text.decode(errors="replace")))
        assert tokens("--tokenizer", reference.name, text=text).stdout == b"%d\n" % expected, text[:500]


def test_every_code_point_is_of_the_kind_that_tiktoken_gives_it():
    printed = subprocess.check_output([sys.executable, ROOT / "tools" / "character_kinds.py"], text=True)
    assert printed.split() == (ROOT / "data" / "tokenizers" / "character_kinds.txt").read_text().split()


def test_a_file_or_empty_input_is_counted(tmp_path):
    (tmp_path / "text").write_text("hello world")
    assert tokens("--tokenizer", "o200k_base", tmp_path / "text").stdout == b"2\n"
    assert tokens("--tokenizer", "o200k_base").stdout == b"0\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--tokenizer is required"),
        (["--tokenizer", "gpt2"], "unknown tokenizer 'gpt2'; use o200k_base or cl100k_base"),
        (["--tokenizer", "o200k_base", ROOT / "absent"], "absent: No such file or directory"),
        (["--tokenizer", "o200k_base", ROOT / "src"], "src: Is a directory"),
    ],
)
def test_a_mistake_is_named_and_prints_no_count(arguments, message):
    result = tokens(*arguments)
    assert result.returncode != 0
    assert message in result.stderr.decode()
    assert result.stdout == b""


def test_a_count_that_cannot_be_written_is_an_error():
    with open("/dev/full", "wb") as full:
        result = tokens("--tokenizer", "o200k_base", stdout=full)
    assert result.returncode == 1
    assert b"No space left on device" in result.stderr
