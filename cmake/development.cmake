# Settings for tenter's own examples, tests and benchmarks. None of them reaches a project that uses the library.

option(TENTER_WERROR "Treat warnings in the examples and tests as errors" OFF)
option(TENTER_NATIVE "Build with -O3 -march=native, to compare with the default flags" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-Wall -Wextra $<$<BOOL:${TENTER_WERROR}>:-Werror>)

target_compile_options(tenter_compiled PRIVATE -Wall -Wextra $<$<BOOL:${TENTER_WERROR}>:-Werror>)
if(TENTER_NATIVE)
  # Every program here links this one library, so all must share its vector flags.
  target_compile_options(tenter_compiled PUBLIC -march=native PRIVATE -O3)
else()
  target_compile_options(tenter_compiled PRIVATE $<$<CONFIG:Release>:-O2>)
endif()

# What the optional parts need. Their tests say that they were skipped where it is missing.
find_package(ZLIB QUIET)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
include(examples/libtorch/libtorch.cmake)
