find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT SKBUILD AND NOT (Python_FOUND AND nanobind_ROOT))
  message(STATUS "Leaving out the Python module: it needs a Python_EXECUTABLE with headers and nanobind")
  return()
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

# The package is the files of package/, and the extension `_core`, which defines every public name.
set(package ${PROJECT_BINARY_DIR}/python/tarry)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(tarry_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tarry ${sources})
target_link_libraries(tarry_python PRIVATE tarry::tarry)
target_compile_options(tarry_python PRIVATE -fno-plt)
# Most files are lists of calls into the library, and optimising them further buys only compile time.
list(FILTER sources EXCLUDE REGEX "/(call_site|capture.*|conversions|elementwise|family|guards|imports|interpreter|interrupts|precision|sequences|streams|subscripts|tensor|view.*)\\.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(module.cpp PROPERTIES COMPILE_DEFINITIONS TARRY_VERSION="${PROJECT_VERSION}")
set_target_properties(tarry_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

file(GLOB_RECURSE modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/package CONFIGURE_DEPENDS package/*.py)
foreach(module ${modules})
  add_custom_command(OUTPUT ${package}/${module} DEPENDS package/${module}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/package/${module} ${package}/${module})
endforeach()
list(TRANSFORM modules PREPEND ${package}/)
add_custom_target(tarry_python_modules DEPENDS ${modules})
add_dependencies(tarry_python tarry_python_modules)

# Python would import whatever earlier builds left here, and would prefer an __init__.so to __init__.py.
file(GLOB_RECURSE stale ${package}/*.py ${package}/__init__.*.so)
list(REMOVE_ITEM stale ${modules})
if(stale)
  file(REMOVE ${stale})
endif()

# Where __main__.py looks for the command.
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../bin/tarry ${package}/tarry SYMBOLIC)

# The stubs come from the module itself, which a plain Python cannot load if it has sanitizers.
if(NOT TARRY_SANITIZE)
  add_custom_command(OUTPUT ${package}/__init__.pyi DEPENDS tarry_python ${modules} stubs.py declarations.pyi
                     COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/stubs.py ${package})
  add_custom_target(tarry_stubs ALL DEPENDS ${package}/__init__.pyi)
endif()

if(SKBUILD)
  # A wheel holds no links, so the library has one name.
  set_property(TARGET tarry PROPERTY VERSION)
  set_property(TARGET tarry PROPERTY SOVERSION)
  install(TARGETS tarry tarry_python LIBRARY DESTINATION tarry)
  install(DIRECTORY ${package} DESTINATION . FILES_MATCHING PATTERN *.py PATTERN *.pyi PATTERN py.typed
          PATTERN __pycache__ EXCLUDE)
endif()
