#include "tokenizer/embedded.hpp"

// ccache sees the directive and declines to cache this file, so a changed table is never missed.
#define TOKENWEIR_EMBED(name)                \
  asm(".pushsection .rodata\n"               \
      ".balign 64\n"                         \
      ".globl tokenweir_" name               \
      "\n"                                   \
      "tokenweir_" name                      \
      ":\n"                                  \
      ".incbin \"" TOKENWEIR_TABLES "/" name \
      ".table\"\n"                           \
      ".popsection")

TOKENWEIR_EMBED("character_kinds");
TOKENWEIR_EMBED("cl100k_base");
TOKENWEIR_EMBED("cl100k_base_whole");
TOKENWEIR_EMBED("o200k_base");
TOKENWEIR_EMBED("o200k_base_whole");
