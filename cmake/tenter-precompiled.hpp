// What `tenter_precompile` precompiles. A target's include path tells what it links.
#pragma once

#if __has_include(<Eigen/Core>) && __has_include(<nlohmann/json.hpp>)
#include <tenter/tenter.hpp>
#else
#include <tenter/core.hpp>
#endif

#if __has_include(<torch/torch.h>)
#include <torch/torch.h>

#include <tenter/torch.hpp>
#endif
