// How a `Loop`'s value type meets the host `Tensor`. Specialize it to use a type of your own.
#pragma once

#include <concepts>
#include <utility>

#include "tenter/core/tensor.hpp"

namespace tenter {

/// A specialization has these two functions. It may add `static V detach(const V&)`, which `Loop` applies to every
/// value that it hands out, where a copy of `V` would otherwise follow later changes, and
/// `static void track_defaults(Loop<V>&)`, for state that every such loop depends on.
///
/// With four more, a value stays on its device until a record or a decision is due, and `track` takes it. None of them
/// may wait for the device:
///   static bool is_on_device(const V&)                      false for a value in host memory, which is simply read
///   static std::pair<DType, Shape> layout(const V&)         of what `to_host` would give
///   static V max_abs(const V& a, const V& b)                the largest magnitude in both, or NaN if there is one
///   static V lerp(const V& from, const V& to, double share) from + share * (to - from), in float32 or wider, on the
///                                                           device of `to`; exactly `to` where the two are equal
template <class V>
struct ValueTraits {
  static_assert(sizeof(V) == 0,
                "Loop does not know this value type: include <tenter/torch.hpp> for torch::Tensor, or specialize "
                "tenter::ValueTraits");
};

template <>
struct ValueTraits<Tensor> {
  static const Tensor& to_host(const Tensor& value) { return value; }
  static Tensor from_host(const Tensor& tensor) { return tensor; }
  static Tensor detach(const Tensor& value) { return value.owned(); }
};

namespace detail {

// clang-format off
template <class V>
concept DeviceValue = requires(const V& value) {
  { ValueTraits<V>::is_on_device(value) } -> std::same_as<bool>;
  { ValueTraits<V>::layout(value) } -> std::same_as<std::pair<DType, Shape>>;
  { ValueTraits<V>::max_abs(value, value) } -> std::same_as<V>;
  { ValueTraits<V>::lerp(value, value, 0.5) } -> std::same_as<V>;
};
// clang-format on

/// A copy that follows no later change.
template <class V>
V detached(const V& value) {
  if constexpr (requires { ValueTraits<V>::detach(value); }) {
    return ValueTraits<V>::detach(value);
  } else {
    return value;
  }
}

}  // namespace detail

}  // namespace tenter
