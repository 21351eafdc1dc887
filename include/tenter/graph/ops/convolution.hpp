// Two-dimensional convolution, as products that read the patches straight from the padded images. Most 3x3 filters of
// floats take the shorter way of detail/winograd.hpp.
#pragma once

#include <array>
#include <cstdint>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/kernels/multiply.hpp"
#include "tenter/graph/ops/padding.hpp"

namespace tenter {

struct ConvolutionOptions {
  /// Height, then width.
  std::array<std::int64_t, 2> strides{1, 1};
  Padding padding = Padding::same;
};

/// `images` is [batch, height, width, in] and `filter` is [height, width, in, out]; it is not flipped. In float32, a
/// 3x3 filter with strides of 1 and 16 or more channels on both sides takes Winograd's F(2x2, 3x3), unless the images
/// are tiny or few. That can turn an infinity into a NaN.
Node conv2d(Node images, Node filter, const ConvolutionOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <type_traits>
#include <vector>

#include "tenter/graph/kernels/window.hpp"
#include "tenter/graph/ops/detail/finishing.hpp"
#include "tenter/graph/ops/detail/onnx_window.hpp"
#include "tenter/graph/ops/detail/winograd.hpp"

namespace tenter {
namespace detail {

/// A convolution as a matrix with one row for each place of the window and one column for each element under it.
struct Patches : Window {
  Patches(const Shape& images, const Shape& filter, const ConvolutionOptions& options)
      : Window(images, window_of(filter), options.strides, options.padding), filters(filter[3]) {
    require(compatible(channels, filter[2]), "the filter must take as many channels as the images have");
    require(filter[2] != 0 && filters != 0, "the filter cannot be empty");
  }

  static Pair window_of(const Shape& filter) {
    require(filter.rank() == 4, "the filter must be [height, width, in, out]");
    return {filter[0], filter[1]};
  }

  std::int64_t size() const { return rows.window * columns.window * channels; }
  std::int64_t padded_row() const { return columns.padded * channels; }
  std::int64_t padded_size() const { return rows.padded * padded_row(); }
  /// Small images go into a product several at a time.
  std::int64_t group() const { return std::max<std::int64_t>(1, 256 / places()); }
  int parts(const Runtime& runtime) const {
    return parts_for(runtime, batch, product_cycles(batch * places(), filters, size()));
  }

  /// Where a patch's elements lie from its start, followed by where the patches of a group of padded images start.
  const std::int64_t* offsets(Runtime& runtime) const {
    auto* table = scratch<std::int64_t>(runtime, 0, size() + group() * places());
    std::int64_t* next = table;
    for (std::int64_t y = 0; y < rows.window; ++y) {
      for (std::int64_t i = 0; i < columns.window * channels; ++i) *next++ = y * padded_row() + i;
    }
    for (std::int64_t line = 0; line < group() * rows.out; ++line) {
      const std::int64_t start = line / rows.out * padded_size() + line % rows.out * rows.stride * padded_row();
      for (std::int64_t x = 0; x < columns.out; ++x) *next++ = start + x * columns.stride * channels;
    }
    return table;
  }

  /// Calls `visit(offset in the images, offset in the padded images)` for each row of `count` images.
  template <class Visit>
  void for_each_row(std::int64_t count, Visit visit) const {
    for (std::int64_t image = 0; image < count; ++image) {
      for (std::int64_t y = 0; y < rows.in; ++y) {
        visit((image * rows.in + y) * columns.in * channels,
              image * padded_size() + (y + rows.before) * padded_row() + columns.before * channels);
      }
    }
  }

  /// Shares out the batch, and calls `visit(first image, count, padded images, work, part)` for each group.
  template <class T, class Visit>
  void for_each_group(Runtime& runtime, const T* images, Visit visit) const {
    const bool pads = padded_size() != image_size();
    const std::int64_t room = whole_lines(pads ? group() * padded_size() : 0) + kernels::product_memory;
    T* memory = scratch<T>(runtime, 1, parts(runtime) * room);
    parallel_for(runtime, parts(runtime), batch, [&](std::int64_t begin, std::int64_t end, int part) {
      T* work = memory + part * room;
      T* padded = work + kernels::product_memory;
      std::fill(padded, work + room, T{});
      for (std::int64_t first = begin; first < end; first += group()) {
        const std::int64_t count = std::min(group(), end - first);
        const T* source = images + first * image_size();
        for_each_row(pads ? count : 0, [&](std::int64_t from, std::int64_t to) {
          std::copy_n(source + from, columns.in * channels, padded + to);
        });
        visit(first, count, pads ? padded : source, work, part);
      }
    });
  }

  std::int64_t filters;
};

/// The gradients' inputs are the images, the filter and the gradient of the result.
inline Patches gradient_patches(std::span<const Shape> in, const ConvolutionOptions& options) {
  const Patches patches(in[0], in[1], options);
  require(compatible(in[2], patches.result(patches.filters)), "the gradient must have the convolution's shape");
  return patches;
}

inline Node image_gradient(Node images, Node filter, Node upstream, const ConvolutionOptions& options);

class FilterGradient final : public Kernel {
 public:
  explicit FilterGradient(const ConvolutionOptions& options) : Kernel("conv2d_filter_gradient"), options_(options) {}

  Shape shape(std::span<const Shape> in) const override {
    gradient_patches(in, options_);
    return in[1];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    dispatch_floating(out.dtype(), [&]<class T>(T) { run<T>(in, out); });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node, Node g) const override {
    return {image_gradient(in[0], g, in[2], options_), Node(), conv2d(in[0], g, options_)};
  }

 private:
  /// Each thread sums over its own images; the sums are then added in a fixed order.
  template <class T>
  void run(const Inputs& in, Tensor& out) const {
    const Patches p(in[0].shape(), in[1].shape(), options_);
    if constexpr (std::is_same_v<T, float>) {
      if (Winograd<T>::pays(p, p.filters)) {
        return Winograd<T>(runtime(in), p, p.filters)
            .differentiate_filter(in[0].values<T>().data(), in[2].values<T>().data(), out.mutable_values<T>().data());
      }
    }
    const std::int64_t* offsets = p.offsets(runtime(in));
    const int parts = p.parts(runtime(in));
    const std::int64_t room = whole_lines(out.size());
    T* sums = scratch<T>(runtime(in), 2, parts * room);
    std::fill_n(sums, parts * room, T{});
    const T* upstream = in[2].values<T>().data();
    p.for_each_group(runtime(in), in[0].values<T>().data(),
                     [&](auto first, auto count, auto* padded, T* work, int part) {
                       kernels::multiply<T>(runtime(in).kernels,
                                            {.m = p.size(),
                                             .n = p.filters,
                                             .k = count * p.places(),
                                             .a = padded,
                                             .a_rows = offsets,
                                             .a_columns = offsets + p.size(),
                                             .b = upstream + first * p.places() * p.filters,
                                             .b_stride = p.filters,
                                             .c = sums + part * room,
                                             .c_stride = p.filters,
                                             .accumulate = true},
                                            work);
                     });
    for (int part = 1; part < parts; ++part)
      kernels::add_row(runtime(in).kernels, sums, sums + part * room, out.size());
    std::copy_n(sums, out.size(), out.mutable_values<T>().data());
  }

  ConvolutionOptions options_;
};

class ImageGradient final : public Finishing<ImageGradient, 3> {
 public:
  explicit ImageGradient(const ConvolutionOptions& options)
      : Finishing("conv2d_image_gradient", 4), options_(options) {}

  Shape own_shape(std::span<const Shape> in) const {
    gradient_patches(in, options_);
    return in[0];
  }

  /// Computes the gradient of each patch, and adds those up where they lie in the padded image.
  template <class T>
  void run(const Inputs& in, Tensor& out, const Finish<T>& finish) const {
    Runtime& context = runtime(in);
    const Patches p(in[0].shape(), in[1].shape(), options_);
    if constexpr (std::is_same_v<T, float>) {
      if (Winograd<T>::pays(p, p.filters)) {
        return Winograd<T>(context, p, p.filters, true)
            .convolve(in[2].values<T>().data(), in[1].values<T>().data(), out.mutable_values<T>().data(), finish);
      }
    }
    const std::int64_t* starts = p.offsets(context) + p.size();
    const std::int64_t height = p.group() * p.places();
    auto* dense = scratch<std::int64_t>(context, 2, height + p.filters);
    for (std::int64_t i = 0; i < height + p.filters; ++i) dense[i] = i < height ? i * p.filters : i - height;
    const std::int64_t patches_size = whole_lines(height * p.size());
    const std::int64_t room = kernels::product_memory + patches_size + whole_lines(p.group() * p.padded_size());
    T* memory = scratch<T>(context, 1, p.parts(context) * room);
    T* result = out.mutable_values<T>().data();
    parallel_for(context, p.parts(context), p.batch, [&](std::int64_t begin, std::int64_t end, int part) {
      T* work = memory + part * room;
      T* patches = work + kernels::product_memory;
      T* padded = patches + patches_size;
      for (std::int64_t first = begin; first < end; first += p.group()) {
        const std::int64_t count = std::min(p.group(), end - first);
        kernels::multiply<T>(runtime(in).kernels,
                             {.m = count * p.places(),
                              .n = p.size(),
                              .k = p.filters,
                              .a = in[2].values<T>().data() + first * p.places() * p.filters,
                              .a_rows = dense,
                              .a_columns = dense + height,
                              .b = in[1].values<T>().data(),
                              .b_stride = p.filters,
                              .b_transposed = true,
                              .c = patches,
                              .c_stride = p.size()},
                             work);
        std::fill_n(padded, count * p.padded_size(), T{});
        const std::int64_t run = p.columns.window * p.channels;
        for (std::int64_t i = 0; i < count * p.places(); ++i) {
          for (std::int64_t y = 0; y < p.rows.window; ++y) {
            kernels::add_row(runtime(in).kernels, padded + starts[i] + y * p.padded_row(),
                             patches + i * p.size() + y * run, run);
          }
        }
        p.for_each_row(count, [&](std::int64_t to, std::int64_t from) {
          const std::int64_t at = first * p.image_size() + to;
          kernels::finish_rows<T>[context.kernels](finish.at(at, 0), padded + from, p.channels, result + at, p.channels,
                                                   p.columns.in, p.channels);
        });
      }
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node, Node g) const override {
    return {Node(), g.graph().add(FilterGradient(options_), {g, in[1], in[2]}), conv2d(g, in[1], options_)};
  }

 private:
  ConvolutionOptions options_;
};

inline Node image_gradient(Node images, Node filter, Node upstream, const ConvolutionOptions& options) {
  return images.graph().add(ImageGradient(options), {images, filter, upstream});
}

class Convolution final : public Finishing<Convolution, 2> {
 public:
  explicit Convolution(const ConvolutionOptions& options) : Finishing("conv2d", 4), options_(options) {}

  Shape own_shape(std::span<const Shape> in) const {
    const Patches patches(in[0], in[1], options_);
    return patches.result(patches.filters);
  }

  template <class T>
  void run(const Inputs& in, Tensor& out, const Finish<T>& finish) const {
    const Patches p(in[0].shape(), in[1].shape(), options_);
    if constexpr (std::is_same_v<T, float>) {
      if (Winograd<T>::pays(p, p.filters)) {
        return Winograd<T>(runtime(in), p, p.filters)
            .convolve(in[0].values<T>().data(), in[1].values<T>().data(), out.mutable_values<T>().data(), finish);
      }
    }
    const std::int64_t* offsets = p.offsets(runtime(in));
    T* result = out.mutable_values<T>().data();
    p.for_each_group(runtime(in), in[0].values<T>().data(), [&](auto first, auto count, auto* padded, T* work, int) {
      const std::int64_t at = first * p.places() * p.filters;
      kernels::multiply<T>(runtime(in).kernels,
                           {.m = count * p.places(),
                            .n = p.filters,
                            .k = p.size(),
                            .a = padded,
                            .a_rows = offsets + p.size(),
                            .a_columns = offsets,
                            .b = in[1].values<T>().data(),
                            .b_stride = p.filters,
                            .c = result + at,
                            .c_stride = p.filters,
                            .finish = finish.at(at, 0)},
                           work);
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    return {image_gradient(in[0], in[1], upstream, options_),
            out.graph().add(FilterGradient(options_), {in[0], in[1], upstream})};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    const OnnxValue filter = onnx.add("Transpose", {in[1]}, {{"perm", {3, 2, 0, 1}}});
    return onnx_window(onnx, "Conv", {onnx_channels_first(onnx, in[0]), filter},
                       Patches(in[0].shape(), in[1].shape(), options_), options_.padding);
  }

 private:
  ConvolutionOptions options_;
};

}  // namespace detail

TENTER_BODY Node conv2d(Node images, Node filter, const ConvolutionOptions& options) {
  return detail::as_written(images.graph().add(detail::Convolution(options), {images, filter}), "conv2d",
                            {images, filter}, options.strides, options.padding);
}

}  // namespace tenter

#endif
