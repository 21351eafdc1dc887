cmake_minimum_required(VERSION 3.22)
project(test_package CXX)

find_package(tenter REQUIRED)
if(NOT TARGET tenter::core OR NOT TARGET tenter::compiled)
  message(FATAL_ERROR "The package lacks one of tenter's targets")
endif()

add_executable(test_package main.cpp)
target_link_libraries(test_package PRIVATE tenter::tenter)
