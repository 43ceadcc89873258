"""Runs clang-tidy on the given C++ files, skipping those that passed before with the same inputs.

Most of its time would go on library headers. So files are linted together in the units of the build, and the
plugin beside this file keeps the checks to our own code.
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
PLUGIN = BUILD / "tools" / "libown_code_only.so"
SETTINGS = [".clang-tidy", "tests/.clang-tidy", "cmake/layers.cmake", "CMakePresets.json"]
SETTINGS += ["tools/tidy.py", "tools/own_code_only.cpp"]

OWN_INCLUDE = re.compile(rb'^#include "([^"]+)"', re.MULTILINE)
FINDING = re.compile(r"^(/.+?):\d+:\d+: error: ", re.MULTILINE)
PRECOMPILED = re.compile(r" -Xclang -include(-pch)? -Xclang \S+")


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
def units() -> dict[Path, tuple[Path, list[str]]]:
    """For each source, the unit that the build compiles it in, and that one's flags."""
    found: dict[Path, tuple[Path, list[str]]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit, words = Path(entry["file"]), shlex.split(PRECOMPILED.sub("", entry["command"]))
        is_joined = unit.parent.name == "Unity"
        sources = [name.decode() for name in OWN_INCLUDE.findall(unit.read_bytes())] if is_joined else [unit]
        found |= {Path(source): (unit, words[1 : words.index("-o")]) for source in sources}
    return found


def batches_of(sources: list[Path]) -> list[list[Path]]:
    batches: dict[Path, list[Path]] = {}
    for source in sources:
        batches.setdefault(units()[source][0], []).append(source)
    return list(batches.values())


def lint(batch: list[Path]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        if batch[0].is_relative_to(ROOT / "tests"):
            shutil.copy(ROOT / "tests" / ".clang-tidy", folder)
        # Under this name, the static analyzer treats the included files as its own.
        unit = Path(folder) / "UnifiedSource.cpp"
        unit.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in batch))
        options = ["--quiet", f"--header-filter=^{re.escape(str(ROOT))}/(src|tests|bench|tools)/"]
        options += [f"--load={PLUGIN}", "--checks=tokenweir-own-code-only"]
        # Following calls deeply takes it four times as long.
        options += [
            f"--extra-arg={word}" for word in ["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow"]
        ]
        # The build reports compiler warnings.
        command = [TIDY, *options, str(unit), "--", *units()[batch[0]][1], "-w"]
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
