if(NOT TARRY_PROGRAMS)
  return()
endif()

add_executable(test_examples models_test.cpp)
target_link_libraries(test_examples PRIVATE tarry_models tarry_test_support tarry_internals)
tarry_test(examples test_examples)

if(Python_EXECUTABLE)
  tarry_test(llama_files ${CMAKE_COMMAND} -E env TARRY_LLAMA=$<TARGET_FILE:tarry_llama>
             ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
endif()

foreach(program demo gpt2 llama minilm resnet)
  tarry_test(${program} tarry_${program})
endforeach()
