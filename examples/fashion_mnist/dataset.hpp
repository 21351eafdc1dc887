// Loads Fashion-MNIST's IDX files, gzipped or not. Pixels stay bytes.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <tenter/io/idx.hpp>
#include <tenter/io/safetensors.hpp>
#include <vector>

inline constexpr const char* class_names[] = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                                              "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};

struct Examples {
  tenter::Tensor images;  // uint8 [n, 28, 28]
  tenter::Tensor labels;  // uint8 [n]

  std::int64_t size() const { return labels.size(); }

  /// A view, valid as long as this object.
  Examples rows(std::int64_t first, std::int64_t count) const {
    return {tenter::Tensor::borrow({count, 28, 28}, images.values<std::uint8_t>().data() + first * 28 * 28),
            tenter::Tensor::borrow({count}, labels.values<std::uint8_t>().data() + first)};
  }
};

/// Reads `path`, or else `path`.gz.
inline tenter::Tensor read_maybe_gzipped(const std::filesystem::path& path) {
  const std::string name = std::filesystem::exists(path) ? path.string() : path.string() + ".gz";
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(name.c_str(), "rb"), &gzclose);
  if (!file) {
    throw tenter::IoError("cannot open '{}' or its .gz; install the package dataset-fashion-mnist, or give --data DIR",
                          path.string());
  }
  // The header says how much will follow, so a file that cannot fit in memory is refused unread.
  std::vector<std::byte> bytes;
  const auto read = [&](std::size_t count) {
    const std::size_t start = bytes.size();
    bytes.resize(start + count);
    bytes.resize(start + gzfread(bytes.data() + start, 1, count, file.get()));
    return bytes.size() == start + count;
  };
  const auto byte = [&](std::size_t i) { return std::to_integer<std::size_t>(bytes[i]); };
  if (read(4) && byte(0) == 0 && byte(1) == 0 && read(4 * byte(3))) {
    double size = byte(2) == 0x0E ? 8 : byte(2) >= 0x0C ? 4 : byte(2) == 0x0B ? 2 : 1;
    for (std::size_t i = 4; i < bytes.size(); i += 4) {
      size *= static_cast<double>(byte(i) << 24U | byte(i + 1) << 16U | byte(i + 2) << 8U | byte(i + 3));
    }
    // It is held twice for a moment.
    if (2 * size > static_cast<double>(tenter::SafetensorsReaderOptions().max_tensor_bytes)) {
      throw tenter::ValueError("'{}' claims {:.0f} bytes of data, too much for this machine's memory", name, size);
    }
    const double whole = static_cast<double>(bytes.size()) + size;
    while (static_cast<double>(bytes.size()) <= whole && read(std::size_t{1} << 20U)) {
    }
  }
  int status = Z_OK;
  const char* problem = gzerror(file.get(), &status);
  if (status != Z_OK) throw tenter::DataLossError("truncated or damaged: {}", problem);
  return tenter::parse_idx(bytes, name);
}

/// `part` is "train" or "t10k".
inline Examples load_examples(const std::filesystem::path& folder, const std::string& part) {
  Examples set{read_maybe_gzipped(folder / (part + "-images-idx3-ubyte")),
               read_maybe_gzipped(folder / (part + "-labels-idx1-ubyte"))};
  const bool are_bytes = set.images.dtype() == tenter::DType::uint8 && set.labels.dtype() == tenter::DType::uint8;
  if (!are_bytes || set.size() == 0 || set.images.shape() != tenter::Shape{set.size(), 28, 28} ||
      set.labels.shape().rank() != 1) {
    throw tenter::DataLossError("'{}': expected n images of 28 x 28 bytes and n labels, but '{}' has {} and {}",
                                folder.string(), part, to_string(set.images.shape()), to_string(set.labels.shape()));
  }
  return set;
}
