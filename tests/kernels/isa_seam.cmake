# Fails if code in kernels/ outside kernels/cpu/isa/ names an intrinsic or a feature of one CPU architecture.
cmake_minimum_required(VERSION 3.25)

set(intrinsics "llvm\\.(x86|aarch64)|__builtin_ia32|_mm[0-9]*_|intrin\\.h|arm_neon\\.h")
set(feature_tests "__x86_64__|__aarch64__|__AVX|#include.*isa/family\\.h|\\.has\\(\"")

cmake_path(SET kernels NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../kernels)
file(GLOB_RECURSE files RELATIVE ${kernels} ${kernels}/*.h ${kernels}/*.cpp)
list(FILTER files EXCLUDE REGEX "^cpu/isa/")
foreach(file IN LISTS files)
  file(STRINGS ${kernels}/${file} lines REGEX "${intrinsics}|${feature_tests}")
  if(lines)
    message(SEND_ERROR "kernels/${file} has code that belongs in kernels/cpu/isa/: ${lines}")
  endif()
endforeach()
