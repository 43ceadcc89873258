"""Token counting beside tiktoken, in CPU time, on text that neither has seen."""

import base64
import gzip
import hashlib
import re
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import tiktoken
from tiktoken_ext import openai_public  # type: ignore[import-untyped]

from bench.report import Row, print_rows

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "release"
FORTUNES = Path("/usr/share/games/fortunes")
ENCODINGS = ["o200k_base", "cl100k_base"]
CHARACTERS_PER_CALL = 16_000
ROUNDS = 5


@dataclass(frozen=True)
class Corpus:
    name: str
    target: int
    warm_up: list[str]
    timed: list[str]


def reference_encoding(name: str) -> tiktoken.Encoding:
    """tiktoken's own definition of an encoding, reading our copy of the ranks instead of downloading."""

    def load_ranks(_url: str, expected_hash: str) -> dict[bytes, int]:
        table = (ROOT / "data" / "tokenizers" / f"{name}.tiktoken").read_bytes()
        if hashlib.sha256(table).hexdigest() != expected_hash:
            raise ValueError(f"{name}.tiktoken is not the published table")
        return {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, table.splitlines())}

    with mock.patch.object(openai_public, "load_tiktoken_bpe", load_ranks):
        return tiktoken.Encoding(**getattr(openai_public, name)())


def halve(name: str, target: int, text: str) -> Corpus:
    calls = [text[at : at + CHARACTERS_PER_CALL] for at in range(0, len(text), CHARACTERS_PER_CALL)]
    return Corpus(name, target, calls[: len(calls) // 2], calls[len(calls) // 2 :])


def read_all(paths: Iterable[Path]) -> str:
    return "".join(path.read_text("utf-8", "replace") for path in sorted(paths))


def cjk_lines(text: str) -> str:
    """Each distinct line that is mostly CJK, without the colour codes and padding that are easy to count."""
    lines = (" ".join(line.split()) for line in re.sub(r"\x1b\[[\d;]*m", "", text).splitlines())
    wanted = (line for line in lines if 2 * len(re.findall("[\u3001-\u9fff]", line)) > len(line))
    return "\n".join(dict.fromkeys(wanted))


def corpora() -> list[Corpus]:
    chinese = {FORTUNES / name for name in ("chinese", "song100", "tang300")}
    english = {index.with_suffix("") for index in FORTUNES.glob("*.dat")} - chinese
    japanese = Path("/usr/share/debian-reference/debian-reference.ja.txt.gz")
    return [
        halve("prose", 20, read_all(english)),
        halve("code", 20, read_all(Path(sysconfig.get_path("stdlib")).glob("*.py"))),
        halve("Chinese", 4, cjk_lines(read_all(chinese))),
        halve("Japanese", 4, cjk_lines(gzip.decompress(japanese.read_bytes()).decode())),
    ]


def count_all(tokenizer: str | Path, texts: list[bytes]) -> list[tuple[int, int]]:
    """The tokens of each text and the CPU nanoseconds that counting took, in a new process."""
    framed = b"".join(b"%d\n%s" % (len(text), text) for text in texts)
    output = subprocess.check_output([BUILD / "count_tokens", tokenizer], input=framed)
    return [(int(count), int(spent)) for count, spent in map(bytes.split, output.splitlines())]


def time_ours(encoding: str, corpus: Corpus) -> tuple[list[int], int]:
    """No round finds the timed text in the cache."""
    texts = [text.encode() for text in corpus.warm_up + corpus.timed]
    results = count_all(encoding, texts)[len(corpus.warm_up) :]
    return [count for count, _ in results], sum(spent for _, spent in results)


def time_tiktoken(reference: tiktoken.Encoding, corpus: Corpus) -> tuple[list[int], int]:
    for text in corpus.warm_up:
        reference.encode_ordinary(text)
    start = time.thread_time_ns()
    counts = [len(reference.encode_ordinary(text)) for text in corpus.timed]
    return counts, time.thread_time_ns() - start


def compare(reference: tiktoken.Encoding, corpus: Corpus) -> Row:
    our_times, their_times = [], []
    for _ in range(ROUNDS):
        our_counts, our_time = time_ours(reference.name, corpus)
        their_counts, their_time = time_tiktoken(reference, corpus)
        if our_counts != their_counts:
            raise RuntimeError(f"{reference.name} counts of {corpus.name} differ from tiktoken's")
        our_times.append(our_time)
        their_times.append(their_time)
    medians = statistics.median(our_times), statistics.median(their_times)
    return speed_row(corpus, reference.name, "tiktoken", *medians)


def speed_row(corpus: Corpus, tokenizer: str, library: str, our_time: float, their_time: float) -> Row:
    size = sum(len(text.encode()) for text in corpus.timed)
    ours, theirs = 1000 * size / our_time, 1000 * size / their_time
    return Row(
        f"counting {corpus.name}, {tokenizer}",
        f"{ours / theirs:.1f}x {library} ({ours:.0f} and {theirs:.1f} MB/s)",
        f">= {corpus.target}x",
        ours >= corpus.target * theirs,
    )


def run() -> list[Row]:
    from bench import tokenizer_files  # It builds on this module.

    subprocess.run(["cmake", "--build", BUILD, "--target", "count_tokens", "--", "--quiet"], check=True)
    texts = corpora()
    return [
        compare(reference, corpus) for reference in map(reference_encoding, ENCODINGS) for corpus in texts
    ] + tokenizer_files.run()


if __name__ == "__main__":
    print_rows(run())
