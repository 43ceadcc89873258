# Benchmark programs, built only when named as a target.
add_executable(count_tokens EXCLUDE_FROM_ALL count_tokens.cpp)
target_link_libraries(count_tokens PRIVATE tokenweir_tokenizer)
