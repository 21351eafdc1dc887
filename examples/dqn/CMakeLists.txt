cmake_minimum_required(VERSION 3.22)
project(dqn CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(dqn main.cpp)
target_link_libraries(dqn PRIVATE tenter::graph)
tenter_precompile(dqn)
