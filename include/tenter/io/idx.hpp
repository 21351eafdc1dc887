// Reads IDX, the format of MNIST and its kin: a big-endian header of sizes, and then the elements.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter {

/// Unsigned bytes stay uint8, floats keep their width, and signed integers become int64. `name` is for the message
/// of the `DataLossError`.
Tensor parse_idx(std::span<const std::byte> bytes, std::string_view name);

/// Reads a file that is not compressed.
///
/// One that is truncated, too long, gzipped or claims an absurd shape is a `DataLossError`, before any memory is taken.
Tensor read_idx(const std::filesystem::path& path);

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "tenter/io/detail/lfs_pointer.hpp"
#include "tenter/os/file.hpp"
#include "tenter/os/process.hpp"

namespace tenter {

namespace detail {

inline std::uint64_t big_endian(std::span<const std::byte> bytes) {
  std::uint64_t number = 0;
  for (const std::byte byte : bytes) number = (number << 8U) | std::to_integer<std::uint64_t>(byte);
  return number;
}

struct IdxHeader {
  static constexpr std::size_t max_size = 4 + 4 * Shape::max_rank;

  DType dtype = DType::uint8;
  /// The bytes of one element, and of the header.
  std::size_t width = 1;
  std::size_t size = 0;
  Shape shape{};
};

/// `start` is the beginning of a file of `file_size` bytes. The sizes are checked against that before any is used.
inline IdxHeader parse_idx_header(std::span<const std::byte> start, std::uint64_t file_size, std::string_view name) {
  if (start.size() < 4) throw DataLossError("'{}' is truncated: {} bytes hold no IDX header", name, start.size());
  const std::uint64_t magic = big_endian(start.first(2));
  if (magic == 0x1F8B) throw DataLossError("'{}' is gzipped; decompress it first", name);
  if (magic != 0) throw DataLossError("'{}' is not an IDX file: it does not start with two zero bytes", name);

  IdxHeader header;
  switch (const auto type = std::to_integer<int>(start[2])) {
    case 0x08:
      break;
    case 0x09:
      header = {DType::int64, 1};
      break;
    case 0x0B:
      header = {DType::int64, 2};
      break;
    case 0x0C:
      header = {DType::int64, 4};
      break;
    case 0x0D:
      header = {DType::float32, 4};
      break;
    case 0x0E:
      header = {DType::float64, 8};
      break;
    default:
      throw DataLossError("'{}' is not an IDX file: 0x{:02X} is no element type", name, type);
  }
  const auto rank = std::to_integer<std::size_t>(start[3]);
  if (rank > Shape::max_rank) throw DataLossError("'{}' has {} axes; the limit is {}", name, rank, Shape::max_rank);
  header.size = 4 + 4 * rank;
  if (start.size() < header.size) throw DataLossError("'{}' is truncated within its header of {} sizes", name, rank);

  for (std::size_t axis = 0; axis < rank; ++axis) {
    header.shape.push_back(static_cast<std::int64_t>(big_endian(start.subspan(4 + 4 * axis, 4))));
  }
  std::int64_t extent = 1;  // passes over a zero, which must not excuse the other sizes
  for (const auto size : header.shape) {
    if (!multiply_within_range(extent, std::max<std::int64_t>(size, 1)) || extent > std::int64_t{1} << 48U) {
      throw DataLossError("'{}' claims the absurd shape {}", name, to_string(header.shape));
    }
  }
  const std::uint64_t needed = static_cast<std::uint64_t>(header.shape.count()) * header.width;
  const std::uint64_t present = file_size - header.size;
  if (present != needed) {
    throw DataLossError("'{}' is {}: the shape {} takes {} bytes, but there are {}", name,
                        present < needed ? "truncated" : "too long", to_string(header.shape), needed, present);
  }
  if (const std::uint64_t decoded = needed / header.width * element_size(header.dtype); decoded > memory_size()) {
    throw ValueError("'{}' holds the shape {}, which takes {} bytes, more than this machine's memory ({})", name,
                     to_string(header.shape), decoded, memory_size());
  }
  return header;
}

inline Tensor decode_idx(const IdxHeader& header, std::span<const std::byte> data) {
  Tensor tensor;
  tensor.reset(header.dtype, header.shape);
  const auto fill = [&](auto convert) {
    for (auto& value : tensor.mutable_values<decltype(convert(0))>()) {
      value = convert(big_endian(data.first(header.width)));
      data = data.subspan(header.width);
    }
  };
  if (header.dtype == DType::uint8) {
    std::copy(data.begin(), data.end(), tensor.mutable_bytes().begin());
  } else if (header.dtype == DType::float32) {
    fill([](std::uint64_t bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); });
  } else if (header.dtype == DType::float64) {
    fill([](std::uint64_t bits) { return std::bit_cast<double>(bits); });
  } else {
    const std::size_t spare = 64 - 8 * header.width;  // shifting there and back extends the sign
    fill([spare](std::uint64_t bits) { return static_cast<std::int64_t>(bits << spare) >> spare; });
  }
  return tensor;
}

}  // namespace detail

TENTER_ENTRY_BODY Tensor parse_idx(std::span<const std::byte> bytes, std::string_view name) {
  const detail::IdxHeader header = detail::parse_idx_header(bytes, bytes.size(), name);
  return detail::decode_idx(header, bytes.subspan(header.size));
}

TENTER_ENTRY_BODY Tensor read_idx(const std::filesystem::path& path) {
  const detail::File file(detail::path_text(path), detail::File::Mode::read);
  detail::refuse_lfs_pointer(file);
  std::array<std::byte, detail::IdxHeader::max_size> start{};
  const std::size_t got = file.read(0, start);
  const std::uint64_t size = std::max<std::uint64_t>(file.size(), got);
  const detail::IdxHeader header = detail::parse_idx_header(std::span(start).first(got), size, file.path());

  Tensor data;
  data.reset(DType::uint8, {static_cast<std::int64_t>(size - header.size)});
  if (file.read(header.size, data.mutable_bytes()) != data.bytes().size()) {
    throw DataLossError("'{}' was truncated while it was being read", file.path());
  }
  return header.dtype == DType::uint8 ? data.reshaped(header.shape) : detail::decode_idx(header, data.bytes());
}

}  // namespace tenter

#endif
