// All kernels of one instruction set. table.hpp includes this once for each, within that set's namespace.
// clang-format off
#include "tenter/graph/kernels/pack.inc"
#include "tenter/graph/kernels/functions.inc"
#include "tenter/graph/kernels/product.inc"
#include "tenter/graph/kernels/winograd.inc"
#include "tenter/graph/kernels/rows.inc"
#include "tenter/graph/kernels/pooling.inc"
#include "tenter/graph/kernels/descent.inc"
// clang-format on

#undef TENTER_TARGET
