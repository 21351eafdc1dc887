# Completes the targets that Conan generates for tenter. It is part of the Conan package only.

# Conan says nothing of a dependency that the profile's [platform_requires] leaves to the system.
macro(tenter_link_platform_package part package target)
  if(NOT TARGET ${target})
    find_package(${package} REQUIRED NO_MODULE)
  endif()
  target_link_libraries(tenter::${part} INTERFACE ${target})
endmacro()

tenter_link_platform_package(core fmt fmt::fmt)
tenter_link_platform_package(tenter Eigen3 Eigen3::Eigen)
tenter_link_platform_package(tenter nlohmann_json nlohmann_json::nlohmann_json)
target_compile_features(tenter::core INTERFACE cxx_std_20)
include("${CMAKE_CURRENT_LIST_DIR}/tenter-compiled.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tenter-mlflow.cmake")
