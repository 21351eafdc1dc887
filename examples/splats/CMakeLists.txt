cmake_minimum_required(VERSION 3.22)
project(splats CXX)

if(NOT TARGET tenter::torch)
  find_package(tenter REQUIRED COMPONENTS torch)
endif()

add_executable(splats main.cpp)
target_link_libraries(splats PRIVATE tenter::torch)
tenter_precompile(splats)
