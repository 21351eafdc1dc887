// The parts of a run's identity that every backend has: its weights' names and shapes, and where it started from.
#pragma once

#include <string>
#include <string_view>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

inline constexpr std::string_view list_of_weights = "the list of weights";

/// Bytes may be text, whose length says nothing.
inline std::string shape_text(const Tensor& tensor) {
  return tensor.dtype() == DType::uint8 || tensor.dtype() == DType::boolean ? "" : to_string(tensor.shape());
}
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
    list += fmt::format("{}'{}' {}", list.empty() ? "" : "; ", name, shape_text(tensor));
  }
  return list;
}

#endif

}  // namespace tenter::detail
