add_executable(fit_coefficients fit_coefficients.cpp)
target_include_directories(fit_coefficients PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fit_coefficients PRIVATE fmt::fmt)

# The fit is in long double, whose width depends on the architecture. The committed table is x86-64's.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  tarry_test(coefficients sh -c [["$0" | diff "$1" -]]
             $<TARGET_FILE:fit_coefficients> ${PROJECT_SOURCE_DIR}/kernels/cpu/math/coefficients.h)
endif()
