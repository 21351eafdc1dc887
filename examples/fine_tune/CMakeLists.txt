cmake_minimum_required(VERSION 3.22)
project(fine_tune CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(fine_tune main.cpp)
target_link_libraries(fine_tune PRIVATE tenter::graph)
tenter_precompile(fine_tune)
