cmake_minimum_required(VERSION 3.22)
project(fashion_mnist CXX)

if(NOT TARGET tenter::tenter)
  find_package(tenter REQUIRED OPTIONAL_COMPONENTS mlflow)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()
find_package(ZLIB REQUIRED)

find_package(CLI11 2.1 QUIET)
if(NOT TARGET CLI11::CLI11)
  include(FetchContent)
  FetchContent_Declare(CLI11 GIT_REPOSITORY https://github.com/CLIUtils/CLI11.git GIT_TAG v2.4.2 GIT_SHALLOW ON
                       SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(CLI11)
  add_library(CLI11::CLI11 INTERFACE IMPORTED)
  target_include_directories(CLI11::CLI11 INTERFACE ${cli11_SOURCE_DIR}/include)
endif()
# Optimizing CLI11 would only add compile time.
set_source_files_properties(flags.cpp PROPERTIES COMPILE_OPTIONS $<IF:$<BOOL:${MSVC}>,/Od,-O0>
                                                 SKIP_PRECOMPILE_HEADERS ON)

add_library(fashion_mnist_demo OBJECT demo.cpp flags.cpp)
target_link_libraries(fashion_mnist_demo PUBLIC tenter::graph ZLIB::ZLIB PRIVATE CLI11::CLI11)
tenter_precompile(fashion_mnist_demo)
option(DEMO_MLFLOW "Let the demo report to MLflow, where libcurl is found" ON)
if(DEMO_MLFLOW AND TARGET tenter::mlflow)
  target_link_libraries(fashion_mnist_demo PUBLIC tenter::mlflow)
  target_compile_definitions(fashion_mnist_demo PRIVATE DEMO_HAS_MLFLOW)
endif()

add_executable(fashion_mnist main.cpp)
target_link_libraries(fashion_mnist PRIVATE fashion_mnist_demo)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  add_executable(fashion_mnist_mpi main_mpi.cpp)
  target_link_libraries(fashion_mnist_mpi PRIVATE fashion_mnist_demo MPI::MPI_CXX)
endif()
