// The embedding layer: a table with one row for each token.
#pragma once

#include <cstdint>
#include <string>

#include "tenter/graph/layers/initializer.hpp"
#include "tenter/graph/ops/select.hpp"

namespace tenter {

struct EmbeddingOptions {
  Initializer initializer = Initializer::small_normal;
  DType dtype = DType::float32;
  /// An update changes only the rows that were looked up and have a gradient, so it costs the same for a table of any
  /// size. The other rows neither coast on their momentum nor decay. With `accumulate` or a `transform`, such as that
  /// of several workers, the result is the same but the cost grows with the table. False updates all rows, as does a
  /// use outside a lookup.
  bool sparse = true;
};

/// Adds a last axis of size `width` to int64 or uint8 tokens. The first call makes "<name>/weights" [tokens, width];
/// later calls share them.
class Embedding {
 public:
  using Options = EmbeddingOptions;

  Embedding(std::int64_t tokens, std::int64_t width, std::string name, const Options& options = {});
  Node operator()(Node tokens);

  /// Empty before the first call. `matmul(x, weights(), {.transpose_b = true})` is an output layer that is tied to it.
  Node weights() const { return weights_; }

 private:
  std::int64_t tokens_;
  std::int64_t width_;
  std::string name_;
  Options options_;
  Node weights_;
};

/// Makes a new `Embedding`, and calls it.
Node embedding(Node x, std::int64_t tokens, std::int64_t width, std::string name, const EmbeddingOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <utility>

namespace tenter {

TENTER_BODY Embedding::Embedding(std::int64_t tokens, std::int64_t width, std::string name, const Options& options)
    : tokens_(tokens), width_(width), name_(std::move(name)), options_(options) {
  if (name_.empty()) throw ValueError("embedding: the layer needs a name for its variables");
  if (tokens < 1 || width < 1 || !detail::is_floating(options.dtype)) {
    throw ValueError("embedding '{}': the table must be floats with 1 or more rows and columns, not {} {} by {}", name_,
                     to_string(options.dtype), tokens, width);
  }
}

TENTER_BODY Node Embedding::operator()(Node tokens) {
  if (!weights_) {
    weights_ = detail::add_weights(tokens.graph(), name_ + "/weights", options_.dtype, {tokens_, width_},
                                   options_.initializer);
    detail::data(weights_).has_sparse_updates = options_.sparse;
  }
  const NameScope scope = tokens.graph().name_scope(name_);
  return detail::as_written(gather(weights_, tokens), "embedding", {tokens, weights_});
}

TENTER_BODY Node embedding(Node x, std::int64_t tokens, std::int64_t width, std::string name,
                           const EmbeddingOptions& options) {
  return Embedding(tokens, width, std::move(name), options)(x);
}

}  // namespace tenter

#endif
