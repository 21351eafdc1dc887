// A model's state as a value. It may borrow the model's memory.
#pragma once

#include <functional>

#include "tenter/core/state.hpp"

namespace tenter::detail {

/// Saves and loads some of a model's entries, with those that cannot be saved or loaded apart from them.
struct StatePart {
  std::function<void(StateDict&)> save{};
  std::function<void(const StateDict&)> load{};
};

template <class B>
StateDict state_of(const B& backend, StateScope scope = StateScope::all) {
  StateDict state;
  backend.save(state, scope);
  return state;
}

/// For a caller to whom a model without weights is a mistake.
template <class B>
StateDict weights_of(const B& backend) {
  StateDict weights = state_of(backend, StateScope::weights);
  if (weights.empty()) throw ValueError("the model has no weights; on a Loop, track them with StateScope::weights");
  return weights;
}

/// The same for a caller that keeps them as the whole model.
template <class B>
StateDict all_weights_of(const B& backend) {
  if constexpr (requires { backend.require_known_weights(); }) backend.require_known_weights();
  return weights_of(backend);
}

/// Puts a part of a model's state back as it is now, when it goes out of scope.
template <class B>
class PutBackLater {
 public:
  PutBackLater(B& backend, StateScope scope)
      : backend_(backend), scope_(scope), kept_(owned(state_of(backend, scope))) {}
  PutBackLater(const PutBackLater&) = delete;
  PutBackLater& operator=(const PutBackLater&) = delete;
  ~PutBackLater() { backend_.load(kept_, scope_); }

  const StateDict& kept() const { return kept_; }

 private:
  B& backend_;
  StateScope scope_;
  StateDict kept_;
};

}  // namespace tenter::detail
