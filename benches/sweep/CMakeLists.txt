tarry_program(sweep native.cpp in_cpp.cpp in_c.cpp)
target_link_libraries(tarry_sweep PRIVATE nlohmann_json::nlohmann_json)
# It only parses, and runs the others' loops.
set_source_files_properties(native.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(in_cpp.cpp in_c.cpp PROPERTIES COMPILE_OPTIONS -O1)
