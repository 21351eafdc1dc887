cmake_minimum_required(VERSION 3.22)
project(kmeans CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(kmeans main.cpp)
target_link_libraries(kmeans PRIVATE tenter::loop)
tenter_precompile(kmeans)
