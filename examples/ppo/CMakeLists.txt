cmake_minimum_required(VERSION 3.22)
project(ppo CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(ppo main.cpp)
target_link_libraries(ppo PRIVATE tenter::loop)
tenter_precompile(ppo)
