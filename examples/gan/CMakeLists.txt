cmake_minimum_required(VERSION 3.22)
project(gan CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(gan main.cpp)
target_link_libraries(gan PRIVATE tenter::graph)
tenter_precompile(gan)
