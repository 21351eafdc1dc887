cmake_minimum_required(VERSION 3.22)
project(test_package CXX)

find_package(tenter REQUIRED COMPONENTS $ENV{TENTER_COMPONENTS})
if(NOT TARGET tenter::core OR NOT TARGET tenter::compiled)
  message(FATAL_ERROR "The package lacks one of tenter's targets")
endif()

add_executable(test_package main.cpp)
target_link_libraries(test_package PRIVATE tenter::tenter)

# Only configured, which is enough for the package's files to be found.
if(TARGET tenter::torch)
  add_executable(with_torch EXCLUDE_FROM_ALL main.cpp)
  target_link_libraries(with_torch PRIVATE tenter::torch)
  tenter_precompile(with_torch)
endif()
