cmake_minimum_required(VERSION 3.22)
project(text_classifier CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(text_classifier main.cpp)
target_link_libraries(text_classifier PRIVATE tenter::graph)
tenter_precompile(text_classifier)
