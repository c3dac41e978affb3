# The C interface is a part of libtarry, and is written from the public headers alone.
add_library(tarry_c OBJECT boundary.cpp capture.cpp control.cpp custom.cpp onnx.cpp ops.cpp recurrent.cpp resampling.cpp tensors.cpp windows.cpp)
target_include_directories(tarry_c PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tarry_c PRIVATE fmt::fmt)
target_sources(tarry PRIVATE $<TARGET_OBJECTS:tarry_c>)

# Its paths are relative to the file, so that an installed tree can be moved.
include(GNUInstallDirs)
file(RELATIVE_PATH up_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(tarry.pc.in tarry.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tarry.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
