find_package(CLI11 REQUIRED)
include(GNUInstallDirs)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tarry_command ${sources})
target_link_libraries(tarry_command PRIVATE tarry::tarry CLI11::CLI11 nlohmann_json::nlohmann_json)
# It only parses, and takes four times as long to compile with optimisation.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(tarry_command PROPERTIES OUTPUT_NAME tarry RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(SKBUILD)
  # Beside the library, where the package's __main__.py looks.
  set_target_properties(tarry_command PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tarry_command DESTINATION tarry)
else()
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(tarry_command PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  install(TARGETS tarry_command)
endif()
