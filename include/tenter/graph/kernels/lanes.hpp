// A vector register in standard C++, for compilers without GNU's vector types. It gives the same bits as those do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenter::detail::kernels {

template <class T, std::size_t Bytes>
struct Lanes {
  static constexpr std::size_t size = Bytes / sizeof(T);
  /// What a comparison gives: in each lane all bits, or none.
  using Mask = Lanes<std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>, Bytes>;

  /// Lane i is `value_of(i)`.
  template <class Function>
  static Lanes each(Function value_of) {
    Lanes result;
    for (std::size_t i = 0; i < size; ++i) result[i] = static_cast<T>(value_of(i));
    return result;
  }

  T& operator[](std::size_t i) { return values[i]; }
  const T& operator[](std::size_t i) const { return values[i]; }
  Lanes operator-() const {
    return each([&](std::size_t i) { return -values[i]; });
  }
  Lanes& operator+=(Lanes other) { return *this = *this + other; }
  Lanes& operator-=(Lanes other) { return *this = *this - other; }

// A number on either side stands for itself in every lane.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENTER_BY_LANE(Result, op, value)                      \
  friend Result operator op(Lanes a, Lanes b) {                \
    return Result::each([&](std::size_t i) { return value; }); \
  }                                                            \
  friend Result operator op(Lanes a, T b) {                    \
    return a op each([b](std::size_t) { return b; });          \
  }                                                            \
  friend Result operator op(T a, Lanes b) {                    \
    return each([a](std::size_t) { return a; }) op b;          \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  TENTER_BY_LANE(Lanes, +, a[i] + b[i])
  TENTER_BY_LANE(Lanes, -, a[i] - b[i])
  TENTER_BY_LANE(Lanes, *, a[i] * b[i])
  TENTER_BY_LANE(Lanes, /, a[i] / b[i])
  TENTER_BY_LANE(Lanes, &, a[i] & b[i])
  TENTER_BY_LANE(Lanes, |, a[i] | b[i])
  TENTER_BY_LANE(Lanes, ^, a[i] ^ b[i])
  TENTER_BY_LANE(Lanes, <<, a[i] << b[i])
  TENTER_BY_LANE(Lanes, >>, a[i] >> b[i])
  TENTER_BY_LANE(Mask, <, a[i] < b[i] ? -1 : 0)
  TENTER_BY_LANE(Mask, >, a[i] > b[i] ? -1 : 0)
  TENTER_BY_LANE(Mask, >=, a[i] >= b[i] ? -1 : 0)
  TENTER_BY_LANE(Mask, ==, a[i] == b[i] ? -1 : 0)
#undef TENTER_BY_LANE

  T values[size];
};

template <class Mask, class P>
P select_lanes(Mask mask, P a, P b) {
  return P::each([&](std::size_t i) { return mask[i] != 0 ? a[i] : b[i]; });
}

/// A NaN has no integer, and becomes zero. The kernels keep it by another way.
template <class To, class From>
To convert_lanes(From x) {
  return To::each([&](std::size_t i) { return x[i] == x[i] ? x[i] : 0; });  // NOLINT(misc-redundant-expression)
}

/// Lane i of the result is lane `Lane[i]` of `a` followed by `b`.
template <int... Lane, class P>
P permute_lanes(P a, P b) {
  return {(std::size_t{Lane} < P::size ? a : b)[Lane % P::size]...};
}

}  // namespace tenter::detail::kernels
