# Defines libtorch::libtorch if CMAKE_PREFIX_PATH, or else LIBTORCH_ROOT, names a folder that holds libtorch.
set(LIBTORCH_ROOT "" CACHE PATH "The folder that holds libtorch's include/ and lib/")
if(TARGET libtorch::libtorch)
  return()
endif()

# A function, so that the folder is searched for libtorch's own dependencies and for nothing else.
function(find_libtorch)
  list(PREPEND CMAKE_PREFIX_PATH ${LIBTORCH_ROOT})
  find_package(Torch QUIET)
  if(NOT Torch_FOUND)
    return()
  endif()
  add_library(libtorch::libtorch INTERFACE IMPORTED)
  target_link_libraries(libtorch::libtorch INTERFACE ${TORCH_LIBRARIES})
  # conda-forge's build asks for a newer libstdc++ than the compiler links; it finds its own when it runs.
  target_link_options(libtorch::libtorch INTERFACE LINKER:--allow-shlib-undefined)
endfunction()

find_libtorch()
if(LIBTORCH_ROOT AND NOT TARGET libtorch::libtorch)
  message(FATAL_ERROR "LIBTORCH_ROOT is ${LIBTORCH_ROOT}, but there is no libtorch in it")
endif()
