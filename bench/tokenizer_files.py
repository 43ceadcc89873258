"""Counting with tokenizer.json files beside the `tokenizers` library, in CPU time, on unseen text."""

import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from huggingface_hub import hf_hub_download

from bench.counting import BUILD, ROOT, Corpus, corpora, count_all, speed_row
from bench.report import Row, print_rows

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "openai/whisper-tiny"]
# A rewrite with another API, and far quicker than the pinned release. It is installed apart from that.
REWRITE = "1.0.0"
CALLS = 15
TARGET = 10

# Untyped, since it may be either release.
tokenizers = importlib.import_module("tokenizers")


def download(model: str) -> Path:
    return Path(hf_hub_download(model, "tokenizer.json", cache_dir=ROOT / "build" / "huggingface"))


def install_rewrite() -> Path:
    folder = ROOT / "build" / f"tokenizers-{REWRITE}"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(folder)]
        subprocess.run([*pip, f"tokenizers=={REWRITE}"], check=True)
    return folder


def time_library(path: str, texts: list[list[list[str]]]) -> list[tuple[list[int], int]]:
    library = tokenizers.Tokenizer.from_file(path)
    if tokenizers.__version__ == REWRITE:
        tokenizers.set_max_threads(1)
        library = library.compile()
    results = []
    for warm_up, timed in texts:
        for text in warm_up:
            library.encode(text, add_special_tokens=False)
        start = time.process_time_ns()
        counts = [len(library.encode(text, add_special_tokens=False)) for text in timed]
        results.append((counts, time.process_time_ns() - start))
    return results


def compare(name: str, path: Path, texts: list[Corpus], releases: dict[str, str]) -> list[Row]:
    """Each side starts a new process, and goes through the same texts in the same order."""
    halves = [[corpus.warm_up, corpus.timed] for corpus in texts]
    ours = count_all(path, [text.encode() for both in halves for half in both for text in half])
    rows = []
    for release, folder in releases.items():
        command = [sys.executable, "-m", __spec__.name, "--library", str(path)]
        environment = {**os.environ, "PYTHONPATH": folder}
        output = subprocess.check_output(
            command, input=json.dumps(halves).encode(), env=environment, cwd=ROOT
        )
        end = 0
        for corpus, (their_counts, their_time) in zip(texts, json.loads(output), strict=True):
            end += len(corpus.warm_up) + len(corpus.timed)
            our_counts, our_times = zip(*ours[end - len(corpus.timed) : end], strict=True)
            if list(our_counts) != their_counts:
                raise RuntimeError(
                    f"{name} counts of {corpus.name} differ from those of tokenizers {release}"
                )
            rows.append(speed_row(corpus, name, f"tokenizers {release}", sum(our_times), their_time))
    return rows


def run(files: list[Path] | None = None) -> list[Row]:
    subprocess.run(["cmake", "--build", BUILD, "--target", "count_tokens", "--", "--quiet"], check=True)
    texts = [Corpus(each.name, TARGET, each.warm_up[:CALLS], each.timed[:CALLS]) for each in corpora()[:3]]
    releases = {tokenizers.__version__: "", REWRITE: str(install_rewrite())}
    named = [(file.name, file.resolve()) for file in files or []]
    named = named or [(model.split("/")[1], download(model)) for model in MODELS]
    return [row for name, path in named for row in compare(name, path, texts, releases)]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--library"]:
        json.dump(time_library(sys.argv[2], json.load(sys.stdin)), sys.stdout)
    else:
        print_rows(run([Path(name) for name in sys.argv[1:]]))
