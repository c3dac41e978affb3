# Files that NumPy and the safetensors and gguf libraries write and read.
add_executable(interop_convert convert.cpp)
target_link_libraries(interop_convert PRIVATE tarry::tarry)

if(Python_EXECUTABLE)
  tarry_test(interop ${CMAKE_COMMAND} -E env TARRY_CONVERT=$<TARGET_FILE:interop_convert>
             ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
endif()
