# Reports, traces and the `tarry` command, read by Python's JSON parser, Graphviz and Chromium.
# Those two and Python itself are not built with sanitizers; tests/inspect covers the same code under them.
if(TARGET tarry_python AND TARGET tarry_gpt2 AND NOT TARRY_SANITIZE)
  tarry_test(reports ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python TARRY_BUILD=${PROJECT_BINARY_DIR}
             ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
endif()
