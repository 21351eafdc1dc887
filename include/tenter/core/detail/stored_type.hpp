// The element types of a safetensors file, and how each becomes one of a `Tensor`.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <type_traits>

#include "tenter/core/dtype.hpp"
#include "tenter/core/errors.hpp"

namespace tenter::detail {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian, as tenter must be");

inline float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

inline float from_float16(std::uint16_t bits) {
  const std::uint32_t exponent = (bits >> 10U) & 0x1FU;
  const std::uint32_t fraction = bits & 0x3FFU;
  const std::uint32_t rebiased = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  const float size = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                   : std::bit_cast<float>((rebiased << 23U) | (fraction << 13U));
  return (bits & 0x8000U) != 0 ? -size : size;
}

template <class Integer>
std::int64_t from_integer(Integer value) {
  if constexpr (std::is_same_v<Integer, std::uint64_t>) {
    if (value > INT64_MAX) throw ValueError("it holds {}, which is too large for int64", value);
  }
  return static_cast<std::int64_t>(value);
}

inline bool from_byte(std::uint8_t value) { return value != 0; }

/// `from` may be `to`: it goes backwards, a block at a time. Blocks of a fixed length vectorize at -O2.
template <class Stored, auto convert>
void widen_elements(const std::byte* from, std::byte* to, std::size_t count) {
  constexpr std::size_t block = 64;
  Stored stored[block]{};
  decltype(convert(Stored())) wide[block];
  while (count > 0) {
    const std::size_t length = count < block ? count : block;
    count -= length;
    std::memcpy(stored, from + count * sizeof(stored[0]), length * sizeof(stored[0]));
    for (std::size_t i = 0; i < block; ++i) wide[i] = convert(stored[i]);
    std::memcpy(to + count * sizeof(wide[0]), wide, length * sizeof(wide[0]));
  }
}

struct StoredType {
  std::string_view name{};
  std::uint64_t bits = 0;
  /// Empty for a type that can only be passed over.
  std::optional<DType> dtype{};
  void (*widen)(const std::byte*, std::byte*, std::size_t) = nullptr;

  bool is_narrow() const { return dtype && bits < 8 * element_size(*dtype); }
};

/// The first five are those of `DType`, in its order.
inline constexpr StoredType stored_types[] = {
    {"F32", 32, DType::float32},
    {"F64", 64, DType::float64},
    {"I64", 64, DType::int64},
    {"U8", 8, DType::uint8},
    {"BOOL", 8, DType::boolean, widen_elements<std::uint8_t, from_byte>},
    {"F16", 16, DType::float32, widen_elements<std::uint16_t, from_float16>},
    {"BF16", 16, DType::float32, widen_elements<std::uint16_t, from_bfloat16>},
    {"I8", 8, DType::int64, widen_elements<std::int8_t, from_integer<std::int8_t>>},
    {"I16", 16, DType::int64, widen_elements<std::int16_t, from_integer<std::int16_t>>},
    {"U16", 16, DType::int64, widen_elements<std::uint16_t, from_integer<std::uint16_t>>},
    {"I32", 32, DType::int64, widen_elements<std::int32_t, from_integer<std::int32_t>>},
    {"U32", 32, DType::int64, widen_elements<std::uint32_t, from_integer<std::uint32_t>>},
    {"U64", 64, DType::int64, widen_elements<std::uint64_t, from_integer<std::uint64_t>>},
    {"C64", 64},
    {"F8_E5M2", 8},
    {"F8_E4M3", 8},
    {"F8_E8M0", 8},
    {"F8_E4M3FNUZ", 8},
    {"F8_E5M2FNUZ", 8},
    {"F6_E2M3", 6},
    {"F6_E3M2", 6},
    {"F4", 4},
};

inline const StoredType& stored_type_of(DType dtype) { return stored_types[static_cast<int>(dtype)]; }

inline const StoredType* find_stored_type(std::string_view name) {
  for (const StoredType& type : stored_types) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

}  // namespace tenter::detail
