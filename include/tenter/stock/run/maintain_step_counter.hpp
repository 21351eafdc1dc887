// Gives a bare session a global step where the model counts none. A `Trainer` does this by itself.
#pragma once

#include "tenter/core/callback.hpp"

namespace tenter {

struct MaintainStepCounterOptions {};

/// Each hooked run counts as one step. It does nothing if the model has an op that advances the step.
template <class B = Graph>
class MaintainStepCounter : public Callback<B> {
 public:
  using Options = MaintainStepCounterOptions;
  explicit MaintainStepCounter(Options = {}) {}

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  bool chief_only() const override { return false; }
  void setup_graph() override { this->context().count_runs(); }
};

}  // namespace tenter
