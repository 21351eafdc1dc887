// A row-major array in host memory: what hooks read, files store and the graph computes on.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "tenter/core/detail/buffer.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/dtype.hpp"
#include "tenter/core/errors.hpp"
#include "tenter/core/shape.hpp"
#include "tenter/os/process.hpp"

namespace tenter {
namespace detail {

/// An Eigen matrix, array or expression, recognised without including Eigen.
template <class M>
concept EigenDense = requires(const M& m) {
  typename M::Scalar;
  M::ColsAtCompileTime;
  m.eval()(m.rows(), m.cols());
};

/// Null for an ordinary tensor.
inline const LazyElements* lazy_elements(const Tensor& tensor);

}  // namespace detail

/// A value type. Copies are cheap: they share memory until one of them is written to. Scalars never allocate.
///
/// It has up to six axes, and elements of one `DType`.
class Tensor {
 public:
  /// No value, which is what fetching an update gives.
  Tensor() = default;

  /// Zeros.
  Tensor(DType dtype, const Shape& shape) {
    reset(dtype, shape);
    std::memset(address(), 0, byte_count());
  }

  /// A scalar. Integers other than uint8 become int64.
  template <class T>
  requires std::is_arithmetic_v<T> Tensor(T value) : size_(1), dtype_(dtype_of<detail::ElementFor<T>>) {
    const auto element = static_cast<detail::ElementFor<T>>(value);  // NOLINT(bugprone-signed-char-misuse)
    std::memcpy(inline_.bytes, &element, sizeof(element));
  }

  /// A copy of an Eigen matrix of either storage order: [rows, cols], or [rows] for a column vector type.
  template <detail::EigenDense M>
  Tensor(const M& matrix) {
    using T = detail::ElementFor<typename M::Scalar>;
    const auto& source = matrix.eval();
    reset(dtype_of<T>, M::ColsAtCompileTime == 1 ? Shape{source.rows()} : Shape{source.rows(), source.cols()});
    T* next = mutable_values<T>().data();
    for (std::int64_t row = 0; row < source.rows(); ++row) {
      for (std::int64_t col = 0; col < source.cols(); ++col) *next++ = static_cast<T>(source(row, col));
    }
  }

  /// A copy of `values`, in row-major order.
  template <Element T>
  static Tensor of(const Shape& shape, std::initializer_list<T> values) {
    return copy_of<T>(shape, values);
  }
  template <class Range>
  static Tensor of(const Shape& shape, const Range& values) {
    return copy_of<detail::ElementFor<std::iter_value_t<decltype(std::begin(values))>>>(shape, values);
  }

  /// A view of the caller's memory, which must outlive it and its copies. Writing to the view copies it first.
  template <Element T>
  static Tensor borrow(const Shape& shape, const T* data) {
    Tensor view;
    view.describe(dtype_of<T>, shape);
    view.borrowed_ = reinterpret_cast<const std::byte*>(data);
    return view;
  }

  /// Takes over `elements`.
  Tensor(DType dtype, const Shape& shape, const detail::LazyElements* elements)
      : buffer_(elements), borrowed_(buffer_.data()) {
    describe(dtype, shape);
  }

  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;
  Tensor(Tensor&& other) noexcept { *this = std::move(other); }
  Tensor& operator=(Tensor&& other) noexcept {
    buffer_ = std::move(other.buffer_);
    borrowed_ = other.borrowed_;
    shape_ = other.shape_;
    size_ = std::exchange(other.size_, -1);
    dtype_ = other.dtype_;
    inline_ = other.inline_;
    return *this;
  }
  ~Tensor() = default;

