cmake_minimum_required(VERSION 3.22)
project(sweep CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(sweep main.cpp)
target_link_libraries(sweep PRIVATE tenter::graph)
tenter_precompile(sweep)
