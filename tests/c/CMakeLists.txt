if(NOT TARGET tarry_c)
  return()
endif()

add_executable(test_c interface_test.c)
target_link_libraries(test_c PRIVATE tarry::tarry)
set_target_properties(test_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(test_c PRIVATE -pedantic-errors)
if(TARRY_SANITIZE)
  # The library needs the C++ part of the sanitizers' runtime.
  set(c_flags ${sanitize_flag} $<$<C_COMPILER_ID:Clang>:-fsanitize-link-c++-runtime> -lstdc++)
  target_link_libraries(test_c PRIVATE ${c_flags})
endif()
tarry_test(c test_c)

tarry_test(c_installed ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR}
           ${PROJECT_SOURCE_DIR}/examples/c/classify.c ${CMAKE_C_COMPILER} ${c_flags})