  bool has_value() const { return size_ >= 0; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// The number of elements.
  std::int64_t size() const { return has_value() ? size_ : 0; }

  /// The elements; `T` must be the dtype. Moving the tensor invalidates the span.
  template <Element T>
  std::span<const T> values() const {
    if (dtype_ != dtype_of<T> || !has_value()) refuse(to_string(dtype_of<T>));
    return {reinterpret_cast<const T*>(first_byte()), static_cast<std::size_t>(size_)};
  }
  /// Memory that a copy shares, or that is borrowed, is first copied. A copy made later shares the memory again, and so
  /// sees what is written through this span: ask for the span anew after copying, or make the copy with `clone()`.
  template <Element T>
  std::span<T> mutable_values() {
    if (dtype_ != dtype_of<T> || !has_value()) refuse(to_string(dtype_of<T>));
    return {reinterpret_cast<T*>(mutable_bytes().data()), static_cast<std::size_t>(size_)};
  }

  std::span<const std::byte> bytes() const { return {first_byte(), byte_count()}; }
  std::span<std::byte> mutable_bytes() {
    if (borrowed_ || (buffer_ && !buffer_.writable(0))) unshare();
    return {address(), byte_count()};
  }

  /// The element at a row-major position, whatever the dtype.
  double at(std::int64_t index) const {
    if (index < 0 || index >= size()) refuse_element(index);
    return dispatch(dtype_, [data = bytes().data(), index](auto zero) {
      return static_cast<double>(reinterpret_cast<const decltype(zero)*>(data)[index]);
    });
  }

  /// The only element, whatever the dtype.
  double scalar() const {
    if (size_ == 1 && dtype_ == DType::float32) return *reinterpret_cast<const float*>(first_byte());
    if (size_ != 1) refuse("a single number");
    return at(0);
  }

  /// Gives this tensor a dtype and shape, with unspecified contents. Memory is reused unless a copy shares it.
  void reset(DType dtype, const Shape& shape) {
    describe(dtype, shape);
    borrowed_ = nullptr;
    if (buffer_.writable(byte_count())) return;
    buffer_ = byte_count() > sizeof(inline_) ? allocate() : detail::Buffer();
  }

  /// The same elements under another shape.
  Tensor reshaped(const Shape& shape) const {
    if (!has_value() || shape.count() != size_) refuse(to_string(shape));
    Tensor result = lazy() ? plain_copy() : *this;
    result.shape_ = shape;
    return result;
  }

  /// A copy that shares no memory.
  Tensor clone() const { return lazy() ? lazy()->owned() : plain_copy(); }

  /// True for a view that `borrow` made, until it is written to.
  bool borrows() const { return borrowed_ != nullptr && has_value() && (!buffer_ || buffer_.lazy()->borrows()); }

  /// This tensor if it owns its memory, and a copy if it borrows it: safe to keep.
  Tensor owned() const { return borrowed_ ? clone() : *this; }

  /// Equal in dtype, shape and every bit, so NaN equals itself.
  friend bool operator==(const Tensor& a, const Tensor& b) {
    if (!a.has_value() || !b.has_value()) return a.has_value() == b.has_value();
    if (a.dtype_ != b.dtype_ || a.shape_ != b.shape_) return false;
    if (a.lazy() || b.lazy()) return a.lazy() ? a.has_lazy_bytes_of(b.widened()) : b.has_lazy_bytes_of(a);
    return std::memcmp(a.bytes().data(), b.bytes().data(), a.byte_count()) == 0;
  }

 private:
  friend const detail::LazyElements* detail::lazy_elements(const Tensor& tensor);
  const detail::LazyElements* lazy() const { return borrowed_ && buffer_ ? buffer_.lazy() : nullptr; }
  /// Unlike `bytes`, it leaves no wide copy of lazy elements behind.
  Tensor widened() const { return lazy() ? lazy()->widened() : *this; }

  bool has_lazy_bytes_of(const Tensor& plain) const {
    const std::byte* next = plain.bytes().data();
    bool is_same = true;
    lazy()->read_widened([&](std::span<const std::byte> piece) {
      is_same = is_same && std::memcmp(piece.data(), next, piece.size()) == 0;
      next += piece.size();
    });
    return is_same;
  }

  Tensor plain_copy() const {
    Tensor result;
    if (!has_value()) return result;
    if (lazy()) return lazy()->widened().owned();
    result.reset(dtype_, shape_);
    std::memcpy(result.address(), bytes().data(), byte_count());
    return result;
  }

  template <class T, class Range>
  static Tensor copy_of(const Shape& shape, const Range& values) {
    if (std::ssize(values) != shape.count()) {
      throw ValueError("{} values do not fill the shape {}", std::size(values), to_string(shape));
    }
    Tensor result;
    result.reset(dtype_of<T>, shape);
    std::transform(std::begin(values), std::end(values), result.mutable_values<T>().begin(),
                   [](auto value) { return static_cast<T>(value); });
    return result;
  }

  void describe(DType dtype, const Shape& shape) {
    const std::int64_t size = shape.count();
    if (size < 0 || size > INT64_MAX / 16) refuse_shape(shape);
    shape_ = shape;
    size_ = size;
    dtype_ = dtype;
  }

  TENTER_NOINLINE detail::Buffer allocate() {
    const std::size_t bytes = byte_count();
    try {
      // The system may grant more than it has, and kill the process once that is used.
      if (bytes < (std::size_t{1} << 24U) || bytes <= detail::memory_size()) return detail::Buffer(bytes);
    } catch (const std::bad_alloc&) {
    }
    size_ = -1;
    throw ValueError("there is not enough memory for a tensor of {} {}, which takes {} bytes", to_string(dtype_),
                     to_string(shape_), bytes);
  }

  TENTER_NOINLINE void unshare() { *this = plain_copy(); }

  // Apart, so that the checks that call them stay small enough to inline.
  [[noreturn]] void refuse_element(std::int64_t index) const { refuse("element " + std::to_string(index)); }
  [[noreturn]] static void refuse_shape(const Shape& shape) {
    throw ValueError("a tensor cannot have the shape {}", to_string(shape));
  }
  [[noreturn]] void refuse(std::string_view wanted) const {
    if (!has_value()) throw ValueError("asked for {}, but the tensor has no value (an update gives none)", wanted);
    throw ValueError("asked for {}, but the tensor is {} {}", wanted, to_string(dtype_), to_string(shape_));
  }

  std::size_t byte_count() const { return static_cast<std::size_t>(size()) * detail::element_size(dtype_); }
  const std::byte* first_byte() const { return borrowed_ ? foreign_bytes() : buffer_ ? buffer_.data() : inline_.bytes; }
  /// Apart, so that `first_byte` stays small enough to inline.
  TENTER_NOINLINE const std::byte* foreign_bytes() const { return buffer_ ? buffer_.lazy()->data() : borrowed_; }
  std::byte* address() { return buffer_ ? buffer_.data() : inline_.bytes; }

  detail::Buffer buffer_;
  /// With a buffer too, it only marks that the elements are lazy.
  const std::byte* borrowed_ = nullptr;
  /// In a struct, or GCC assigns it byte by byte.
  struct {
    alignas(8) std::byte bytes[8];
  } inline_{};
  std::int64_t size_ = -1;
  Shape shape_;
  DType dtype_ = DType::float32;
};

namespace detail {

inline const LazyElements* lazy_elements(const Tensor& tensor) { return tensor.lazy(); }

/// Hands `take` the elements in order, as spans. Unlike `values`, it never holds all of a lazy tensor's at once.
template <Element T, class Take>
void for_each_run(const Tensor& tensor, Take take) {
  const LazyElements* lazy = lazy_elements(tensor);
  if (!lazy || tensor.dtype() != dtype_of<T>) return take(tensor.values<T>());
  lazy->read_widened([&take](std::span<const std::byte> piece) {
    take(std::span(reinterpret_cast<const T*>(piece.data()), piece.size() / sizeof(T)));
  });
}

/// Throws what `values<T>` would, and reads nothing.
template <Element T>
void require_dtype(const Tensor& tensor) {
  if (tensor.dtype() != dtype_of<T> || !tensor.has_value()) static_cast<void>(tensor.values<T>());
}

/// Whether floating-point numbers are all finite, by the bits of their exponent: that vectorizes, and survives
/// -ffast-math.
template <class Bits>
bool has_no_exponent_of_ones(std::span<const std::byte> bytes, Bits exponent) {
  Bits carries = 0;
  const auto look = [&](std::size_t at) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + at, sizeof(bits));
    carries |= (bits & exponent) + (exponent & -exponent);  // reaches the sign only from an exponent of all ones
  };
  // Four places at once keep the memory busy, and runs of a fixed length vectorize at -O2 too.
  const std::size_t quarter = bytes.size() / 1024 * 256;
  for (std::size_t run = 0; run < quarter; run += 256) {
    for (std::size_t i = 0; i < 256; i += sizeof(Bits)) {
      look(run + i), look(run + i + quarter), look(run + i + 2 * quarter), look(run + i + 3 * quarter);
    }
  }
  for (std::size_t i = 4 * quarter; i < bytes.size(); i += sizeof(Bits)) look(i);
  return carries >> (8 * sizeof(Bits) - 1) == 0;
}

/// Fills an Eigen matrix from a tensor of rank 2 or less, resizing it where its type allows.
template <EigenDense M>
void copy_to_matrix(const Tensor& tensor, M& matrix) {
  const Shape& shape = tensor.shape();
  const std::int64_t rows = shape.rank() > 0 ? shape[0] : 1;
  const std::int64_t cols = shape.rank() > 1 ? shape[1] : 1;
  // Eigen only asserts that a map or a block keeps its size, and that a bounded matrix stays within its bounds.
  constexpr bool resizable = requires { matrix.conservativeResize(rows, cols); };
  const Shape room =
      resizable ? Shape{M::RowsAtCompileTime, M::ColsAtCompileTime} : Shape{matrix.rows(), matrix.cols()};
  const auto fits = [](std::int64_t fixed, std::int64_t most, std::int64_t size) {
    return fixed < 0 ? most < 0 || size <= most : fixed == size;
  };
  if (shape.rank() > 2 || !fits(room[0], M::MaxRowsAtCompileTime, rows) ||
      !fits(room[1], M::MaxColsAtCompileTime, cols)) {
    throw ValueError("a tensor of shape {} does not fit a matrix of shape {}", to_string(shape), to_string(room));
  }
  using T = ElementFor<typename M::Scalar>;
  require_dtype<T>(tensor);
  matrix.resize(rows, cols);
  std::int64_t row = 0;
  std::int64_t col = 0;
  for_each_run<T>(tensor, [&](std::span<const T> run) {
    for (const T value : run) {
      matrix(row, col++) = static_cast<typename M::Scalar>(value);
      if (col < cols) continue;
      col = 0;
      ++row;
    }
  });
}

}  // namespace detail

