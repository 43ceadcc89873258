# Parsing these takes most of the time of most files, so they are parsed once. Files must still include what
# they use: the linter reads them without it.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(tokenweir_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(tokenweir_precompiled PRIVATE tokenweir_options fmt::fmt)
target_precompile_headers(tokenweir_precompiled PRIVATE
  <algorithm> <array> <atomic> <charconv> <chrono> <condition_variable> <deque> <filesystem> <fstream> <functional>
  <list> <map> <memory> <mutex> <optional> <random> <ranges> <set> <span> <string> <thread> <variant> <vector>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <absl/container/inlined_vector.h>
  <absl/container/node_hash_map.h> <absl/functional/any_invocable.h> <absl/time/time.h> <fmt/format.h>)
# It names files by absolute path, so ccache must not hand it to another checkout. Without a timestamp it comes
# out the same each time, so that the files which use it can still be cached.
set_target_properties(tokenweir_precompiled PROPERTIES CXX_COMPILER_LAUNCHER "")
target_compile_options(tokenweir_precompiled PRIVATE "SHELL:-Xclang -fno-pch-timestamp")

function(tokenweir_use_precompiled)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      target_precompile_headers(${target} REUSE_FROM tokenweir_precompiled)
    endif()
  endforeach()
endfunction()
