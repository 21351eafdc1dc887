cmake_minimum_required(VERSION 3.25.2)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75)  # with its PTX, which later GPUs compile for themselves
endif()
project(cuda CXX CUDA)

# nvcc cannot compile fmt 9, which Debian 12 has. tenter takes the fmt::fmt that it finds here.
find_package(fmt 11 QUIET)
if(NOT TARGET fmt::fmt)
  include(FetchContent)
  FetchContent_Declare(fmt GIT_REPOSITORY https://github.com/fmtlib/fmt.git GIT_TAG 12.1.0 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(fmt)
endif()
find_package(tenter REQUIRED)

add_executable(cuda main.cu)
target_compile_features(cuda PRIVATE cuda_std_20)
# Eigen is used on the host alone.
target_compile_definitions(cuda PRIVATE EIGEN_NO_CUDA)
target_link_libraries(cuda PRIVATE tenter::compiled)
