// The tensors that `encode_field` would give for large fields, as views of their memory, so that a save copies nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>

#include "tenter/core/codec/field_codec.hpp"
#include "tenter/core/detail/digest.hpp"

namespace tenter::detail {

template <class T>
concept OwningMatrix = EigenDense<T> && requires(T& matrix) {
  matrix.conservativeResize(0, 0);
};

/// Its memory is its own, in one stretch, and may be large.
template <class T>
concept Viewable = !Foreign<T> && !std::is_same_v<T, std::string> &&
                   (std::is_same_v<T, Tensor> || OwningMatrix<T> || ContiguousSequence<T> ||
                    (sizeof(T) >= smallest_view && !EigenDense<T> && !Optional<T> && !RandomSource<T> && Plain<T>));

/// Its `state` may take a lock, and other threads may change its members once that has returned. So they are copied
/// meanwhile. A mutex shows in the type, since neither it nor a reference or a `unique_ptr` to it can be assigned.
template <class T>
concept MayHoldLock = !std::is_copy_assignable_v<T>;

template <class T>
std::span<const std::byte> bytes_of_object(const T& object) {
  return {reinterpret_cast<const std::byte*>(std::addressof(object)), sizeof(T)};
}

/// Empty for a tensor whose memory is not its own.
template <Viewable T>
std::span<const std::byte> own_bytes(const T& field) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return lazy_elements(field) || field.borrows() ? std::span<const std::byte>() : field.bytes();
  } else if constexpr (OwningMatrix<T> || ContiguousSequence<T>) {
    return std::as_bytes(std::span(field.data(), static_cast<std::size_t>(field.size())));
  } else {
    return bytes_of_object(field);
  }
}

/// Changes whenever a view of `field` would show something else, or freed memory.
template <Viewable T>
std::uint64_t digest_of_memory(const T& field) {
  const std::span<const std::byte> bytes = own_bytes(field);
  std::uint64_t place = reinterpret_cast<std::uintptr_t>(bytes.data());
  if constexpr (OwningMatrix<T>) place += static_cast<std::uint64_t>(field.rows());
  return digest_of_bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, place);
}

template <EigenDense M>
Shape shape_of_matrix(const M& matrix) {
  return M::ColsAtCompileTime == 1 ? Shape{matrix.rows()} : Shape{matrix.rows(), matrix.cols()};
}

/// It may borrow the memory of `field`, whose size must not change meanwhile.
template <class T>
requires Viewable<T> || EigenDense<T> Tensor view_of(const T& field) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return dispatch(field.dtype(), [&]<class Number>(Number) {
      return Tensor::borrow(field.shape(), field.template values<Number>().data());
    });
  } else if constexpr (EigenDense<T>) {
    using Number = ElementFor<typename T::Scalar>;
    if constexpr (Element<typename T::Scalar> && (T::IsRowMajor || T::IsVectorAtCompileTime)) {
      if (field.innerStride() == 1 && (T::IsVectorAtCompileTime || field.outerStride() == field.cols()))
        return Tensor::borrow(shape_of_matrix(field), field.data());
    }
    return converted_view(
        dtype_of<Number>, shape_of_matrix(field), [&field](std::size_t first, std::span<std::byte> piece) {
          std::int64_t row = static_cast<std::int64_t>(first) / field.cols();
          std::int64_t col = static_cast<std::int64_t>(first) % field.cols();
          for (Number& number : std::span(reinterpret_cast<Number*>(piece.data()), piece.size() / sizeof(Number))) {
            number = static_cast<Number>(field(row, col++));
            if (col < field.cols()) continue;
            col = 0;
            ++row;
          }
        });
  } else if constexpr (ContiguousSequence<T>) {
    const std::span items(field.data(), static_cast<std::size_t>(field.size()));
    return memory_of(items).tensor();
  } else {
    return memory_of(field).tensor();
  }
}

}  // namespace tenter::detail
