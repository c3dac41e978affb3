# Programs that see only the shared library and its public headers.
foreach(program consumer/main.cpp exit_while_busy.cpp)
  cmake_path(GET program STEM name)
  add_executable(package_${name} ${program})
  target_link_libraries(package_${name} PRIVATE tarry::tarry)
endforeach()

tarry_test(exit sh -c [[for run in $(seq 200)
do "$0" || exit
done]] $<TARGET_FILE:package_exit_while_busy>)

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
tarry_test(install ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
tarry_test(find_package ${CMAKE_CTEST_COMMAND}
  --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/consumer ${CMAKE_CURRENT_BINARY_DIR}/consumer-build
  --build-generator ${CMAKE_GENERATOR}
  --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CXX_FLAGS=${sanitize_flag}
  --test-command consumer)
tarry_test(installed_command ${prefix}/bin/tarry info)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(find_package installed_command PROPERTIES FIXTURES_REQUIRED installed)
