# In a bundle this is module/CMakeLists.txt. It builds the Python module against the bundle's library.
cmake_minimum_required(VERSION 3.25)
project(tarry VERSION @version@ LANGUAGES CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)

file(GLOB libraries ${PROJECT_SOURCE_DIR}/../lib/libtarry.so* ${PROJECT_SOURCE_DIR}/../lib/libfmt.so*)
add_library(tarry::tarry INTERFACE IMPORTED)
target_link_libraries(tarry::tarry INTERFACE ${libraries})
target_include_directories(tarry::tarry INTERFACE ${PROJECT_SOURCE_DIR}/include)
# An RPATH, unlike a RUNPATH, also finds the libraries that those need.
target_link_options(tarry::tarry INTERFACE LINKER:--disable-new-dtags)

add_subdirectory(bindings)
