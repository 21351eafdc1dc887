// Labels and indices, which are int64 or uint8 and are checked before use.
#pragma once

#include <cstdint>

#include "tenter/graph/detail/kernel.hpp"

namespace tenter::detail {

inline bool is_index(DType dtype) { return dtype == DType::int64 || dtype == DType::uint8; }

class Indices {
 public:
  /// Throws unless all lie in [0, limit). `noun` names one in the error.
  Indices(const Tensor& tensor, std::int64_t limit, const char* noun)
      : bytes_(tensor.bytes().data()), wide_(tensor.dtype() == DType::int64) {
    for (std::int64_t i = 0, size = tensor.size(); i < size; ++i) {
      if (static_cast<std::uint64_t>((*this)[i]) >= static_cast<std::uint64_t>(limit)) {
        throw InvalidArgumentError("the {} {} at position {} is outside [0, {})", noun, (*this)[i], i, limit);
      }
    }
  }

  std::int64_t operator[](std::int64_t i) const {
    return wide_ ? reinterpret_cast<const std::int64_t*>(bytes_)[i] : static_cast<std::int64_t>(bytes_[i]);
  }

 private:
  const std::byte* bytes_;
  bool wide_;
};

}  // namespace tenter::detail
