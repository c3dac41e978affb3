# The simulator stands in for the driver, NVRTC and cuBLASLt. It compiles kernels with GCC, whose thread
# sanitizer's hooks it takes over, and it switches stacks; so it cannot run under a sanitizer itself.
find_program(TARRY_SIMULATOR_COMPILER g++)
if(TARRY_SANITIZE OR NOT TARRY_SIMULATOR_COMPILER)
  message(STATUS "The CUDA tests are left out: they need g++ and no sanitizer")
  return()
endif()

set(simulator_cache ${CMAKE_CURRENT_BINARY_DIR}/kernels)
file(GLOB simulator_sources CONFIGURE_DEPENDS simulator/*.cpp)
add_library(cuda_simulator MODULE ${simulator_sources})
set_target_properties(cuda_simulator PROPERTIES CXX_VISIBILITY_PRESET default)
target_include_directories(cuda_simulator PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(cuda_simulator PRIVATE tarry_graph fmt::fmt)
target_link_options(cuda_simulator PRIVATE LINKER:-Bsymbolic)
set_source_files_properties(simulator/host_compiler.cpp PROPERTIES COMPILE_DEFINITIONS
  "SIMULATOR_COMPILER=\"${TARRY_SIMULATOR_COMPILER}\";SIMULATOR_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/simulator\";SIMULATOR_CACHE=\"${simulator_cache}\"")

# `tests/cuda/simulated COMMAND`, in the build folder, runs any program with the simulator as its CUDA.
set(simulated ${CMAKE_CURRENT_BINARY_DIR}/simulated)
file(GENERATE OUTPUT ${simulated} CONTENT [[
#!/bin/sh
simulator='$<TARGET_FILE:cuda_simulator>'
export TARRY_CUDA_DRIVER="$simulator" TARRY_NVRTC="$simulator" TARRY_CUBLASLT="${TARRY_CUBLASLT:-$simulator}"
export TARRY_TEST_DEVICE="${TARRY_TEST_DEVICE:-cuda}"
exec env "$@"
]] FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE WORLD_READ WORLD_EXECUTE)

file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(test_cuda ${test_sources} support.cpp)
target_link_libraries(test_cuda PRIVATE tarry_test_support tarry_internals)
add_dependencies(test_cuda cuda_simulator)

add_executable(nvrtc_check nvrtc_check.cpp)
target_link_libraries(nvrtc_check PRIVATE tarry_internals)

add_executable(cuda_measure measure.cpp)
target_link_libraries(cuda_measure PRIVATE tarry_internals)

function(simulated_test name)
  tarry_test(cuda_${name} ${PROJECT_BINARY_DIR}/tests/cuda/simulated ${ARGN})
  set_tests_properties(cuda_${name} PROPERTIES FIXTURES_REQUIRED cuda_kernels)
endfunction()

simulated_test(back_end $<TARGET_FILE:test_cuda>)
simulated_test(without_cublaslt TARRY_CUBLASLT=off $<TARGET_FILE:test_cuda> [products])
simulated_test(random TARRY_RANDOM_COUNT=60 $<TARGET_FILE:test_random> "random programs*")
simulated_test(sm_75 TARRY_TEST_DEVICE=cuda:1 TARRY_RANDOM_SEED=60 TARRY_RANDOM_COUNT=20 $<TARGET_FILE:test_random>
               "random programs*")
foreach(suite ops faults embedding inspect onnx)
  simulated_test(${suite} $<TARGET_FILE:test_${suite}> ~[cpu]~[large])
endforeach()
if(TARRY_PROGRAMS)
  simulated_test(examples $<TARGET_FILE:test_examples> ~[cpu]~[large])
endif()

# The simulator lists the sources that it loads, and the real NVRTC then compiles them all.
add_test(NAME cuda_forget_kernels COMMAND ${CMAKE_COMMAND} -E rm -rf ${simulator_cache}/used)
tarry_test(cuda_nvrtc nvrtc_check ${simulator_cache})
set_tests_properties(cuda_forget_kernels PROPERTIES FIXTURES_SETUP cuda_kernels)
set_tests_properties(cuda_nvrtc PROPERTIES FIXTURES_CLEANUP cuda_kernels SKIP_RETURN_CODE 77)

find_path(TARRY_CUDA_HEADERS cublasLt.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(TARRY_CUDA_HEADERS)
  add_executable(cuda_declarations declarations.cpp)
  target_include_directories(cuda_declarations PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(cuda_declarations SYSTEM PRIVATE ${TARRY_CUDA_HEADERS})
  tarry_test(cuda_declarations cuda_declarations)

  # The toolkit's stub exports what the real driver does, so getting as far as its refusal finds every symbol.
  tarry_test(cuda_stub env TARRY_CUDA_DRIVER=${TARRY_CUDA_HEADERS}/../lib64/stubs/libcuda.so $<TARGET_FILE:cuda_measure> --device)
  set_tests_properties(cuda_stub PROPERTIES PASS_REGULAR_EXPRESSION "no usable GPU: cuInit gave error 34")
endif()
