cmake_minimum_required(VERSION 3.22)
project(tokenweir VERSION 0.1.0 LANGUAGES CXX)

option(TOKENWEIR_TESTS "Build the unit tests" OFF)
option(TOKENWEIR_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(CMAKE_BUILD_TYPE STREQUAL Release AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # A request passes through hundreds of small functions in many files, each of which it runs once.
  add_compile_options(-flto=thin)
  add_link_options(-flto=thin -fuse-ld=lld LINKER:--thinlto-cache-dir=$ENV{HOME}/.cache/tokenweir/link)
  # lld needs no index, and the system's ar may be too old to make one from these objects.
  set(CMAKE_CXX_ARCHIVE_CREATE "<CMAKE_AR> qcS <TARGET> <OBJECTS>")
  set(CMAKE_CXX_ARCHIVE_FINISH "")
endif()

include(cmake/dependencies.cmake)
include(cmake/unity.cmake)
include(cmake/layers.cmake)

# A layer may use only the layers above it in this list.
add_subdirectory(src/core)
add_subdirectory(src/admission)
add_subdirectory(src/config)
add_subdirectory(src/tokenizer)
add_subdirectory(src/protocol)
add_subdirectory(src/net)
add_subdirectory(src/store)
add_subdirectory(src/sim)
add_subdirectory(src/fake_engine)
add_subdirectory(src/probe)
add_subdirectory(src/gateway)
add_subdirectory(src/admin)
add_subdirectory(src/cli)
add_subdirectory(bench)

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  include(cmake/precompiled.cmake)
  file(GLOB layers RELATIVE ${PROJECT_SOURCE_DIR}/src src/*)
  foreach(layer IN LISTS layers)
    tokenweir_use_precompiled(tokenweir_${layer} ${layer}_test)
  endforeach()
endif()
