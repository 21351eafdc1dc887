// Writes pixels as a PNG file. Its blocks are stored and not compressed, which needs no zlib.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

TENTER_NOINLINE inline void append_big_endian(std::string& out, std::size_t value) {
  for (int shift = 24; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

/// The CRC-32 of zlib, which is not that of event files.
TENTER_NOINLINE inline std::uint32_t zlib_crc(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<std::uint32_t, 256> remainders{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? 0xEDB88320 : 0);
      remainders[byte] = crc;
    }
    return remainders;
  }();
  std::uint32_t crc = 0xFFFFFFFF;
  for (const char byte : bytes) crc = table[(crc ^ static_cast<unsigned char>(byte)) & 0xFFU] ^ (crc >> 8U);
  return ~crc;
}

TENTER_COLD inline void append_png_chunk(std::string& out, std::string_view type, std::string_view data) {
  append_big_endian(out, data.size());
  const std::size_t start = out.size();
  out.append(type).append(data);
  append_big_endian(out, zlib_crc(std::string_view(out).substr(start)));
}

TENTER_COLD inline std::string zlib_stream(std::string_view bytes) {
  std::uint32_t sum = 1;  // the two halves of Adler-32
  std::uint32_t sum_of_sums = 0;
  for (const char byte : bytes) {
    sum += static_cast<unsigned char>(byte);
    if (sum >= 65521) sum -= 65521;
    sum_of_sums += sum;
    if (sum_of_sums >= 65521) sum_of_sums -= 65521;
  }
  std::string out = "\x78\x01";
  while (!bytes.empty()) {
    const std::size_t size = std::min<std::size_t>(bytes.size(), 0xFFFF);
    out += static_cast<char>(size == bytes.size());
    for (const std::size_t half : {size, size >> 8U, ~size, ~size >> 8U}) out += static_cast<char>(half);
    out += bytes.substr(0, size);
    bytes.remove_prefix(size);
  }
  append_big_endian(out, sum_of_sums << 16U | sum);
  return out;
}

/// `pixels` holds the rows, with a byte for each of 1 to 4 channels: grey or RGB, each with or without alpha.
TENTER_COLD inline std::string png_file(std::string_view pixels, std::size_t width, std::size_t channels) {
  const std::size_t row = width * channels;
  std::string header;
  append_big_endian(header, width);
  append_big_endian(header, pixels.size() / row);
  constexpr char colour_types[] = {0, 4, 2, 6};
  header.append(1, /*bits*/ 8).append(1, colour_types[channels - 1]).append(3, '\0');
  std::string rows;
  for (; !pixels.empty(); pixels.remove_prefix(row)) rows.append(1, /*no filter*/ '\0').append(pixels.substr(0, row));

  std::string out = "\x89PNG\r\n\x1A\n";
  append_png_chunk(out, "IHDR", header);
  append_png_chunk(out, "IDAT", zlib_stream(rows));
  append_png_chunk(out, "IEND", "");
  return out;
}

}  // namespace tenter::detail
