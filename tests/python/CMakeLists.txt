if(TARGET tarry_stubs)
  tarry_test(python ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python TARRY_BUILD=${PROJECT_BINARY_DIR}
             ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
endif()
