# Compiled in every build, so that it keeps up with the library. `./dev fuzz` links it to libFuzzer.
add_library(fuzz_objects OBJECT load.cpp)
target_link_libraries(fuzz_objects PUBLIC tarry_internals)

if(TARRY_SANITIZE MATCHES fuzzer)
  add_executable(fuzz_load)
  target_link_libraries(fuzz_load PRIVATE fuzz_objects)
  target_link_options(fuzz_load PRIVATE -fsanitize=fuzzer)
endif()
