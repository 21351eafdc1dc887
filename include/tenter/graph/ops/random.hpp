// Seeded random ops and dropout.
#pragma once

#include <string>
#include <string_view>

#include "tenter/graph/ops/arithmetic.hpp"

namespace tenter {

struct RandomUniformOptions {
  double min = 0;
  /// Never reached.
  double max = 1;
  DType dtype = DType::float32;
  std::string name = "random_uniform";
};

struct RandomNormalOptions {
  double mean = 0;
  double stddev = 1;
  DType dtype = DType::float32;
  std::string name = "random_normal";
};

struct RandomCategoricalOptions {
  std::string name = "random_categorical";
};

/// A random op's numbers depend on the graph's seed, the op's name and the worker. It moves on to new ones in each run
/// in which the caller needs it or it feeds an update; not for a hook that watches, nor within
/// `Graph::evaluation_scope`. Sampling it does not change the numbers that the updates get. A hook that fetches it
/// sees the numbers of the next update.
Node random_uniform(Graph& graph, const Shape& shape, const RandomUniformOptions& options = {});

/// A size of -1 is that of the same axis of `like`: `random_uniform(images, {-1, 16})` follows the batch.
Node random_uniform(Node like, const Shape& shape, const RandomUniformOptions& options = {});
Node random_normal(Graph& graph, const Shape& shape, const RandomNormalOptions& options = {});
Node random_normal(Node like, const Shape& shape, const RandomNormalOptions& options = {});

/// One int64 class for each row of `logits`, drawn with the probabilities of their softmax. Unlike the others, it has
/// one stream for samples and updates, so a run that samples it outside an evaluation scope updates the graph.
Node random_categorical(Node logits, const RandomCategoricalOptions& options = {});

/// While `graph.training()`, zeroes each element with probability `rate` and divides the others by `1 - rate`. It
/// moves on only then.
Node dropout(Node x, double rate, std::string_view name = "dropout");

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tenter/graph/kernels/parallel.hpp"
#include "tenter/graph/kernels/table.hpp"
#include "tenter/graph/ops/detail/axes.hpp"
#include "tenter/graph/ops/detail/random_draw.hpp"

namespace tenter {
namespace detail {

/// Adds one to a counter, unless a second input is false.
struct Advance final : Update {
  Advance() : Update("advance", 1, Purpose::assignment) {}
  void apply(const Inputs& in, std::span<Tensor* const> variables) const override {
    if (in.size() == 1 || in[1].values<bool>()[0]) ++variables[0]->mutable_values<std::int64_t>()[0];
  }
};

/// Adds one to a counter, unless the run is an evaluation's.
struct AdvanceUnlessEvaluating final : Update {
  AdvanceUnlessEvaluating() : Update("advance", 1, Purpose::assignment) {}
  void apply(const Inputs& in, std::span<Tensor* const> variables) const override {
    if (!runtime(in).evaluating) ++variables[0]->mutable_values<std::int64_t>()[0];
  }
};

/// Inputs: the counter and the logits.
class Categorical final : public Kernel {
 public:
  explicit Categorical(const RandomDraw& draw) : Kernel("random_categorical"), draw_(draw) {}

  DType dtype(std::span<const DType> in) const override {
    same_floating_dtype(in.subspan(1));
    return DType::int64;
  }
  Shape shape(std::span<const Shape> in) const override {
    require(in[1].rank() > 0 && last_size(in[1]) != 0, "the logits need a last axis that is not empty");
    return without_last(in[1]);
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const RandomStream stream = draw_.stream_for_run(in);
    const std::int64_t width = last_size(in[1].shape());
    const auto classes = out.mutable_values<std::int64_t>();
    dispatch_floating(in[1].dtype(), [&]<class T>(T) {
      T* chances = scratch<T>(runtime(in), 0, width);
      for (std::int64_t row = 0; row < out.size(); ++row) {
        kernels::softmax_row<T>[runtime(in).kernels](in[1].values<T>().data() + row * width, chances, width, width, 1,
                                                     1);
        if (is_nan(chances[0]))
          throw InvalidArgumentError("row {} of the logits holds a NaN or +inf, or only -inf", row);
        // If rounding leaves the sum short of the draw, the last possible class takes the rest.
        double left = stream.uniform(row);
        for (std::int64_t i = 0; i < width && left >= 0; left -= chances[i++]) {
          if (chances[i] > 0) classes[row] = i;
        }
      }
    });
  }

 private:
  RandomDraw draw_;
};

/// Inputs: the counter, then any node that supplies the open sizes, then any flag. While that is false, all elements
/// are 1.
template <class Fill>
class Random final : public Kernel {
 public:
  Random(const char* type, const RandomDraw& draw, DType dtype, const Shape& shape, Fill fill)
      : Kernel(type), draw_(draw), dtype_(dtype), shape_(shape), fill_(fill) {}

  DType dtype(std::span<const DType>) const override { return same_floating_dtype({&dtype_, 1}); }

  Shape shape(std::span<const Shape> in) const override {
    Shape result = shape_;
    for (std::size_t axis = 0; axis < result.rank(); ++axis) {
      if (result[axis] >= 0) continue;
      require(in.size() > 1 && axis < in[1].rank(), "a size of -1 needs a node that has that axis");
      result[axis] = in[1][axis];
    }
    return result;
  }

