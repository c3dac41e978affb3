if(NOT TARRY_PROGRAMS)
  return()
endif()

add_executable(test_examples models_test.cpp)
target_link_libraries(test_examples PRIVATE tarry_models tarry_test_support tarry_internals)
tarry_test(examples test_examples)

foreach(program demo gpt2 llama minilm resnet)
  tarry_test(${program} tarry_${program})
endforeach()
