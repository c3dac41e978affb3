tarry_program(overheads overheads.cpp)
tarry_program(serving serving.cpp)
target_link_libraries(tarry_serving PRIVATE tarry_models tarry::tarry ${CMAKE_DL_LIBS})
add_subdirectory(yardstick)
