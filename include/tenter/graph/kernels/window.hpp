// The geometry of a window that slides over NHWC images, for convolution and pooling.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/ops/padding.hpp"

namespace tenter::detail {

/// Height, then width.
using Pair = std::array<std::int64_t, 2>;

/// One axis of the image. Until a run, the sizes of the image and of a filter may be -1.
struct Slide {
  Slide(std::int64_t in, std::int64_t window, std::int64_t stride, Padding padding)
      : in(in), window(window), stride(stride) {
    require(window != 0 && stride >= 1, "the window and the strides must be 1 or more");
    if (in < 0 || window < 0) return;
    require(in >= (padding == Padding::same ? 1 : window), "the window must fit into the image");
    out = (padding == Padding::same ? in - 1 : in - window) / stride + 1;
    padded = std::max(in, (out - 1) * stride + window);
    before = (padded - in) / 2;
  }

  /// The cells of the image under the window of result `i`.
  std::int64_t begin(std::int64_t i) const { return std::max<std::int64_t>(i * stride - before, 0); }
  std::int64_t end(std::int64_t i) const { return std::min(i * stride - before + window, in); }

  /// Whether each cell is under the window exactly once.
  bool partitions() const { return window == stride && out * stride >= in; }

  std::int64_t in;
  std::int64_t window;
  std::int64_t stride;
  std::int64_t out = -1;
  std::int64_t padded = -1;
  std::int64_t before = 0;
};

/// The cells under one place of a window: the offset of the first in its image, and how many there are.
struct Cells {
  std::int64_t first;
  std::int64_t height;
  std::int64_t width;
};

struct Window {
  Window(const Shape& images, Pair size, Pair strides, Padding padding)
      : batch(checked(images)[0]),
        rows(images[1], size[0], strides[0], padding),
        columns(images[2], size[1], strides[1], padding),
        channels(images[3]) {}

  Shape result(std::int64_t depth) const { return {batch, rows.out, columns.out, depth}; }
  /// The elements of one image, and the places of the window in it.
  std::int64_t image_size() const { return rows.in * columns.in * channels; }
  std::int64_t places() const { return rows.out * columns.out; }

  TENTER_ALWAYS_INLINE Cells cells(std::int64_t row, std::int64_t column) const {
    return {(rows.begin(row) * columns.in + columns.begin(column)) * channels, rows.end(row) - rows.begin(row),
            columns.end(column) - columns.begin(column)};
  }

  static const Shape& checked(const Shape& images) {
    require(images.rank() == 4, "the images must be [batch, height, width, channels]");
    return images;
  }

  std::int64_t batch;
  Slide rows;
  Slide columns;
  std::int64_t channels;
};

}  // namespace tenter::detail
