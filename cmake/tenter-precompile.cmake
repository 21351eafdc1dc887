# tenter_precompile(TARGET) gives the target's C++ files a precompiled header of tenter, and of libtorch if it links that.
function(tenter_precompile target)
  target_precompile_headers(${target} PRIVATE
                            "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tenter-precompiled.hpp>")
endfunction()
