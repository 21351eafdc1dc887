# Defines tenter::graph, tenter::loop and tenter::compiled, which is both: tenter::tenter with its heavy bodies compiled
# once, in the build of whoever links it and with that build's flags. The parts together are <tenter/compiled.hpp>.

# Adds a static library of one file, which defines the macros in ARGN and includes `header`.
function(tenter_add_library target header)
  list(APPEND ARGN TENTER_LIBRARY_FILE)
  list(TRANSFORM ARGN REPLACE "(.+)" "#define \\1\n")
  string(CONCAT content ${ARGN} "#include <tenter/${header}>\n")
  file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp" CONTENT "${content}")
  add_library(${target} STATIC EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp")
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  # Otherwise GCC inlines no function of a position-independent file into another.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-semantic-interposition>)
endfunction()

# Adds tenter::NAME, which is what one backend needs on top of tenter_compiled. It takes the options of that target.
function(tenter_add_backend name header)
  tenter_add_library(tenter_${name} ${header} ${ARGN})
  target_link_libraries(tenter_${name} PUBLIC tenter_compiled)
  target_compile_options(tenter_${name} PRIVATE $<TARGET_PROPERTY:tenter_compiled,COMPILE_OPTIONS>)
  target_compile_definitions(tenter_${name} PRIVATE $<TARGET_PROPERTY:tenter_compiled,COMPILE_DEFINITIONS>)
  # Imported, and not an alias, so that the export set of a library that links it only names it.
  add_library(tenter::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(tenter::${name} INTERFACE tenter_${name})
endfunction()

if(NOT TARGET tenter::compiled)
  # What all backends share: the engine, the file formats and the system's calls.
  tenter_add_library(tenter_compiled tenter.hpp TENTER_CORE_BODIES)
  target_link_libraries(tenter_compiled PUBLIC tenter::tenter)
  target_compile_definitions(tenter_compiled PUBLIC TENTER_COMPILED)

  tenter_add_backend(graph tenter.hpp TENTER_GRAPH_BODIES TENTER_GRAPH_INSTANCES)
  tenter_add_backend(loop tenter.hpp TENTER_LOOP_INSTANCES)
  add_library(tenter::compiled INTERFACE IMPORTED GLOBAL)
  target_link_libraries(tenter::compiled INTERFACE tenter::graph tenter::loop)
endif()
