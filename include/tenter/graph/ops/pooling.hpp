// Max and average pooling over NHWC images. Padding never wins a maximum and does not count in an average.
#pragma once

#include <array>
#include <cstdint>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/padding.hpp"

namespace tenter {

struct PoolOptions {
  std::array<std::int64_t, 2> window{2, 2};
  /// Zeros mean the window's size.
  std::array<std::int64_t, 2> strides{};
  Padding padding = Padding::valid;
};

/// `images` is [batch, height, width, channels]. The first maximum in row-major order takes the whole gradient.
Node max_pool(Node images, const PoolOptions& options = {});
/// Padding does not count in an average.
Node avg_pool(Node images, const PoolOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <vector>

#include "tenter/graph/kernels/window.hpp"
#include "tenter/graph/ops/detail/finishing.hpp"
#include "tenter/graph/ops/detail/onnx_window.hpp"

namespace tenter {
namespace detail {

inline Window pool_window(const Shape& images, const PoolOptions& options) {
  require(options.window[0] >= 1 && options.window[1] >= 1, "the window must be 1 or more");
  return {images, options.window, options.strides == Pair{} ? options.window : options.strides, options.padding};
}

inline Shape pooled_shape(const Shape& images, const PoolOptions& options) {
  const Window window = pool_window(images, options);
  return window.result(window.channels);
}

/// The gradient's gradient for max pooling. Inputs: the images, their pooled result, and a value for each of their
/// cells. Gives the values of the cells that won.
class PoolWinners final : public Kernel {
 public:
  explicit PoolWinners(const PoolOptions& options) : Kernel("max_pool_winners"), options_(options) {}

  Shape shape(std::span<const Shape> in) const override {
    require(compatible(in[0], in[2]) && compatible(in[1], pooled_shape(in[0], options_)),
            "the shapes must be those of the pooling");
    return in[1];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const Window w = pool_window(in[0].shape(), options_);
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      const T* x = in[0].values<T>().data();
      const T* pooled = in[1].values<T>().data();
      const T* values = in[2].values<T>().data();
      T* result = out.mutable_values<T>().data();
      for (std::int64_t at = 0; at < out.size(); ++at) {
        const std::int64_t place = at / w.channels;
        const Cells cells = w.cells(place / w.columns.out % w.rows.out, place % w.columns.out);
        const std::int64_t first = place / w.places() * w.image_size() + cells.first + at % w.channels;
        result[at] = 0;
        // Backwards, so that the first maximum is written last.
        for (std::int64_t i = cells.height * cells.width; i-- > 0;) {
          const std::int64_t cell = first + (i / cells.width * w.columns.in + i % cells.width) * w.channels;
          if (x[cell] == pooled[at]) result[at] = values[cell];
        }
      }
    });
  }

  // Declared inline, or every file would emit this class and all that it calls.
  inline std::vector<Node> gradient(std::span<const Node> in, Node, Node upstream) const override;

 private:
  PoolOptions options_;
};

/// Inputs: the images, the pooled result and its gradient.
template <bool IsMax>
class PoolGradient final : public Finishing<PoolGradient<IsMax>, 3> {
 public:
  explicit PoolGradient(const PoolOptions& options)
      : Finishing<PoolGradient, 3>(IsMax ? "max_pool_gradient" : "avg_pool_gradient", 4), options_(options) {}

  Shape own_shape(std::span<const Shape> in) const {
    const Shape pooled = pooled_shape(in[0], options_);
    require(compatible(in[1], pooled) && compatible(in[2], pooled), "the gradient must have the pooled shape");
    return in[0];
  }

  bool works_in_place(const Shape& images) const override {
    return images[1] > 0 && images[2] > 0 && writes_once(pool_window(images, options_));
  }

  template <class T>
  void run(const Inputs& in, Tensor& out, const Finish<T>& finish) const {
    const KernelSet set = runtime(in).kernels;
    const Window w = pool_window(in[0].shape(), options_);
    T* result = out.mutable_values<T>().data();
    const bool once = writes_once(w);
    parallel_rows(runtime(in), w.batch, w.image_size(), [&](std::int64_t image) {
      const std::int64_t at = image * w.image_size();
      const std::int64_t pooled_at = image * w.places() * w.channels;
      if (!once) std::fill_n(result + at, w.image_size(), T{});
      kernels::unpool_image<T, IsMax>[set](w, in[0].values<T>().data() + at, in[1].values<T>().data() + pooled_at,
                                           in[2].values<T>().data() + pooled_at, result + at, once,
                                           finish.at(at, 0).mask);
      if (once || finish.is_empty()) return;
      kernels::finish_rows<T>[set](finish.at(at, 0), result + at, w.channels, result + at, w.channels,
                                   w.rows.in * w.columns.in, w.channels);
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node, Node g) const override {
    if constexpr (IsMax)
      return {Node(), Node(), g.graph().add(PoolWinners(options_), {in[0], in[1], g})};
    else
      return {Node(), Node(), avg_pool(g, options_)};
  }

 private:
  /// Where each cell is under the window exactly once, its gradient is complete when it is first written.
  bool writes_once(const Window& w) const {
    return w.rows.partitions() && w.columns.partitions() && !this->adds_bias_or_relu();
  }

  PoolOptions options_;
};

inline std::vector<Node> PoolWinners::gradient(std::span<const Node> in, Node, Node upstream) const {
  return {Node(), Node(), upstream.graph().add(PoolGradient<true>(options_), {in[0], in[1], upstream})};
}

template <bool IsMax>
class Pool final : public Kernel {
 public:
  explicit Pool(const PoolOptions& options) : Kernel(IsMax ? "max_pool" : "avg_pool"), options_(options) {}

  DType dtype(std::span<const DType> in) const override { return same_floating_dtype(in); }
  Shape shape(std::span<const Shape> in) const override { return pooled_shape(in[0], options_); }

  void compute(const Inputs& in, Tensor& out) const override {
    const Window w = pool_window(in[0].shape(), options_);
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      const T* x = in[0].values<T>().data();
      T* result = out.mutable_values<T>().data();
      parallel_rows(runtime(in), w.batch, w.image_size(), [&](std::int64_t image) {
        kernels::pool_image<T, IsMax>[runtime(in).kernels](w, x + image * w.image_size(),
                                                           result + image * w.places() * w.channels);
      });
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    return {out.graph().add(PoolGradient<IsMax>(options_), {in[0], out, upstream})};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx_window(onnx, IsMax ? "MaxPool" : "AveragePool", {onnx_channels_first(onnx, in[0])},
                       pool_window(in[0].shape(), options_), options_.padding);
  }

 private:
  PoolOptions options_;
};

}  // namespace detail

TENTER_BODY Node max_pool(Node images, const PoolOptions& options) {
  return detail::as_written(images.graph().add(detail::Pool<true>(options), {images}), "max_pool", {images},
                            options.window, options.strides, options.padding);
}

TENTER_BODY Node avg_pool(Node images, const PoolOptions& options) {
  return detail::as_written(images.graph().add(detail::Pool<false>(options), {images}), "avg_pool", {images},
                            options.window, options.strides, options.padding);
}

}  // namespace tenter

#endif
