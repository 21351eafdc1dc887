# Finds each dependency, and fetches a pinned version only of what is missing.
include(FetchContent)

find_package(Threads REQUIRED)

# Fetches a library's headers without running its own CMake, which would set options of the whole build.
# `folder` is what an install of tenter then has to carry along.
function(tenter_fetch_headers name target repository tag root folder)
  message(STATUS "tenter: found no usable ${name}; fetching ${tag}")
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  FetchContent_GetProperties(${name} SOURCE_DIR source)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE "${source}/${root}")
  set(tenter_bundled_targets ${tenter_bundled_targets} ${target} PARENT_SCOPE)
  set(tenter_bundled_folders ${tenter_bundled_folders} "${source}/${root}/${folder}" PARENT_SCOPE)
endfunction()

if(NOT TARGET fmt::fmt)
  find_package(fmt 9 QUIET)
endif()
if(NOT TARGET fmt::fmt)
  # As headers alone, it needs no build before an install, and suits a shared library as well as a program.
  tenter_fetch_headers(fmt fmt::fmt https://github.com/fmtlib/fmt.git 11.2.0 include fmt)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY=1)
  add_library(fmt::fmt-header-only ALIAS fmt::fmt)
endif()

if(TENTER_CORE_ONLY)
  return()
endif()

# Eigen's package accepts only its own major version, so each supported one is asked for in turn.
foreach(version 3.4 5)
  if(NOT TARGET Eigen3::Eigen)
    find_package(Eigen3 ${version} QUIET NO_MODULE)
  endif()
endforeach()
if(NOT TARGET Eigen3::Eigen)
  tenter_fetch_headers(Eigen3 Eigen3::Eigen https://gitlab.com/libeigen/eigen.git 3.4.0 . Eigen)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.10 QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  tenter_fetch_headers(nlohmann_json nlohmann_json::nlohmann_json https://github.com/nlohmann/json.git v3.11.3 include
                       nlohmann)
endif()
