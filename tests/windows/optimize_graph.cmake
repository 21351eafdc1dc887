# For .ci/windows, whose build is otherwise unoptimized: the demo needs fast kernels.
cmake_language(DEFER CALL target_compile_options tenter_graph PRIVATE -O2)
