if(NOT TARGET tarry_python OR (TARRY_SANITIZE AND NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang))
  return()
endif()

set(variables PYTHONPATH=${PROJECT_BINARY_DIR}/python TARRY_BUILD=${PROJECT_BINARY_DIR})
if(TARRY_SANITIZE)
  # Python is built without them, so their runtime is loaded first. Python itself does not free all that it has.
  string(REGEX REPLACE "^(.).*" "\\1san" runtime ${TARRY_SANITIZE})
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.${runtime}-${CMAKE_SYSTEM_PROCESSOR}.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND variables LD_PRELOAD=${runtime}:libstdc++.so.6 ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc)
endif()
set(pytest ${CMAKE_COMMAND} -E env ${variables} ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider)
set(standard_cases ${CMAKE_CURRENT_SOURCE_DIR}/test_onnx_standard.py)
tarry_test(python ${pytest} ${CMAKE_CURRENT_SOURCE_DIR} --ignore ${standard_cases})
tarry_test(onnx_standard ${pytest} ${standard_cases})
if(COMMAND simulated_test)
  simulated_test(onnx_standard TARRY_ONNX_STRIDE=7 ${pytest} ${standard_cases})
endif()
