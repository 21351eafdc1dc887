// Saves and restores one of libtorch's random generators.
#pragma once

#include <ATen/core/Generator.h>

#include <mutex>
#include <string>

#include "tenter/torch/detail/tensors.hpp"

namespace tenter::detail {

inline Tracker generator_tracker(const std::string& name, const at::Generator& generator) {
  const auto read = [generator] {
    at::Generator handle = generator;
    const std::lock_guard lock(handle.mutex());
    return handle.get_state();
  };
  const auto load = [name, generator, read](const StateDict& state) {
    // Setting a CUDA generator makes cuDNN draw a new seed for its dropout, even where the state is the same.
    if (const torch::Tensor now = read(); host_view(now) == saved_entry(state, name)) return;
    at::Generator handle = generator;
    const std::lock_guard lock(handle.mutex());
    handle.set_state(torch_view(saved_entry(state, name)));
  };
  return {.save = [name, read](StateDict& state) { state[name] = host_view(read()).owned(); },
          .load = load,
          .scope = StateScope::random,
          .check = [name, read](const StateDict& state) { check_entry(state, name, read()); },
          .opaque = true};
}

}  // namespace tenter::detail
