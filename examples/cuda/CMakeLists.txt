cmake_minimum_required(VERSION 3.25)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75)  # with its PTX, which later GPUs compile for themselves
endif()
project(cuda CXX CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's, which does not know that nvcc has C++20
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

# nvcc cannot compile fmt 9, which Debian 12 has. tenter takes the fmt::fmt that it finds here.
find_package(fmt 11 QUIET)
if(NOT TARGET fmt::fmt)
  include(FetchContent)
  FetchContent_Declare(fmt GIT_REPOSITORY https://github.com/fmtlib/fmt.git GIT_TAG 12.1.0 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(fmt)
endif()
find_package(tenter REQUIRED)

add_executable(cuda main.cu)
set_target_properties(cuda PROPERTIES CUDA_STANDARD 20)
# Eigen is used on the host alone.
target_compile_definitions(cuda PRIVATE EIGEN_NO_CUDA)
target_link_libraries(cuda PRIVATE tenter::loop)
