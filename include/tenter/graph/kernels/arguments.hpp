// What the kernels take: plain pointers and sizes, the same for every instruction set.
#pragma once

#include <cstdint>
#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

/// The operands of `size` element-wise results. A step is 1, or 0 to repeat the first element. Unary ops ignore `b`.
struct Row {
  const void* a;
  std::int64_t a_step;
  const void* b;
  std::int64_t b_step;
  void* out;
  std::int64_t size;
  /// A user's function object.
  const void* closure = nullptr;
};

using RowFunction = void (*)(const Row&);

/// The element-wise functions that have vector kernels. A gradient takes the upstream value first.
enum class Formula {
  add,
  subtract,
  multiply,
  multiply_unless_zero,
  divide,
  maximum,
  relu,
  relu_gradient,
  sigmoid,
  tanh,
  exp,
  log,
  sqrt,
  abs,
  softplus,
  gelu,
  gelu_gradient,
  tanh_gelu,
  tanh_gelu_gradient,
  sigmoid_cross_entropy,
  huber,
};

/// The approximate gelu is `x * sigmoid(gelu_linear * x + gelu_cubic * x^3)`.
inline constexpr double gelu_linear = 1.5957691216057308;  // 2 sqrt(2 / pi)
inline constexpr double gelu_cubic = gelu_linear * 0.044715;
inline constexpr double normal_density_at_zero = gelu_linear / 4;

/// What happens to a product's sums, in this order.
template <class T>
struct Finish {
  /// One for each column.
  const T* bias = nullptr;
  bool relu = false;
  /// A relu's result, laid out like the product: the sums are its gradient, and vanish where it is not positive.
  const T* mask = nullptr;

  /// For the part that starts `offset` elements into the result, at `column`.
  Finish at(std::int64_t offset, std::int64_t column) const {
    return {bias ? bias + column : nullptr, relu, mask ? mask + offset : nullptr};
  }
  bool is_empty() const { return !bias && !relu && !mask; }
};

/// c[m, n] = a[m, k] b[k, n]. Each sum runs over k in order, so its bits do not depend on how the work is cut.
template <class T>
struct Product {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  /// a(i, p) is `a[a_rows[i] + a_columns[p]]`: a matrix, its transpose, or the patches of an image.
  const T* a = nullptr;
  const std::int64_t* a_rows = nullptr;
  const std::int64_t* a_columns = nullptr;
  /// b(p, j) is `b[p * b_stride + j]`, or `b[j * b_stride + p]` if transposed.
  const T* b = nullptr;
  std::int64_t b_stride = 0;
  bool b_transposed = false;
  T* c = nullptr;
  std::int64_t c_stride = 0;
  /// Adds to what c holds.
  bool accumulate = false;
  Finish<T> finish{};
  /// A promise that the rows of a follow each other: `a_rows[i + 1]` is `a_rows[i] + 1`.
  bool a_transposed = false;

  /// The part that gives rows, or columns, [begin, end) of the result.
  Product rows(std::int64_t begin, std::int64_t end) const {
    Product part = *this;
    part.m = end - begin;
    part.a_rows += begin;
    part.c += begin * c_stride;
    part.finish = finish.at(begin * c_stride, 0);
    return part;
  }
  Product columns(std::int64_t begin, std::int64_t end) const {
    Product part = *this;
    part.n = end - begin;
    part.b += b_transposed ? begin * b_stride : begin;
    part.c += begin;
    part.finish = finish.at(begin, begin);
    return part;
  }
};

/// Rounds up, so that rows or threads' shares of working memory lie in cache lines of their own.
constexpr std::int64_t whole_lines(std::int64_t elements) { return (elements + 15) / 16 * 16; }

/// A product works on one panel of b at a time. No set's panels are larger.
inline constexpr std::int64_t widest_panel = 64;
inline constexpr std::int64_t panel_depth = 256;
/// The rows of a that meet a panel together: a multiple of the rows of every tile.
inline constexpr std::int64_t band_height = 24;
/// Where a product finds b: element (p, j) of panel i is `start[i * step + p * stride + j]`.
template <class T>
struct Panels {
  const T* start;
  std::int64_t stride;
  std::int64_t step;
};

/// What one instruction set brings to a product.
template <class T>
struct ProductKernels {
  /// In elements, and powers of two: a register, the narrowest tile and the widest.
  std::int64_t lanes;
  std::int64_t least_width;
  std::int64_t panel_width;
  /// Whether a b that is narrower than a register can be read in place.
  bool reads_part_of_a_pack;
  /// Takes b from `panels`.
  void (*multiply)(const Product<T>& p, const Panels<T>& panels);
  void (*pack)(const Product<T>& p, T* to, std::int64_t stride, std::int64_t step);

