# The `tenter` command, as <build>/tools/tenter.
find_package(CLI11 2.1 QUIET)
if(NOT TARGET CLI11::CLI11)
  FetchContent_Declare(CLI11 GIT_REPOSITORY https://github.com/CLIUtils/CLI11.git GIT_TAG v2.4.2 GIT_SHALLOW ON
                       SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(CLI11)
  add_library(CLI11::CLI11 INTERFACE IMPORTED)
  target_include_directories(CLI11::CLI11 INTERFACE ${cli11_SOURCE_DIR}/include)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tenter_tool ${sources})
target_link_libraries(tenter_tool PRIVATE tenter_compiled CLI11::CLI11)
# Two compilations: main.cpp, where optimizing CLI11 would only add time, and all the rest together.
set_target_properties(tenter_tool PROPERTIES OUTPUT_NAME tenter RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools
                                             UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(tenter_tool PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS ${unoptimized} SKIP_UNITY_BUILD_INCLUSION ON)
if(WIN32)
  # The macros of <windows.h> must not reach the other files.
  set_source_files_properties(system_windows.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

if(TENTER_INSTALL)
  # Only on request, so that the headers install without a build: cmake --install BUILD --component tool
  install(TARGETS tenter_tool RUNTIME COMPONENT tool EXCLUDE_FROM_ALL)
endif()
