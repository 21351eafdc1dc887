// The convolution layer.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "tenter/graph/layers/initializer.hpp"
#include "tenter/graph/ops/arithmetic.hpp"
#include "tenter/graph/ops/convolution.hpp"

namespace tenter {

struct Conv2dOptions {
  std::array<std::int64_t, 2> window{3, 3};
  std::array<std::int64_t, 2> strides{1, 1};
  Padding padding = Padding::same;
  bool bias = true;
  Initializer initializer = Initializer::glorot_uniform;
};

/// Takes NHWC images. The first call makes "<name>/weights" [height, width, in, filters] and "<name>/bias";
/// later calls share them.
class Conv2d {
 public:
  using Options = Conv2dOptions;

  Conv2d(std::int64_t filters, std::string name, const Options& options = {});
  Node operator()(Node images);

  /// Empty before the first call.
  Node weights() const { return weights_; }
  Node bias() const { return bias_; }

 private:
  std::int64_t filters_;
  std::string name_;
  Options options_;
  Node weights_;
  Node bias_;
};

/// Makes a new `Conv2d`, and calls it.
Node conv2d(Node images, std::int64_t filters, std::string name, const Conv2dOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <utility>

namespace tenter {

TENTER_BODY Conv2d::Conv2d(std::int64_t filters, std::string name, const Options& options)
    : filters_(filters), name_(std::move(name)), options_(options) {
  if (filters < 1 || options.window[0] < 1 || options.window[1] < 1) {
    throw ValueError("conv2d '{}': the number of filters and the window's sizes must be 1 or more", name_);
  }
}

TENTER_BODY Node Conv2d::operator()(Node images) {
  Graph& graph = images.graph();
  const Shape shape{options_.window[0], options_.window[1], detail::input_width("conv2d", name_, images), filters_};
  if (!weights_) {
    weights_ = detail::add_weights(graph, name_ + "/weights", images.dtype(), shape, options_.initializer);
    if (options_.bias) bias_ = graph.variable(name_ + "/bias", Tensor(images.dtype(), {filters_}));
  }
  const NameScope scope = graph.name_scope(name_);
  const Node y = conv2d(images, weights_, {.strides = options_.strides, .padding = options_.padding});
  return detail::as_written(bias_ ? y + bias_ : y, "conv2d_layer", {images, weights_, bias_}, options_.strides,
                            options_.padding);
}

TENTER_BODY Node conv2d(Node images, std::int64_t filters, std::string name, const Conv2dOptions& options) {
  return Conv2d(filters, std::move(name), options)(images);
}

}  // namespace tenter

#endif
