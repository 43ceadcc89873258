"""Runs clang-tidy on the given C++ files, skipping those that passed before with the same inputs."""

import functools
import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tokenweir" / "tidy"
TIDY = "clang-tidy-19"
SETTINGS = [".clang-tidy", "tests/.clang-tidy", "cmake/layers.cmake", "CMakePresets.json"]
OWN_INCLUDE = re.compile(rb'^#include "([^"]+)"', re.MULTILINE)


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = [name.decode() for name in OWN_INCLUDE.findall(path.read_bytes())]
    folders = [ROOT / "src", ROOT / "tests", path.parent]
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def fingerprint(source: Path, version: bytes) -> str:
    """Covers the linter, its settings, the file and every header of ours that the file reaches."""
    reached: set[Path] = set()
    pending = [source]
    while pending:
        if (path := pending.pop()) not in reached:
            reached.add(path)
            pending += direct_includes(path)
    digest = hashlib.sha256(version + bytes(source.relative_to(ROOT)))
    for path in [ROOT / name for name in SETTINGS] + sorted(reached):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def passes(source: Path, version: bytes) -> bool:
    stamp = CACHE / fingerprint(source, version)
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", "-p", str(ROOT / "build" / "sanitize"), str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main(names: list[str]) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout
    sources = [Path(name).resolve() for name in names]
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        failed = list(pool.map(lambda source: passes(source, version), sources)).count(False)
    print(f"clang-tidy: {len(sources)} files, {failed} with findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
