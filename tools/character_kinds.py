"""Prints data/tokenizers/character_kinds.txt: where each run of code points of one kind starts.

It asks tiktoken's own regex engine, so that counts don't depend on the build machine's Unicode version.
"""

import sys

import tiktoken

# Where two overlap, the later one wins.
PATTERNS = {
    "upper": r"[\p{Lu}\p{Lt}]",
    "lower": r"\p{Ll}",
    "caseless": r"[\p{Lm}\p{Lo}]",
    "mark": r"\p{M}",
    "number": r"\p{N}",
    "blank": r"\s",
    "newline": r"[\r\n]",
}


def matching(pattern: str, text: str) -> str:
    """An encoding drops whatever its pattern doesn't match."""
    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding("probe", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return bytes(encoding.encode_ordinary(text)).decode()


def main() -> None:
    codes = range(sys.maxunicode + 1)
    text = "".join(chr(code) for code in codes if not 0xD800 <= code <= 0xDFFF)
    kinds = {ord(found): kind for kind, pattern in PATTERNS.items() for found in matching(pattern, text)}
    for code in codes:
        if code == 0 or kinds.get(code) != kinds.get(code - 1):
            print(f"{code:04X} {kinds.get(code, 'symbol')}")


if __name__ == "__main__":
    main()
