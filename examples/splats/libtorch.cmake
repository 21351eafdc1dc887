# Defines libtorch::libtorch if CMAKE_PREFIX_PATH, or else LIBTORCH_ROOT, names a folder that holds libtorch.
set(LIBTORCH_ROOT "" CACHE PATH "The folder that holds libtorch's include/ and lib/")
if(TARGET libtorch::libtorch)
  return()
endif()

# Not within a function: a libtorch for CUDA enables that language, which works only at the level of a folder.
# The folder is searched for libtorch's own dependencies, and for nothing else.
set(prefix_path_without_libtorch ${CMAKE_PREFIX_PATH})
list(PREPEND CMAKE_PREFIX_PATH ${LIBTORCH_ROOT})
find_package(Torch QUIET)
set(CMAKE_PREFIX_PATH ${prefix_path_without_libtorch})

if(NOT Torch_FOUND AND LIBTORCH_ROOT)
  message(FATAL_ERROR "LIBTORCH_ROOT is ${LIBTORCH_ROOT}, but there is no libtorch in it")
elseif(NOT Torch_FOUND)
  return()
elseif(Torch_VERSION VERSION_LESS 2.3)
  message(FATAL_ERROR "tenter needs libtorch 2.3 or later, and this is ${Torch_VERSION}")
elseif(TORCH_CXX_FLAGS MATCHES "_GLIBCXX_USE_CXX11_ABI=0")
  message(FATAL_ERROR "This libtorch has the ABI from before C++11, which tenter::compiled lacks; get its cxx11-abi build")
endif()
add_library(libtorch::libtorch INTERFACE IMPORTED)
target_link_libraries(libtorch::libtorch INTERFACE ${TORCH_LIBRARIES})
# conda-forge's build asks for a newer libstdc++ than the compiler links; it finds its own when it runs.
target_link_options(libtorch::libtorch INTERFACE LINKER:--allow-shlib-undefined)
