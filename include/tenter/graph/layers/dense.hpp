// The fully connected layer.
#pragma once

#include <cstdint>
#include <string>

#include "tenter/graph/layers/initializer.hpp"
#include "tenter/graph/ops/arithmetic.hpp"
#include "tenter/graph/ops/matmul.hpp"
#include "tenter/graph/ops/shape.hpp"

namespace tenter {

struct DenseOptions {
  bool bias = true;
  Initializer initializer = Initializer::glorot_uniform;
};

/// `x * weights + bias` along the last axis. The first call makes "<name>/weights" [in, units] and "<name>/bias";
/// later calls share them.
class Dense {
 public:
  using Options = DenseOptions;

  Dense(std::int64_t units, std::string name, const Options& options = {});
  Node operator()(Node x);

  /// Empty before the first call.
  Node weights() const { return weights_; }
  Node bias() const { return bias_; }

 private:
  std::int64_t units_;
  std::string name_;
  Options options_;
  Node weights_;
  Node bias_;
};

/// Makes a new `Dense`, and calls it.
Node dense(Node x, std::int64_t units, std::string name, const DenseOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <utility>

namespace tenter {

TENTER_BODY Dense::Dense(std::int64_t units, std::string name, const Options& options)
    : units_(units), name_(std::move(name)), options_(options) {
  if (units < 1) throw ValueError("dense '{}': units must be 1 or more, not {}", name_, units);
}

TENTER_ENTRY_BODY Node Dense::operator()(Node x) {
  detail::runs_seldom();
  Graph& graph = x.graph();
  const std::int64_t width = detail::input_width("dense", name_, x);
  if (!weights_) {
    weights_ = detail::add_weights(graph, name_ + "/weights", x.dtype(), {width, units_}, options_.initializer);
    if (options_.bias) bias_ = graph.variable(name_ + "/bias", Tensor(x.dtype(), {units_}));
  }
  const NameScope scope = graph.name_scope(name_);
  const Node y = matmul(x, weights_);
  return detail::as_written(bias_ ? y + bias_ : y, "dense", {x, weights_, bias_});
}

TENTER_BODY Node dense(Node x, std::int64_t units, std::string name, const DenseOptions& options) {
  return Dense(units, std::move(name), options)(x);
}

}  // namespace tenter

#endif
