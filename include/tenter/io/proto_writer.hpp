// The few rules of the protobuf wire format that event files and ONNX models need.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/utf8.hpp"

namespace tenter::detail {

template <class Unsigned>
TENTER_NOINLINE void append_little_endian(std::string& out, Unsigned value) {
  for (std::size_t i = 0; i < sizeof(value); ++i) out += static_cast<char>(value >> (8 * i));
}

/// Appends fields to a string. Zeros are written too, as members of a `oneof` must be.
class ProtoWriter {
 public:
  explicit ProtoWriter(std::string& out) : out_(out) {}

  TENTER_NOINLINE void integer(int field, std::int64_t value) {
    key(field, Wire::varint);
    varint(static_cast<std::uint64_t>(value), out_.size());
  }
  void float32(int field, float value) {
    key(field, Wire::fixed32);
    append_little_endian(out_, std::bit_cast<std::uint32_t>(value));
  }
  TENTER_NOINLINE void float64(int field, double value) {
    key(field, Wire::fixed64);
    append_little_endian(out_, std::bit_cast<std::uint64_t>(value));
  }
  void packed(int field, std::span<const double> values) {
    message(field, [&] {
      for (const double value : values) append_little_endian(out_, std::bit_cast<std::uint64_t>(value));
    });
  }
  TENTER_NOINLINE void text(int field, std::string_view value) {
    message(field, [&] { for_each_character(value, [&](std::string_view character) { out_ += character; }); });
  }

  void bytes(int field, std::string_view value) {
    message(field, [&] { out_ += value; });
  }

  /// Nests the fields that `body()` writes.
  template <class Body>
  void message(int field, Body body) {
    key(field, Wire::sized);
    const std::size_t start = out_.size();
    body();
    varint(out_.size() - start, start);
  }

 private:
  enum class Wire { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

  void key(int field, Wire wire) {
    varint(static_cast<std::uint64_t>(field << 3 | static_cast<int>(wire)), out_.size());
  }

  TENTER_NOINLINE void varint(std::uint64_t value, std::size_t position) {
    char bytes[10];
    std::size_t count = 0;
    for (; value >= 0x80; value >>= 7) bytes[count++] = static_cast<char>(value | 0x80);
    bytes[count++] = static_cast<char>(value);
    out_.insert(position, bytes, count);
  }

  std::string& out_;
};

}  // namespace tenter::detail
