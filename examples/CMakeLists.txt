find_package(CLI11 REQUIRED)

# tarry_program(<name> <sources>...) makes bin/tarry_<name>, which sees only the public headers.
function(tarry_program name)
  add_executable(tarry_${name} ${ARGN})
  target_include_directories(tarry_${name} PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_link_libraries(tarry_${name} PRIVATE tarry::tarry)
  set_target_properties(tarry_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

tarry_program(demo demo/main.cpp)

add_library(tarry_models STATIC common/checkpoint.cpp common/generation.cpp common/program.cpp llama/llama.cpp)
target_include_directories(tarry_models PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tarry_models PUBLIC fmt::fmt PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# They only parse, and take four times as long to compile with optimisation.
set_source_files_properties(common/checkpoint.cpp common/program.cpp PROPERTIES COMPILE_OPTIONS -O0)

foreach(model gpt2 llama minilm resnet)
  tarry_program(${model} ${model}/main.cpp)
  target_link_libraries(tarry_${model} PRIVATE tarry_models tarry::tarry)
endforeach()

tarry_program(classify c/classify.c)
tarry_program(classifier classifier/main.cpp)
