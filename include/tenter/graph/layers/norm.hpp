// The normalization layers. The first call makes "<name>/gamma" and "<name>/beta"; later calls share them.
#pragma once

#include <string>
#include <utility>

#include "tenter/graph/layers/initializer.hpp"
#include "tenter/graph/ops/normalization.hpp"
#include "tenter/graph/ops/select.hpp"
#include "tenter/graph/ops/state.hpp"

namespace tenter {

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The share of the running statistics that an update keeps.
  double momentum = 0.9;
  /// False freezes the layer: it uses its running statistics, and neither they nor gamma and beta change.
  bool trainable = true;
};

/// Normalizes along the last axis. The first call makes "<name>/gamma" and "<name>/beta"; later calls share them.
class LayerNorm {
 public:
  using Options = NormOptions;

  explicit LayerNorm(std::string name, const Options& options = {}) : name_(std::move(name)), options_(options) {}

  Node operator()(Node x);

 private:
  std::string name_;
  Options options_;
  Node gamma_;
  Node beta_;
};

/// Uses the batch's moments while `graph.training()`, and "<name>/mean" and "<name>/variance" otherwise.
/// Those move by themselves, in the runs that train gamma or beta. A layer that no optimizer trains is frozen.
class BatchNorm {
 public:
  using Options = BatchNormOptions;

  explicit BatchNorm(std::string name, const Options& options = {});
  Node operator()(Node x);

 private:
  /// The statistic to use. Outside training it is the running one, which then moves by zero.
  Node follow(Node learning, Node batch, Node running) const;

  std::string name_;
  Options options_;
  Node gamma_;
  Node beta_;
  Moments running_;
};

/// Makes a new `LayerNorm`, and calls it.
Node layer_norm(Node x, std::string name, const NormOptions& options = {});
/// Makes a new `BatchNorm`, and calls it.
Node batch_norm(Node x, std::string name, const BatchNormOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include "tenter/graph/detail/kernel.hpp"

namespace tenter {
namespace detail {

/// A variable with one `value` for each channel of `x`.
inline Node per_channel(const char* layer, const std::string& name, const char* part, Node x, double value,
                        bool trainable = true) {
  const Tensor initial = filled(x.dtype(), {input_width(layer, name, x)}, value);
  return x.graph().variable(name + "/" + part, initial, {.trainable = trainable});
}

/// The training flag (input 0), but false for a layer that all of the graph's optimizers leave out. That is known
/// only in a run, since they are added after the layer.
class IsLearning final : public Kernel {
 public:
  IsLearning(Node gamma, Node beta) : Kernel("is_learning"), gamma_(gamma), beta_(beta) {}
  Shape shape(std::span<const Shape>) const override { return {}; }
  void compute(const Inputs& in, Tensor& out) const override {
    const bool left_out =
        !notes(gamma_.graph()).minimizations.empty() && !data(gamma_).is_trained && !data(beta_).is_trained;
    out.mutable_values<bool>()[0] = in[0].values<bool>()[0] && !left_out;
  }

 private:
  Node gamma_;
  Node beta_;
};

}  // namespace detail

TENTER_BODY Node LayerNorm::operator()(Node x) {
  if (!gamma_) {
    gamma_ = detail::per_channel("layer_norm", name_, "gamma", x, 1);
    beta_ = detail::per_channel("layer_norm", name_, "beta", x, 0);
  }
  const NameScope scope = x.graph().name_scope(name_);
  return layer_norm(x, gamma_, beta_, options_);
}

TENTER_BODY BatchNorm::BatchNorm(std::string name, const Options& options) : name_(std::move(name)), options_(options) {
  if (detail::is_nan(options.momentum) || options.momentum < 0 || options.momentum > 1) {
    throw ValueError("batch_norm '{}': momentum must lie in [0, 1], not {}", name_, options.momentum);
  }
}

TENTER_BODY Node BatchNorm::operator()(Node x) {
  if (!gamma_) {
    gamma_ = detail::per_channel("batch_norm", name_, "gamma", x, 1, options_.trainable);
    beta_ = detail::per_channel("batch_norm", name_, "beta", x, 0, options_.trainable);
    running_.mean = detail::per_channel("batch_norm", name_, "mean", x, 0, false);
    running_.variance = detail::per_channel("batch_norm", name_, "variance", x, 1, false);
  }
  const NameScope scope = x.graph().name_scope(name_);
  Moments used = running_;
  if (options_.trainable) {
    const Node learning = x.graph().add(detail::IsLearning(gamma_, beta_), {x.graph().training()});
    const Moments batch = batch_moments(x);
    used = {follow(learning, batch.mean, running_.mean), follow(learning, batch.variance, running_.variance)};
  }
  const Node y = detail::normalize_channels(x, used, gamma_, beta_, options_.epsilon);
  return detail::as_written(y, "batch_norm_layer", {x, gamma_, beta_}, options_.epsilon, options_.trainable);
}

TENTER_BODY Node BatchNorm::follow(Node learning, Node batch, Node running) const {
  const Node used = where(learning, batch, running);
  const Node update = assign_add(running, (used - running) * (1 - options_.momentum));
  detail::data(used).followers.push_back(&detail::data(update));
  detail::data(update).only_with = {&detail::data(gamma_), &detail::data(beta_)};
  return used;
}

TENTER_BODY Node layer_norm(Node x, std::string name, const NormOptions& options) {
  return LayerNorm(std::move(name), options)(x);
}

TENTER_BODY Node batch_norm(Node x, std::string name, const BatchNormOptions& options) {
  return BatchNorm(std::move(name), options)(x);
}

}  // namespace tenter

#endif
