cmake_minimum_required(VERSION 3.22)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/tenter/version.hpp)
file(STRINGS include/tenter/version.hpp version_lines REGEX "^#define TENTER_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version_lines}")
list(JOIN version . version)
project(tenter VERSION ${version} DESCRIPTION "Training-loop hooks for C++" LANGUAGES CXX)

option(TENTER_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TENTER_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TENTER_BUILD_TOOL "Build the tenter command" ${TENTER_BUILD_EXAMPLES})
option(TENTER_INSTALL "Generate install rules" ${PROJECT_IS_TOP_LEVEL})
option(TENTER_CORE_ONLY "Provide only tenter::core, which needs nothing but fmt" OFF)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

add_library(tenter_core INTERFACE)
add_library(tenter::core ALIAS tenter_core)
set_target_properties(tenter_core PROPERTIES EXPORT_NAME core)
target_include_directories(tenter_core INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(tenter_core INTERFACE cxx_std_20)
target_link_libraries(tenter_core INTERFACE fmt::fmt Threads::Threads)
# libtorch brings the headers of another fmt. core/detail/format.hpp copes, unless a file includes fmt before tenter.
target_compile_definitions(tenter_core INTERFACE
                           "$<$<BOOL:$<FILTER:$<TARGET_PROPERTY:LINK_LIBRARIES>,INCLUDE,torch>>:FMT_HEADER_ONLY=1>")

if(NOT TENTER_CORE_ONLY)
  add_library(tenter INTERFACE)
  add_library(tenter::tenter ALIAS tenter)
  target_link_libraries(tenter INTERFACE tenter::core Eigen3::Eigen nlohmann_json::nlohmann_json)
  include(cmake/tenter-compiled.cmake)
  include(cmake/tenter-mlflow.cmake)
endif()

if(TENTER_INSTALL)
  include(cmake/install.cmake)
endif()

if((TENTER_BUILD_TESTS OR TENTER_BUILD_EXAMPLES OR TENTER_BUILD_TOOL) AND NOT TENTER_CORE_ONLY)
  include(cmake/development.cmake)
  if(TENTER_BUILD_EXAMPLES)
    add_subdirectory(examples)
  endif()
  if(TENTER_BUILD_TOOL)
    add_subdirectory(tools)
  endif()
  if(TENTER_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()
