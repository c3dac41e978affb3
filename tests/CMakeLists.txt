find_package(Catch2 REQUIRED)

# The oracle and the harness. They do the tests' heavy work, so they alone are optimised.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tarry_test_support STATIC ${support_sources})
target_include_directories(tarry_test_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tarry_test_support PUBLIC Catch2::Catch2 fmt::fmt)
target_compile_options(tarry_test_support INTERFACE -O0)
set_source_files_properties(support/main.cpp support/harness.cpp PROPERTIES COMPILE_OPTIONS -O0)

# tarry_test(<name> <command>...) registers a test that keeps its kernels in the build folder, and verifies its plans.
function(tarry_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800
                       ENVIRONMENT "TARRY_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache;TARRY_VERIFY=1")
  if(TARRY_SANITIZE MATCHES thread)
    # By default TSan ends a forked child that starts a thread.
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
                 TSAN_OPTIONS=die_after_fork=0:suppressions=${PROJECT_SOURCE_DIR}/tests/tsan.supp)
  endif()
endfunction()

# Each folder is one program, test_<folder>, unless it has a CMakeLists.txt of its own. Those come last, so
# that they can run the others' programs.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
file(GLOB custom_folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM custom_folders REPLACE "/.*" "")
list(TRANSFORM sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders support ${custom_folders})
if(TARRY_SANITIZE MATCHES thread)
  list(REMOVE_ITEM folders allocation)  # It replaces operator new, which TSan does not allow.
endif()

foreach(folder IN LISTS folders)
  set(own_sources ${sources})
  list(FILTER own_sources INCLUDE REGEX "^${folder}/")
  add_executable(test_${folder} ${own_sources})
  target_link_libraries(test_${folder} PRIVATE tarry_test_support tarry_internals)
  tarry_test(${folder} test_${folder})
endforeach()

set_source_files_properties(plans/golden_test.cpp PROPERTIES COMPILE_DEFINITIONS TARRY_GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/plans/golden")

foreach(folder IN LISTS custom_folders)
  add_subdirectory(${folder})
endforeach()

tarry_test(fusion_includes ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/fusion/includes.cmake)
tarry_test(isa_seam ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/kernels/isa_seam.cmake)

file(STRINGS /proc/cpuinfo has_avx2 REGEX "^flags.* avx2 " LIMIT_COUNT 1)
if(has_avx2)
  tarry_test(ops_avx2 ${CMAKE_COMMAND} -E env TARRY_CPU=avx2 $<TARGET_FILE:test_ops>)
endif()
