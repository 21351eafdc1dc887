// `tenter::compiled` without CMake: compile every file with -DTENTER_COMPILED, and add one that only includes this.
#pragma once

#ifndef TENTER_COMPILED
#error "compile every file of the program, this one too, with -DTENTER_COMPILED"
#endif
#ifdef TENTER_BODY
#error "<tenter/compiled.hpp> must come before any other header of tenter; give it a file of its own"
#endif

#define TENTER_LIBRARY_FILE
#define TENTER_CORE_BODIES
#define TENTER_GRAPH_BODIES
#define TENTER_GRAPH_INSTANCES
#define TENTER_LOOP_INSTANCES
#include "tenter/tenter.hpp"
