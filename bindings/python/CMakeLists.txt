find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT SKBUILD AND NOT (Python_FOUND AND nanobind_ROOT))
  message(STATUS "Leaving out the Python module: it needs a Python_EXECUTABLE with headers and nanobind")
  return()
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

# The extension is the package's __init__, so `import tarry` runs no Python.
set(package ${PROJECT_BINARY_DIR}/python/tarry)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(tarry_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(tarry_python PRIVATE tarry::tarry)
target_compile_options(tarry_python PRIVATE -fno-plt)
# These are lists of calls into the library, and optimising them further buys only compile time.
set_source_files_properties(creation.cpp dtypes.cpp exports.cpp files.cpp gradients.cpp indexing.cpp inspect.cpp module.cpp
                            namespace.cpp nn.cpp random.cpp reductions.cpp settings.cpp shaping.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(module.cpp PROPERTIES COMPILE_DEFINITIONS TARRY_VERSION="${PROJECT_VERSION}")
set_target_properties(tarry_python PROPERTIES OUTPUT_NAME __init__ LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)
