# The linter's plugin, built only when named as a target. The linter itself has no sanitizer.
add_library(own_code_only MODULE EXCLUDE_FROM_ALL own_code_only.cpp)
target_include_directories(own_code_only SYSTEM PRIVATE /usr/lib/llvm-19/include)
target_compile_options(own_code_only PRIVATE -g0 -fno-sanitize=all)
target_link_options(own_code_only PRIVATE -fno-sanitize=all)
