# What `find_package(plait)` finds after `cmake --install`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(TARGETS plait EXPORT plait-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(PLAIT_BUNDLE_OPENBLAS)
  install(PROGRAMS ${openblas_library} TYPE LIB)
endif()
install(DIRECTORY include/plait TYPE INCLUDE)
install(EXPORT plait-targets NAMESPACE plait:: DESTINATION ${package_dir})
write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/plait-config.cmake ${PROJECT_BINARY_DIR}/plait-config-version.cmake DESTINATION ${package_dir})
