# The installed package, for CMake and for pkg-config, and its archive for CPack.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/tenter)
set(bundled_dir ${CMAKE_INSTALL_INCLUDEDIR}/tenter-bundled)

install(DIRECTORY include/tenter TYPE INCLUDE)
if(tenter_bundled_folders)
  install(DIRECTORY ${tenter_bundled_folders} DESTINATION ${bundled_dir})
endif()
install(FILES LICENSE README.md TYPE DOC)
install(TARGETS tenter_core EXPORT tenter-core-targets)
install(EXPORT tenter-core-targets NAMESPACE tenter:: DESTINATION ${package_dir})
install(FILES cmake/tenter-precompile.cmake cmake/tenter-precompiled.hpp DESTINATION ${package_dir})
if(TARGET tenter)
  install(TARGETS tenter EXPORT tenter-targets)
  install(EXPORT tenter-targets NAMESPACE tenter:: DESTINATION ${package_dir})
  install(FILES cmake/tenter-compiled.cmake cmake/tenter-mlflow.cmake cmake/tenter-torch.cmake
          DESTINATION ${package_dir})
endif()

configure_package_config_file(cmake/tenter-config.cmake.in tenter-config.cmake INSTALL_DESTINATION ${package_dir}
                              PATH_VARS bundled_dir)
write_basic_package_version_file(tenter-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/tenter-config.cmake ${PROJECT_BINARY_DIR}/tenter-config-version.cmake
        DESTINATION ${package_dir})

# Installs NAME.pc. ARGN holds two items for each dependency: its target, and what pkg-config must find for it.
function(tenter_install_pkg_config name description)
  set(requires "")
  set(flags "-I\${includedir}" -pthread)
  while(ARGN)
    list(POP_FRONT ARGN target requirement)
    if(target IN_LIST tenter_bundled_targets)
      list(APPEND flags "-I\${includedir}/tenter-bundled")
    else()
      list(APPEND requires ${requirement})
    endif()
  endwhile()
  if("fmt::fmt" IN_LIST tenter_bundled_targets)
    list(APPEND flags -DFMT_HEADER_ONLY=1)
  endif()
  list(REMOVE_DUPLICATES flags)
  list(JOIN flags " " flags)
  list(JOIN requires ", " requires)
  # Relative, so that the prefix can be chosen at install time, and moved.
  file(RELATIVE_PATH includedir "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file(cmake/tenter.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
endfunction()

tenter_install_pkg_config(tenter-core "${PROJECT_DESCRIPTION}: the core alone" fmt::fmt "fmt >= 9")
if(TARGET tenter)
  tenter_install_pkg_config(tenter "${PROJECT_DESCRIPTION}" fmt::fmt "fmt >= 9" Eigen3::Eigen "eigen3 >= 3.4"
                            nlohmann_json::nlohmann_json "nlohmann_json >= 3.10")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME tenter-${PROJECT_VERSION})
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  include(CPack)
endif()
