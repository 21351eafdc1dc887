// Enlarges NHWC images by whole factors.
#pragma once

#include <array>
#include <cstdint>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"

namespace tenter {

struct UpsampleOptions {
  /// Height, then width.
  std::array<std::int64_t, 2> factors{2, 2};
  /// Blends the four nearest cells, as PyTorch does with `align_corners=False`. Otherwise each cell is repeated.
  bool bilinear = false;
};

/// `images` is [batch, height, width, channels], of floats.
Node upsample(Node images, const UpsampleOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>

#include "tenter/graph/kernels/window.hpp"
#include "tenter/graph/ops/detail/scatter.hpp"

namespace tenter {
namespace detail {

class Upsample final : public Picker {
 public:
  explicit Upsample(const UpsampleOptions& options) : Picker("upsample"), options_(options) {}

  DType dtype(std::span<const DType> in) const override { return same_floating_dtype(in); }

  Shape shape(std::span<const Shape> in) const override {
    Shape result = Window::checked(in[0]);
    for (std::size_t axis = 1; axis <= 2; ++axis) {
      const std::int64_t factor = options_.factors[axis - 1];
      require(factor >= 1 && factor <= 65536, "the factors must be 1 to 65536");
      result[axis] = Shape{result[axis], factor}.count();
    }
    return result;
  }

  void compute(const Inputs& in, Tensor& out) const override {
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      std::fill_n(out.mutable_values<T>().data(), out.size(), T{});
      add_shares(in, in[0].values<T>().data(), out.mutable_values<T>().data(), Direction::enlarge);
    });
  }

  void put_back(const Inputs& in, const Tensor& picked, Tensor& whole) const override {
    dispatch_floating(whole.dtype(), [&]<class T>(T) {
      add_shares(in, picked.values<T>().data(), whole.mutable_values<T>().data(), Direction::shrink);
    });
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    const auto [down, across] = options_.factors;
    const OnnxValue scales =
        onnx.constant(Tensor::of<float>({4}, {1, 1, static_cast<float>(down), static_cast<float>(across)}));
    return onnx_channels_last(onnx, onnx.add("Resize", {onnx_channels_first(onnx, in[0]), OnnxValue(), scales},
                                             {{"mode", options_.bilinear ? "linear" : "nearest"}}));
  }

 private:
  enum class Direction { enlarge, shrink };

  /// A row or column of the small image, and its share in one of the large image.
  struct Source {
    std::int64_t index;
    double share;
  };

  std::array<Source, 2> sources(std::int64_t place, std::int64_t factor, std::int64_t size) const {
    if (!options_.bilinear) return {{{place / factor, 1}, {0, 0}}};
    const double centre = std::max(0.0, (static_cast<double>(place) + 0.5) / static_cast<double>(factor) - 0.5);
    const auto first = static_cast<std::int64_t>(centre);
    const double beyond = centre - static_cast<double>(first);
    return {{{first, 1 - beyond}, {std::min(first + 1, size - 1), beyond}}};
  }

  /// Adds to each cell of `to` its shares of the cells of `from`.
  template <class T>
  void add_shares(const Inputs& in, const T* from, T* to, Direction direction) const {
    const Shape& coarse = in[0].shape();
    const std::int64_t height = coarse[1] * options_.factors[0];
    const std::int64_t width = coarse[2] * options_.factors[1];
    const std::int64_t channels = coarse[3];
    parallel_rows(runtime(in), coarse[0], height * width * channels, [&](std::int64_t image) {
      for (std::int64_t cell = 0; cell < height * width; ++cell) {
        const std::int64_t in_large = (image * height * width + cell) * channels;
        for (const Source& row : sources(cell / width, options_.factors[0], coarse[1])) {
          for (const Source& column : sources(cell % width, options_.factors[1], coarse[2])) {
            const auto share = static_cast<T>(row.share * column.share);
            const std::int64_t in_small = ((image * coarse[1] + row.index) * coarse[2] + column.index) * channels;
            const T* source = from + (direction == Direction::enlarge ? in_small : in_large);
            T* target = to + (direction == Direction::enlarge ? in_large : in_small);
            for (std::int64_t i = 0; share != 0 && i < channels; ++i) target[i] += share * source[i];
          }
        }
      }
    });
  }

  UpsampleOptions options_;
};

}  // namespace detail

TENTER_BODY Node upsample(Node images, const UpsampleOptions& options) {
  return detail::as_written(images.graph().add(detail::Upsample(options), {images}), "upsample", {images},
                            options.factors, options.bilinear);
}

}  // namespace tenter

#endif
