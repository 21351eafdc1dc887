cmake_minimum_required(VERSION 3.22)
project(adapters CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(adapters main.cpp)
target_link_libraries(adapters PRIVATE tenter::graph)
tenter_precompile(adapters)
