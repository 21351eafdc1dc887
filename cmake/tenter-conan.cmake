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
foreach(tenter_module requirements precompile compiled mlflow torch)
  include("${CMAKE_CURRENT_LIST_DIR}/tenter-${tenter_module}.cmake")
endforeach()
tenter_add_requirements(tenter::core)
if(tenter_FIND_REQUIRED_torch)
  tenter_find_torch()
elseif("torch" IN_LIST tenter_FIND_COMPONENTS)
  tenter_find_torch(OPTIONAL)
endif()
