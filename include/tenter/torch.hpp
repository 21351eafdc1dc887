// `Loop<torch::Tensor>`, with `track` for libtorch's modules and optimizers. Not part of tenter/tenter.hpp.
#pragma once

#include "tenter/core.hpp"
#include "tenter/torch/gradients.hpp"
#include "tenter/torch/track.hpp"
#include "tenter/torch/value_traits.hpp"

// Under `tenter::torch`: the templates that are compiled once for this backend.
#ifdef TENTER_TORCH_COMPILED
#include "tenter/tenter.hpp"

#ifdef TENTER_TORCH_BODIES
#define TENTER_TEMPLATE template
#else
#define TENTER_TEMPLATE extern template
#endif

namespace tenter {

// libtorch's fmt is header-only, so each file that can throw would otherwise compile the whole formatter.
#ifdef TENTER_TORCH_FMT_VERSION
TENTER_TEMPLATE std::string detail::formatted<TENTER_TORCH_FMT_VERSION>(fmt::string_view, fmt::format_args);
#endif

TENTER_TEMPLATE class Loop<torch::Tensor>;
TENTER_INSTANCES(TENTER_TEMPLATE, Loop<torch::Tensor>)

}  // namespace tenter

#undef TENTER_TEMPLATE
#endif
