// How a field of a hook or of a tracked object becomes a tensor, and back. Checkpoints depend on it never changing.
#pragma once

#include <cstdint>
#include <iterator>
#include <string>
#include <type_traits>

#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// Stands for an empty optional or tensor: a shape that no other field takes.
inline Tensor absent_field() { return {DType::boolean, {0, 0, 0}}; }

template <class T>
T stored_number(const Tensor& saved) {
  return static_cast<T>(saved.reshaped({}).values<ElementFor<T>>()[0]);
}

template <class T>
Tensor encode_field(const T& field) {
  if constexpr (std::is_enum_v<T>) {
    return static_cast<std::int64_t>(field);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return field.has_value() ? field : absent_field();
  } else if constexpr (std::is_arithmetic_v<T> || EigenDense<T>) {
    return field;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return Tensor::borrow({std::ssize(field)}, reinterpret_cast<const std::uint8_t*>(field.data())).owned();
  } else if constexpr (requires { typename T::period; }) {
    return field.count();
  } else if constexpr (requires { field.has_value(); }) {
    return field ? encode_field(*field) : absent_field();
  } else {
    static_assert(
        requires { requires std::is_arithmetic_v<typename T::value_type>; },
        "State cannot store this type: give it a member 'void state(tenter::State&)' that visits its fields");
    return Tensor::of({std::ssize(field)}, field);
  }
}

/// Throws `ValueError` if `saved` does not fit.
template <class T>
void decode_field(const Tensor& saved, T& field) {
  if constexpr (std::is_enum_v<T>) {
    field = static_cast<T>(stored_number<std::int64_t>(saved));
  } else if constexpr (std::is_same_v<T, Tensor>) {
    field = saved == absent_field() ? Tensor() : saved.owned();
  } else if constexpr (std::is_arithmetic_v<T>) {
    field = stored_number<T>(saved);
  } else if constexpr (EigenDense<T>) {
    copy_to_matrix(saved, field);
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto letters = saved.values<std::uint8_t>();
    field.assign(letters.begin(), letters.end());
  } else if constexpr (requires { typename T::period; }) {
    field = T(stored_number<typename T::rep>(saved));
  } else if constexpr (requires { field.has_value(); }) {
    field.reset();
    if (saved != absent_field()) decode_field(saved, field.emplace());
  } else {
    using Item = typename T::value_type;
    const auto items = saved.values<ElementFor<Item>>();
    field.clear();
    for (const auto item : items) field.push_back(static_cast<Item>(item));
  }
}

}  // namespace tenter::detail
