// A model's state as a value. It may borrow the model's memory.
#pragma once

#include "tenter/core/detail/model_facts.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

template <class B>
StateDict state_of(const B& backend, StateScope scope = StateScope::all) {
  StateDict state;
  backend.save(state, scope);
  return state;
}

/// The whole state, but for objects that are saved as bytes: making those is slow, and no number shows in them.
template <class B>
StateDict numbers_of(const B& backend) {
  if constexpr (requires { ModelFacts<B>::numbers(backend); }) {
    return ModelFacts<B>::numbers(backend);
  } else {
    return state_of(backend);
  }
}

/// For a caller to whom a model without weights is a mistake.
template <class B>
StateDict weights_of(const B& backend) {
  StateDict weights = state_of(backend, StateScope::weights);
  if (weights.empty()) throw ValueError("the model has no weights; on a Loop, track them with StateScope::weights");
  return weights;
}

}  // namespace tenter::detail
