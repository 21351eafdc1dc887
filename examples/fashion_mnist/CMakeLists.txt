cmake_minimum_required(VERSION 3.22)
project(fashion_mnist CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()
find_package(ZLIB REQUIRED)

add_library(fashion_mnist_demo OBJECT demo.cpp)
target_link_libraries(fashion_mnist_demo PUBLIC tenter::compiled ZLIB::ZLIB)

add_executable(fashion_mnist main.cpp)
target_link_libraries(fashion_mnist PRIVATE fashion_mnist_demo)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  add_executable(fashion_mnist_mpi main_mpi.cpp)
  target_link_libraries(fashion_mnist_mpi PRIVATE fashion_mnist_demo MPI::MPI_CXX)
endif()
