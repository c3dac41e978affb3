cmake_minimum_required(VERSION 3.25)
project(tarry VERSION 0.1.0 DESCRIPTION "A tensor runtime that records, fuses and JIT-compiles" LANGUAGES C CXX)

option(TARRY_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TARRY_PROGRAMS "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-semantic-interposition)

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# Each layer may include only those before it.
tarry_layer(graph)
tarry_layer(runtime Threads::Threads)
tarry_layer(kernels tarry_llvm PkgConfig::sleef)
tarry_layer(fusion)
tarry_layer(streams)
tarry_layer(ops)
tarry_layer(io nlohmann_json::nlohmann_json PkgConfig::libzip)

add_library(tarry SHARED)
add_library(tarry::tarry ALIAS tarry)
target_link_libraries(tarry PUBLIC fmt::fmt PRIVATE tarry_internals)
target_include_directories(tarry PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(tarry PUBLIC cxx_std_20)
# Workers and thread-exit handlers outlive any dlclose, so the library is never unloaded.
target_link_options(tarry PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete LINKER:-z,defs LINKER:-Bsymbolic-functions)
set_target_properties(tarry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(TARRY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
