# Gives the target of tenter::core what every file that includes tenter must be compiled with.
function(tenter_add_requirements target)
  target_compile_features(${target} INTERFACE cxx_std_20)
  # libtorch brings the headers of another fmt. core/detail/format.hpp copes, unless a file includes fmt before tenter.
  target_compile_definitions(${target} INTERFACE
                             "$<$<BOOL:$<FILTER:$<TARGET_PROPERTY:LINK_LIBRARIES>,INCLUDE,torch>>:FMT_HEADER_ONLY=1>")
  # fmt and tenter's own messages are UTF-8. A file that trains has more sections than Windows's default format holds.
  # Clang sees to both by itself.
  set(msvc $<COMPILE_LANG_AND_ID:CXX,MSVC>)
  set(nvcc_on_msvc $<AND:$<COMPILE_LANGUAGE:CUDA>,$<CXX_COMPILER_ID:MSVC>>)
  set(mingw $<AND:$<COMPILE_LANG_AND_ID:CXX,GNU>,$<PLATFORM_ID:Windows>>)
  target_compile_options(${target} INTERFACE $<${msvc}:/utf-8> $<${msvc}:/bigobj> $<${mingw}:-Wa,-mbig-obj>
                         $<${nvcc_on_msvc}:-Xcompiler=/utf-8,/bigobj>)
  # See `machine_has` in graph/kernels/kernel_set.hpp. The assembler needs binutils 2.38, which is older than GCC 12.
  set(mingw_12 $<AND:${mingw},$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,12>>)
  target_compile_options(${target} INTERFACE $<${mingw_12}:-Wa,-muse-unaligned-vector-move>)
  target_compile_definitions(${target} INTERFACE $<${mingw_12}:TENTER_UNALIGNED_VECTOR_MOVES>)
endfunction()