  /// Whether tiles can read a b of `n` columns without passing the end of its rows.
  bool reads_in_place(std::int64_t n) const {
    return (n & (least_width - 1)) == 0 || (reads_part_of_a_pack && (n & (panel_width - 1)) < lanes);
  }

  /// The layout of the copy of a b of [k, n]. The spare line keeps its panels from falling into the same sets of the
  /// cache.
  Panels<T> layout(const T* start, std::int64_t k, std::int64_t n) const {
    const std::int64_t stride = n < panel_width ? (n + least_width - 1) & -least_width : panel_width;
    return {start, stride, whole_lines(k) * stride + 16};
  }
  std::int64_t size_of_copy(std::int64_t k, std::int64_t n) const {
    return (n + panel_width - 1) / panel_width * layout(nullptr, k, n).step;
  }
  Panels<T> copy(const Product<T>& p, T* to) const {
    const Panels<T> panels = layout(to, p.k, p.n);
    pack(p, to, panels.stride, panels.step);
    return panels;
  }
};

/// The size of the fewest equal pieces of at most `limit` that cover `total`.
inline std::int64_t even_share(std::int64_t total, std::int64_t limit) {
  if (total <= limit) return total;
  const std::int64_t pieces = (total + limit - 1) / limit;
  return (total + pieces - 1) / pieces;
}

/// About how long a product takes, for `parts_for`.
inline std::int64_t product_cycles(std::int64_t m, std::int64_t n, std::int64_t k) { return m * k * (n / 16 + 1); }

/// A walk over squares of cells that start at every second row and column of NHWC images.
struct Squares {
  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;
  /// How far the first square starts above and to the left of its image.
  std::int64_t margin;
  /// The squares of one image.
  std::int64_t down = 1;
  std::int64_t across = 1;
  /// Where the walk stands.
  std::int64_t image = 0;
  std::int64_t row = 0;
  std::int64_t column = 0;

  Squares from_square(std::int64_t number) const {
    return {height,         width, channels, margin, down, across, number / across / down, number / across % down,
            number % across};
  }
  TENTER_ALWAYS_INLINE void advance() {
    if (++column == across) column = 0, ++row;
    if (row == down) row = 0, ++image;
  }
  /// Whether a cell of the current square lies within the image, and where.
  TENTER_ALWAYS_INLINE bool has(std::int64_t i, std::int64_t j) const {
    const auto within = [](std::uint64_t place, std::uint64_t size) { return place < size; };
    return within(2 * row - margin + i, height) && within(2 * column - margin + j, width);
  }
  TENTER_ALWAYS_INLINE std::int64_t offset(std::int64_t i, std::int64_t j) const {
    return ((image * height + 2 * row - margin + i) * width + 2 * column - margin + j) * channels;
  }
};

/// The 16 matrices that Winograd's transforms turn squares into, with one row for each square.
template <class T>
struct Planes {
  /// The spare line keeps the planes from falling into the same sets of the cache.
  Planes(std::int64_t rows, std::int64_t channels)
      : rows(rows), pitch(whole_lines(channels)), size(rows * pitch + 16) {}
  std::int64_t room() const { return 16 * size; }
  T* plane(std::int64_t i) const { return start + i * size; }

  std::int64_t rows;
  std::int64_t pitch;
  std::int64_t size;
  T* start = nullptr;
};

/// Rows of logits, and what to compute from them. A result that is null is not computed.
template <class T>
struct LogitRows {
  std::int64_t count = 0;
  std::int64_t width = 0;
  const T* x = nullptr;
  /// The softmax, with each row times its factor if there are `factors`.
  T* out = nullptr;
  const T* factors = nullptr;
  /// Or the log of each row's sum of exponentials, as `top + rest`. Apart, they lose nothing to a large logit.
  T* tops = nullptr;
  T* rests = nullptr;
};

/// Rows for layer norm and its gradients. A result that is null is not computed.
template <class T>
struct NormRows {
  std::int64_t count = 0;
  std::int64_t width = 0;
  T epsilon = 0;
  const T* x = nullptr;
  const T* gamma = nullptr;
  const T* beta = nullptr;
  const T* upstream = nullptr;
  /// The normalized rows, or the gradient of x.
  T* out = nullptr;
  /// Is added to.
  T* gamma_gradient = nullptr;
};

enum class Descent { sgd, momentum, nesterov, rmsprop, adam };

/// One step of a stock optimizer on `size` weights.
template <class T>
struct DescentStep {
  std::int64_t size = 0;
  T* weights = nullptr;
  const T* gradient = nullptr;
  /// The running means of the gradient (or of the step) and of its square, where the rule has them.
  T* first = nullptr;
  T* second = nullptr;
  double rate = 0;
  double first_decay = 0;
  double second_decay = 0;
  double epsilon = 0;
  /// The share of each weight that is taken off beforehand.
  double shrink = 0;
};

}  // namespace tenter::detail
