if(NOT TARGET tarry_c)
  return()
endif()

add_executable(test_c expect.c interface_test.c onnx_test.c)
target_link_libraries(test_c PRIVATE tarry::tarry)
set_target_properties(test_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(test_c PRIVATE -pedantic-errors)
set(c_flags ${sanitize_flag})
if(TARRY_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL Clang)
  # The library needs the C++ part of the sanitizers' runtime.
  list(APPEND c_flags -fsanitize-link-c++-runtime -lstdc++)
endif()
target_link_libraries(test_c PRIVATE ${c_flags})
tarry_test(c test_c)

tarry_test(c_installed ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR}
           ${PROJECT_SOURCE_DIR}/examples/c/classify.c ${CMAKE_C_COMPILER} ${c_flags})
