cmake_minimum_required(VERSION 3.22)
project(debug_nan CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(debug_nan main.cpp)
target_link_libraries(debug_nan PRIVATE tenter::graph)
tenter_precompile(debug_nan)
