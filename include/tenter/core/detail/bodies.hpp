// Says where the heavy function bodies are compiled: in every file that needs them, or once (`tenter::compiled`).
//
// A header declares such a function as usual. It defines it further down, marked TENTER_BODY, within
// `#ifdef TENTER_CORE_BODIES` (in graph/: TENTER_GRAPH_BODIES), where the includes that only bodies need go too.
#pragma once

#include "tenter/core/detail/compiler.hpp"

#ifdef TENTER_COMPILED
#define TENTER_BODY
#else
#define TENTER_BODY inline
#define TENTER_CORE_BODIES
#define TENTER_GRAPH_BODIES
#endif

// The same for torch/. Only `tenter::torch` compiles these bodies, so `tenter::compiled` leaves them inline.
#ifdef TENTER_TORCH_COMPILED
#define TENTER_TORCH_BODY
#else
#define TENTER_TORCH_BODY inline
#define TENTER_TORCH_BODIES
#endif

/// For a body that runs seldom, or waits for the system anyway. It is optimized for size, which compiles faster.
#define TENTER_COLD_BODY TENTER_COLD TENTER_BODY

/// For a body that the user's code calls, and that calls cold ones. GCC would otherwise conclude that the user's
/// function is cold too, and stop vectorizing its loops.
#define TENTER_ENTRY_BODY TENTER_OPAQUE TENTER_BODY