  void compute(const Inputs& in, Tensor& out) const override {
    dispatch_floating(dtype_, [&]<class T>(T) {
      T* values = out.mutable_values<T>().data();
      if (in.size() == 3 && !in[2].values<bool>()[0]) return static_cast<void>(std::fill_n(values, out.size(), T{1}));
      const RandomStream stream = draw_.stream_for_run(in);
      parallel_pass(runtime(in), out.size(),
                    [&](std::int64_t begin, std::int64_t end) { fill_(stream, values, begin, end); });
    });
  }

  std::vector<Node> gradient(std::span<const Node>, Node, Node) const override { return {}; }

 private:
  RandomDraw draw_;
  DType dtype_;
  Shape shape_;
  Fill fill_;
};

/// Call inside a scope of the op's own. With a `flag`, the counter advances only while that is true.
template <class Fill>
Node add_random(Graph& graph, const char* type, DType dtype, const Shape& shape, Node like, Node flag, Fill fill) {
  const RandomDraw draw(graph);
  const Node counter = draw.counter();
  std::vector<Node> inputs{counter, like, flag};
  std::erase(inputs, Node());
  const Node node = graph.add(Random(type, draw, dtype, shape, fill), inputs);
  data(node).is_random = true;
  data(node).followers.push_back(&data(flag ? graph.add(Advance(), {counter, flag}) : graph.add(Advance(), {counter})));
  return node;
}

inline Node uniform(Graph& graph, Node like, const Shape& shape, const RandomUniformOptions& options) {
  if (!is_finite(options.max - options.min) || options.min >= options.max) {
    throw ValueError("random_uniform: [{}, {}) is not a finite range", options.min, options.max);
  }
  const auto fill = [min = options.min, max = options.max]<class T>(RandomStream stream, T* values, std::int64_t begin,
                                                                    std::int64_t end) {
    const T last = std::nextafter(static_cast<T>(max), static_cast<T>(min));
    for (auto i = begin; i < end; ++i)
      values[i] = std::min(last, static_cast<T>(min + (max - min) * stream.uniform(i)));
  };
  const NameScope scope = graph.name_scope(options.name);
  return as_written(add_random(graph, "random_uniform", options.dtype, shape, like, {}, fill), "random_uniform", {like},
                    shape, options.min, options.max);
}

inline Node normal(Graph& graph, Node like, const Shape& shape, const RandomNormalOptions& options) {
  if (is_nan(options.stddev) || options.stddev < 0)
    throw ValueError("random_normal: stddev must be 0 or more, not {}", options.stddev);
  const auto fill = [mean = options.mean, stddev = options.stddev]<class T>(RandomStream stream, T* values,
                                                                            std::int64_t begin, std::int64_t end) {
    for (auto i = begin; i < end; ++i) values[i] = static_cast<T>(mean + stddev * stream.normal(i));
  };
  const NameScope scope = graph.name_scope(options.name);
  return as_written(add_random(graph, "random_normal", options.dtype, shape, like, {}, fill), "random_normal", {like},
                    shape, options.mean, options.stddev);
}

}  // namespace detail

TENTER_BODY Node random_uniform(Graph& graph, const Shape& shape, const RandomUniformOptions& options) {
  return detail::uniform(graph, {}, shape, options);
}

TENTER_BODY Node random_uniform(Node like, const Shape& shape, const RandomUniformOptions& options) {
  return detail::uniform(like.graph(), like, shape, options);
}

TENTER_BODY Node random_normal(Graph& graph, const Shape& shape, const RandomNormalOptions& options) {
  return detail::normal(graph, {}, shape, options);
}

TENTER_BODY Node random_normal(Node like, const Shape& shape, const RandomNormalOptions& options) {
  return detail::normal(like.graph(), like, shape, options);
}

TENTER_BODY Node random_categorical(Node logits, const RandomCategoricalOptions& options) {
  Graph& graph = logits.graph();
  const NameScope scope = graph.name_scope(options.name);
  const detail::RandomDraw draw(graph);
  const Node counter = draw.counter();
  const Node node = graph.add(detail::Categorical(draw), {counter, logits});
  detail::data(node).is_random = true;
  detail::data(node).followers.push_back(&detail::data(graph.add(detail::AdvanceUnlessEvaluating(), {counter})));
  detail::data(node).is_always_followed = true;
  return detail::as_written(node, "random_categorical", {logits});
}

TENTER_BODY Node dropout(Node x, double rate, std::string_view name) {
  if (detail::is_nan(rate) || rate < 0 || rate >= 1)
    throw ValueError("dropout: the rate must lie in [0, 1), not {}", rate);
  const auto fill = [rate]<class T>(detail::RandomStream stream, T* mask, std::int64_t begin, std::int64_t end) {
    const auto threshold = static_cast<std::uint64_t>(rate * 0x1p64);
    const auto scale = static_cast<T>(1 / (1 - rate));
    for (auto i = begin; i < end; ++i) mask[i] = scale * static_cast<T>(stream.bits(i) >= threshold);
  };
  Graph& graph = x.graph();
  const NameScope scope = graph.name_scope(name);
  return detail::as_written(
      x * detail::add_random(graph, "dropout_mask", x.dtype(), x.shape(), x, graph.training(), fill), "dropout", {x},
      rate);
}

}  // namespace tenter

#endif
