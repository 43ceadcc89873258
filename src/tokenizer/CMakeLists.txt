tokenweir_layer(tokenizer tokenweir_core absl::flat_hash_map absl::flat_hash_set simdjson::simdjson
  PkgConfig::pcre2 PkgConfig::utf8proc)

# It runs during every build, so it is optimised whatever the preset.
add_executable(tokenweir_generate_table generate/main.cpp vocabulary_builder.cpp)
target_link_libraries(tokenweir_generate_table PRIVATE tokenweir_options absl::strings)
target_compile_options(tokenweir_generate_table PRIVATE -O2 -fno-sanitize=all)

foreach(name character_kinds cl100k_base cl100k_base_whole o200k_base o200k_base_whole)
  string(REPLACE _whole "" stem ${name})
  file(GLOB source ${PROJECT_SOURCE_DIR}/data/tokenizers/${stem}.*)
  set(table ${CMAKE_CURRENT_BINARY_DIR}/${name}.table)
  add_custom_command(OUTPUT ${table} COMMAND tokenweir_generate_table ${source} ${table}
    DEPENDS tokenweir_generate_table ${source} VERBATIM)
  set_property(SOURCE embedded.cpp APPEND PROPERTY OBJECT_DEPENDS ${table})
endforeach()
set_property(SOURCE embedded.cpp PROPERTY COMPILE_DEFINITIONS TOKENWEIR_TABLES="${CMAKE_CURRENT_BINARY_DIR}")
