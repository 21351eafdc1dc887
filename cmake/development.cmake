# Settings for tenter's own examples, tests and benchmarks. None of them reaches a project that uses the library.
include(CheckCXXCompilerFlag)

option(TENTER_WERROR "Treat warnings in the examples and tests as errors" OFF)
option(TENTER_NATIVE "Build the examples and benchmarks for this machine's vector instructions" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-Wall -Wextra $<$<BOOL:${TENTER_WERROR}>:-Werror>)

check_cxx_compiler_flag(-march=native TENTER_HAS_MARCH_NATIVE)
if(TENTER_NATIVE AND TENTER_HAS_MARCH_NATIVE)
  set(TENTER_NATIVE_FLAGS -march=native)
endif()
# Every program here links this one library, so all must share its vector flags.
add_compile_options(${TENTER_NATIVE_FLAGS})
target_compile_options(tenter_compiled PRIVATE -Wall -Wextra $<$<BOOL:${TENTER_WERROR}>:-Werror> ${TENTER_NATIVE_FLAGS}
                                               $<$<CONFIG:Release>:-O2>)

# What the optional parts need. Their tests say that they were skipped where it is missing.
find_package(ZLIB QUIET)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
include(examples/libtorch/libtorch.cmake)
