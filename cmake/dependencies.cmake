find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sleef REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(vqsort REQUIRED IMPORTED_TARGET libhwy-contrib libhwy)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

# protozero is headers only, and comes with no package file.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
add_library(tarry_protozero INTERFACE)
target_include_directories(tarry_protozero SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})

# LLVM is linked statically and used through its C API alone, so it cannot clash with a host program's own.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
llvm_map_components_to_libnames(llvm_libraries orcjit native passes irreader)
add_library(tarry_llvm INTERFACE)
target_include_directories(tarry_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(tarry_llvm INTERFACE ${llvm_libraries})
target_link_options(tarry_llvm INTERFACE LINKER:--gc-sections LINKER:--as-needed)
