# Defines tenter::torch, for the libtorch that has been found.
function(tenter_add_torch)
  tenter_add_backend(torch torch.hpp TENTER_TORCH_BODIES)
  target_link_libraries(tenter_torch PUBLIC ${TORCH_LIBRARIES})
  target_compile_definitions(tenter_torch PUBLIC TENTER_TORCH_COMPILED)
  # conda-forge's build asks for a newer libstdc++ than the compiler links; it finds its own when it runs.
  target_link_options(tenter_torch INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:--allow-shlib-undefined>)

  # libtorch may bring the headers of another fmt, without its library. tenter_torch then compiles that one's formatter.
  target_compile_definitions(tenter_torch PUBLIC FMT_HEADER_ONLY=1)
  if(EXISTS "${TORCH_INSTALL_PREFIX}/include/fmt/base.h")
    file(STRINGS "${TORCH_INSTALL_PREFIX}/include/fmt/base.h" line REGEX "^#define FMT_VERSION ")
    string(REGEX MATCH "[0-9]+" version "${line}")
    target_compile_definitions(tenter_torch PUBLIC TENTER_TORCH_FMT_VERSION=${version})
    target_include_directories(tenter_torch SYSTEM BEFORE PRIVATE "${TORCH_INSTALL_PREFIX}/include")
  endif()
endfunction()

# tenter_find_torch([OPTIONAL]) finds libtorch, through CMAKE_PREFIX_PATH or LIBTORCH_ROOT, and defines tenter::torch.
# Where it cannot, it stops; with OPTIONAL it only leaves the reason in tenter_torch_PROBLEM.
#
# A macro, since a libtorch for CUDA enables that language, which does not work within a function.
macro(tenter_find_torch)
  # LIBTORCH_ROOT is searched for libtorch's own dependencies, and for nothing else.
  set(tenter_prefix_path ${CMAKE_PREFIX_PATH})
  list(PREPEND CMAKE_PREFIX_PATH ${LIBTORCH_ROOT})
  find_package(Torch QUIET)
  set(CMAKE_PREFIX_PATH ${tenter_prefix_path})

  set(tenter_torch_PROBLEM "")
  if(NOT Torch_FOUND AND LIBTORCH_ROOT)
    set(tenter_torch_PROBLEM "LIBTORCH_ROOT is ${LIBTORCH_ROOT}, but there is no libtorch in it")
  elseif(NOT Torch_FOUND)
    set(tenter_torch_PROBLEM "tenter::torch needs libtorch: add its folder to CMAKE_PREFIX_PATH")
  elseif(Torch_VERSION VERSION_LESS 2.3)
    set(tenter_torch_PROBLEM "tenter::torch needs libtorch 2.3 or later, and this is ${Torch_VERSION}")
  elseif(TORCH_CXX_FLAGS MATCHES "_GLIBCXX_USE_CXX11_ABI=0")
    set(tenter_torch_PROBLEM "This libtorch has the ABI from before C++11, which tenter lacks: get its cxx11-abi build")
  elseif(NOT TARGET tenter::torch)
    tenter_add_torch()
  endif()
  if(tenter_torch_PROBLEM AND NOT "${ARGN}" STREQUAL "OPTIONAL")
    message(FATAL_ERROR "${tenter_torch_PROBLEM}")
  endif()
endmacro()
