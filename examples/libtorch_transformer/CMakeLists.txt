cmake_minimum_required(VERSION 3.22)
project(libtorch_transformer CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED)
  find_package(Torch REQUIRED)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()

add_executable(libtorch_transformer main.cpp)
target_link_libraries(libtorch_transformer PRIVATE tenter::compiled torch_library torch)
# conda-forge's libtorch asks for a newer libstdc++ than the compiler links; it finds its own when it runs.
target_link_options(libtorch_transformer PRIVATE LINKER:--allow-shlib-undefined)
