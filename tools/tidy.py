"""Runs clang-tidy on the given C++ files, skipping those that passed before with the same inputs.

Nearly all of its time goes on library headers, so files of one layer are linted together as one unit.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "sanitize"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tokenweir" / "tidy"
TIDY = "clang-tidy-19"
SETTINGS = [".clang-tidy", "tests/.clang-tidy", "cmake/layers.cmake", "CMakePresets.json"]
LARGEST_BATCH = 16

OWN_INCLUDE = re.compile(rb'^#include "([^"]+)"', re.MULTILINE)
FINDING = re.compile(r"^(/.+?):\d+:\d+: error: ", re.MULTILINE)
PRECOMPILED = re.compile(r" -Xclang -include(-pch)? -Xclang \S+")
PRIVATE_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED_NAME = re.compile(
    r"^(?!TEST|RC_|INSTANTIATE|using \S+;)\w[^(={;\n]*?(\w+) ?(?:[(={;]|: |final )", re.MULTILINE
)


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = [name.decode() for name in OWN_INCLUDE.findall(path.read_bytes())]
    folders = [ROOT / "src", ROOT / "tests", path.parent]
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


@functools.cache
def linter_version() -> bytes:
    return subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout


@functools.cache
def stamp_of(source: Path) -> Path:
    """Covers the linter, its settings, the file and every header of ours that the file reaches."""
    reached: set[Path] = set()
    pending = [source]
    while pending:
        if (path := pending.pop()) not in reached:
            reached.add(path)
            pending += direct_includes(path)
    digest = hashlib.sha256(linter_version() + bytes(source.relative_to(ROOT)))
    for path in [ROOT / name for name in SETTINGS] + sorted(reached):
        digest.update(path.read_bytes())
    return CACHE / digest.hexdigest()


@functools.cache
def compiler_flags() -> dict[Path, list[str]]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): shlex.split(PRECOMPILED.sub("", entry["command"])) for entry in entries}
    return {file: words[1 : words.index("-o")] for file, words in commands.items()}


@functools.cache
def private_names(source: Path) -> set[str]:
    return {name for part in PRIVATE_PART.findall(source.read_text()) for name in DECLARED_NAME.findall(part)}


def batches_of(sources: list[Path]) -> list[list[Path]]:
    def can_share(one: Path, other: Path) -> bool:
        same_layer = one.relative_to(ROOT).parts[:2] == other.relative_to(ROOT).parts[:2]
        same_flags = compiler_flags()[one] == compiler_flags()[other]
        return same_layer and same_flags and private_names(one).isdisjoint(private_names(other))

    batches: list[list[Path]] = []
    for source in sources:
        for batch in batches:
            if len(batch) < LARGEST_BATCH and all(can_share(source, other) for other in batch):
                batch.append(source)
                break
        else:
            batches.append([source])
    return batches


def lint(batch: list[Path]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        if batch[0].is_relative_to(ROOT / "tests"):
            shutil.copy(ROOT / "tests" / ".clang-tidy", folder)
        # Under this name, the static analyzer treats the included files as its own.
        unit = Path(folder) / "UnifiedSource.cpp"
        unit.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in batch))
        options = ["--quiet", f"--header-filter=^{re.escape(str(ROOT))}/(src|tests|bench)/"]
        # Following calls deeply takes it four times as long.
        options += [
            f"--extra-arg={word}" for word in ["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow"]
        ]
        # The build reports compiler warnings; here, one file's names would seem to shadow another's.
        command = [TIDY, *options, str(unit), "--", *compiler_flags()[batch[0]], "-w"]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def passes(batch: list[Path]) -> bool:
    result = lint(batch)
    if "[clang-diagnostic-error]" in result.stdout and len(batch) > 1:
        halves = [passes(batch[: len(batch) // 2]), passes(batch[len(batch) // 2 :])]
        return all(halves)
    faulty = {Path(name) for name in FINDING.findall(result.stdout)}
    # A finding in a header, a crash or a broken parse says nothing of which files are clean.
    is_traced = faulty and faulty <= set(batch) and "[clang-diagnostic-error]" not in result.stdout
    if result.returncode == 0 or is_traced:
        for source in set(batch) - faulty:
            stamp_of(source).touch()
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main(names: list[str]) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    sources = [Path(name).resolve() for name in names]
    changed = [source for source in sources if not stamp_of(source).exists()]
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        clean = all(list(pool.map(passes, batches_of(changed))))
    print(f"clang-tidy: {len(sources)} files, {len(changed)} changed, {'clean' if clean else 'FINDINGS'}")
    return 0 if clean else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
