# Each source is a fuzzer. All builds compile them, so that they keep up with the library, and one with Clang's
# address sanitizer links them to libFuzzer.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT (TARRY_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang))
  add_library(fuzzers OBJECT ${sources})
  target_link_libraries(fuzzers PRIVATE tarry_internals)
  return()
endif()

# The layers that parse.
target_compile_options(tarry_io PRIVATE -fsanitize=fuzzer-no-link)
target_compile_options(tarry_inspect PRIVATE -fsanitize=fuzzer-no-link)
target_compile_options(tarry_onnx PRIVATE -fsanitize=fuzzer-no-link)
set_source_files_properties(${PROJECT_SOURCE_DIR}/ops/einsum.cpp TARGET_DIRECTORY tarry_ops
                            PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

add_custom_target(fuzzers)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE tarry_internals)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
