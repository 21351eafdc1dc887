// The parts of a run's identity that every backend has: its weights' names and shapes, and where it started from.
#pragma once

#include <string>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

/// As in "'bias' [10]; 'weights' [784, 10]".
std::string names_and_shapes(const StateDict& state);

/// The weights that `load_weights` has put into a model while no session was open.
class LoadedWeights {
 public:
  void add(const StateDict& weights) {
    for (auto& [name, digest] : digests_of(weights)) digests_[name] = digest;
  }
  void clear() { digests_.clear(); }
  void mark(State& of_model) const {
    of_model.identity("the digest of the loaded weights", digests_.empty() ? "none" : in_hex(digest_of_all(digests_)));
  }

 private:
  StateDict digests_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY std::string names_and_shapes(const StateDict& state) {
  std::string list;
  for (const auto& [name, tensor] : state) {
    list += fmt::format("{}'{}' {}", list.empty() ? "" : "; ", name, to_string(tensor.shape()));
  }
  return list;
}

#endif

}  // namespace tenter::detail
