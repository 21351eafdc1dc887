cmake_minimum_required(VERSION 3.22)
project(libtorch CXX)

if(NOT TARGET tenter::torch)
  find_package(tenter REQUIRED COMPONENTS torch)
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

add_executable(libtorch main.cpp flags.cpp)
target_link_libraries(libtorch PRIVATE tenter::torch ZLIB::ZLIB CLI11::CLI11)
tenter_precompile(libtorch)
