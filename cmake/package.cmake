# What `cmake --install` puts in place, for `find_package(tarry)`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tarry)
write_basic_package_version_file(tarry-config-version.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS tarry EXPORT tarry-targets)
install(EXPORT tarry-targets NAMESPACE tarry:: DESTINATION ${package_folder})
install(FILES cmake/tarry-config.cmake ${PROJECT_BINARY_DIR}/tarry-config-version.cmake DESTINATION ${package_folder})
install(DIRECTORY include/tarry DESTINATION include)
install(FILES LICENSE TYPE DOC)
