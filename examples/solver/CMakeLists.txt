cmake_minimum_required(VERSION 3.22)
project(solver CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()
# Not find_package(Ceres), which fails on a Debian that has LLVM's libunwind in place of the usual one.
find_path(CERES_INCLUDE_DIR ceres/ceres.h REQUIRED)
find_library(CERES_LIBRARY ceres REQUIRED)
find_library(GLOG_LIBRARY glog REQUIRED)

add_executable(solver main.cpp)
target_link_libraries(solver PRIVATE tenter::loop ${CERES_LIBRARY} ${GLOG_LIBRARY})
target_include_directories(solver SYSTEM PRIVATE ${CERES_INCLUDE_DIR})
tenter_precompile(solver)
