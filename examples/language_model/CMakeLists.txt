cmake_minimum_required(VERSION 3.22)
project(language_model CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()

add_executable(language_model main.cpp)
target_link_libraries(language_model PRIVATE tenter::compiled)
