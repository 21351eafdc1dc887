// CRC-32C (Castagnoli), the checksum of event files and checkpoints.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

/// Entry [k][b] is the remainder of byte b followed by k zero bytes.
using Crc32cTables = std::array<std::array<std::uint32_t, 256>, 8>;

TENTER_COLD inline Crc32cTables make_crc32c_tables() {
  Crc32cTables tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78 : 0);
      table[byte] = crc;
    }
  }
  return tables;
}

/// Slicing by eight, for any processor and byte order.
inline std::uint32_t crc32c_portable(std::span<const std::byte> bytes, std::uint32_t so_far = 0) {
  static const Crc32cTables t = make_crc32c_tables();
  const auto* p = reinterpret_cast<const unsigned char*>(bytes.data());
  std::size_t left = bytes.size();
  std::uint32_t crc = ~so_far;
  for (; left >= 8; left -= 8, p += 8) {
    crc = t[7][(crc ^ p[0]) & 0xFF] ^ t[6][((crc >> 8) ^ p[1]) & 0xFF] ^ t[5][((crc >> 16) ^ p[2]) & 0xFF] ^
          t[4][(crc >> 24) ^ p[3]] ^ t[3][p[4]] ^ t[2][p[5]] ^ t[1][p[6]] ^ t[0][p[7]];
  }
  for (; left > 0; --left, ++p) crc = t[0][(crc ^ *p) & 0xFF] ^ (crc >> 8);
  return ~crc;
}

#ifdef TENTER_CRC32C_INSTRUCTION
TENTER_CRC32C_INSTRUCTION inline std::uint32_t crc32c_sse42(std::span<const std::byte> bytes, std::uint32_t so_far) {
  const auto* p = reinterpret_cast<const unsigned char*>(bytes.data());
  std::size_t left = bytes.size();
  std::uint64_t wide = ~so_far;
  for (std::uint64_t word = 0; left >= 8; left -= 8, p += 8) {
    std::memcpy(&word, p, 8);
    wide = crc32c_of_word(wide, word);
  }
  auto crc = static_cast<std::uint32_t>(wide);
  for (; left > 0; --left, ++p) crc = crc32c_of_byte(crc, *p);
  return ~crc;
}
#endif

/// The checksum of `bytes`. To go on from earlier bytes, pass their checksum as `so_far`.
TENTER_NOINLINE inline std::uint32_t crc32c(std::span<const std::byte> bytes, std::uint32_t so_far = 0) {
#ifdef TENTER_CRC32C_INSTRUCTION
  if (has_crc32c_instruction()) return crc32c_sse42(bytes, so_far);
#endif
  return crc32c_portable(bytes, so_far);
}

inline std::uint32_t crc32c(std::string_view text, std::uint32_t so_far = 0) {
  return crc32c(std::as_bytes(std::span(text.data(), text.size())), so_far);
}

}  // namespace tenter::detail
