// The base of all optimizers: from a loss to one update, by way of accumulation, a transform and clipping.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tenter/graph/gradients.hpp"
#include "tenter/graph/ops/state.hpp"
#include "tenter/graph/optimizers/update.hpp"

namespace tenter {

struct MinimizeOptions {
  /// If empty, every trainable variable that the loss depends on.
  std::vector<Node> variables{};
  /// Scales the gradients down so that their joint L2 norm is at most this; 0 does not clip.
  double clip_norm = 0;
  /// Applies the mean gradient of this many runs, in the last of them. Each counts by the elements of the loss's
  /// `mean`, or for `sum(a) / sum(b)` by `sum(b)`. An epoch still counts batches, and the step updates. Batches that
  /// are left over at the end are applied after the last checkpoint. After a relaunch with another number, an update is
  /// still the mean over the batches that it has gathered.
  std::int64_t accumulate = 1;
  /// Whether a run that applies the gradients advances the global step. False for a GAN's critic, say. Several
  /// optimizers in one run make one step.
  bool advance_step = true;
  /// Maps the gradients to others of the same shapes, after accumulation and before clipping.
  /// Its nodes are computed in every run, also in those that only accumulate; `average_gradients` sends nothing there.
  /// A random op that is made in it draws the same numbers on all workers, as noise on averaged gradients must.
  std::function<std::vector<Node>(const std::vector<Node>&)> transform{};
  /// If not empty, the name and tag of a scalar summary, which `add_defaults` records: the joint L2 norm of the
  /// gradients, before clipping.
  std::string gradient_norm{};
};

/// Derive from it, and give it `rule(const WeightUpdate<T>&)` for float and double. The graph keeps a copy of the
/// rule and calls it once the rest of a run has succeeded, so it must not throw or refer to the optimizer.
class OptimizerBase {
 public:
  /// The op that takes one step down the gradient of `loss`, a single number.
  Node minimize(Node loss, const MinimizeOptions& options = {});

  /// The float64 variable that holds the rate; empty before `minimize`. It is "learning_rate" for a graph's first
  /// unnamed optimizer, and otherwise "<name>/learning_rate", where the name defaults to "adam", "adam_1" and so on.
  Node learning_rate() const { return rate_; }

 protected:
  template <class Rule>
  OptimizerBase(OptimizerOptions options, Rule rule)
      : options_(std::move(options)), rule_(detail::erase_rule(std::move(rule))) {
    check();
  }

 private:
  void check() const;

  OptimizerOptions options_;
  detail::UpdateRule rule_;
  Node rate_;
};

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES
#include "tenter/graph/optimizers/detail/minimize.hpp"
#endif