/// A copy as an Eigen matrix or vector of the same element type: `to_matrix<Eigen::MatrixXf>(tensor)`.
template <detail::EigenDense M>
M to_matrix(const Tensor& tensor) {
  M matrix;
  detail::copy_to_matrix(tensor, matrix);
  return matrix;
}

/// False if any element is NaN or infinite.
TENTER_NOINLINE inline bool all_finite(const Tensor& tensor) {
  if (const auto* lazy = detail::lazy_elements(tensor)) return lazy->all_finite();
  const auto scan = [&](auto exponent) { return detail::has_no_exponent_of_ones(tensor.bytes(), exponent); };
  if (tensor.dtype() == DType::float32) return scan(std::uint32_t{0xFF} << 23U);
  return tensor.dtype() != DType::float64 || scan(std::uint64_t{0x7FF} << 52U);
}

/// A scalar as its number; anything else as nested rows, cut short after `limit` elements.
inline std::string to_string(const Tensor& tensor, std::int64_t limit = 32) {
  if (!tensor.has_value()) return "none";
  const auto element = [&](std::int64_t i) {
    if (tensor.dtype() == DType::int64) return std::to_string(tensor.values<std::int64_t>()[i]);
    if (tensor.dtype() == DType::boolean) return std::string(tensor.at(i) != 0 ? "true" : "false");
    return fmt::format("{:.6g}", tensor.at(i));
  };
  const auto rows_starting_at = [&](std::int64_t i) {
    std::size_t rows = 0;
    for (std::size_t axis = tensor.shape().rank(); axis > 0 && i % tensor.shape()[axis - 1] == 0; ++rows) {
      i /= tensor.shape()[--axis];
    }
    return rows;
  };
  if (tensor.size() == 0) return "[]";
  std::string text;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (i > 0) text += ", ";
    if (i == limit) return text + "... of " + to_string(tensor.shape());
    text.append(rows_starting_at(i), '[').append(element(i)).append(rows_starting_at(i + 1), ']');
  }
  return text;
}

}  // namespace tenter
