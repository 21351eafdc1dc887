cmake_minimum_required(VERSION 3.22)
project(splats CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()
include(${CMAKE_CURRENT_SOURCE_DIR}/libtorch.cmake)
if(NOT TARGET libtorch::libtorch)
  message(FATAL_ERROR "Say where libtorch is: add its folder to CMAKE_PREFIX_PATH")
endif()

add_executable(splats main.cpp)
target_link_libraries(splats PRIVATE tenter::compiled libtorch::libtorch)
