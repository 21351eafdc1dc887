// Named tensors: the form in which state passes between a model, the hooks and the files.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "tenter/core/tensor.hpp"

namespace tenter {

using StateDict = std::map<std::string, Tensor, std::less<>>;

/// Which part of a backend's state is meant.
enum class StateScope {
  all,      ///< everything that exact resume needs
  weights,  ///< what prediction needs: parameters and running statistics
  random,   ///< the generators that decide the order of an epoch
};

/// What becomes of a field that each worker has for itself, when a run resumes on another number of workers.
enum class ShareOut {
  refuse,   ///< the resume fails, and names the field
  chief,    ///< every worker gets the chief's value
  mean,     ///< every worker gets the mean of the floating-point values that the workers had
  restart,  ///< it is not restored, and so keeps what the program has given it
};

/// The same entries, none of which borrows memory: safe to keep while the model changes.
inline StateDict owned(StateDict state) {
  for (auto& [name, tensor] : state) tensor = tensor.owned();
  return state;
}

}  // namespace tenter
