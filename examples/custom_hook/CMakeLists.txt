cmake_minimum_required(VERSION 3.22)
project(custom_hook CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(custom_hook main.cpp)
target_link_libraries(custom_hook PRIVATE tenter::graph)
tenter_precompile(custom_hook)
