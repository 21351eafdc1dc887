# The installed package, and its archive for CPack.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/tenter)
set(bundled_dir ${CMAKE_INSTALL_INCLUDEDIR}/tenter-bundled)

install(DIRECTORY include/tenter TYPE INCLUDE)
install(DIRECTORY ${tenter_bundled_folders} DESTINATION ${bundled_dir})
install(FILES LICENSE README.md TYPE DOC)
install(TARGETS tenter_core EXPORT tenter-core-targets)
install(EXPORT tenter-core-targets NAMESPACE tenter:: DESTINATION ${package_dir})
if(TARGET tenter)
  install(TARGETS tenter EXPORT tenter-targets)
  install(EXPORT tenter-targets NAMESPACE tenter:: DESTINATION ${package_dir})
  install(FILES cmake/tenter-compiled.cmake cmake/tenter-mlflow.cmake DESTINATION ${package_dir})
endif()

configure_package_config_file(cmake/tenter-config.cmake.in tenter-config.cmake INSTALL_DESTINATION ${package_dir}
                              PATH_VARS bundled_dir)
write_basic_package_version_file(tenter-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/tenter-config.cmake ${PROJECT_BINARY_DIR}/tenter-config-version.cmake
        DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME tenter-${PROJECT_VERSION})
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  include(CPack)
endif()
