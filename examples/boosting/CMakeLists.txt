cmake_minimum_required(VERSION 3.22)
project(boosting CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
endif()
find_path(XGBOOST_INCLUDE_DIR xgboost/c_api.h REQUIRED)
find_library(XGBOOST_LIBRARY xgboost REQUIRED)

add_executable(boosting main.cpp)
target_link_libraries(boosting PRIVATE tenter::loop ${XGBOOST_LIBRARY})
target_include_directories(boosting SYSTEM PRIVATE ${XGBOOST_INCLUDE_DIR})
tenter_precompile(boosting)
