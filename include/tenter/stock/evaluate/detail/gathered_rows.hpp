// Joins what the batches of a pass gave, along the first axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "tenter/core/tensor.hpp"

namespace tenter::detail {

class GatheredRows {
 public:
  /// A scalar counts as one row. `name` is for the error, if the rows are unlike the earlier ones.
  void add(const Tensor& rows, std::string_view name);
  /// No value if nothing was added. It leaves this empty.
  Tensor take();
  std::size_t byte_count() const { return byte_count_; }

 private:
  std::vector<Tensor> parts_;
  std::size_t byte_count_ = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY void GatheredRows::add(const Tensor& rows, std::string_view name) {
  if (!rows.has_value()) throw ValueError("'{}' has no value to gather", name);
  const Tensor& part = parts_.emplace_back(rows.shape().rank() == 0 ? rows.reshaped({1}).clone() : rows.clone());
  byte_count_ += part.bytes().size();
  Shape like_first = part.shape();
  like_first[0] = parts_[0].shape()[0];
  if (part.dtype() == parts_[0].dtype() && like_first == parts_[0].shape()) return;
  throw ValueError("'{}' is {} {} in one batch and {} {} in another; only its first axis may differ", name,
                   to_string(parts_[0].dtype()), to_string(parts_[0].shape()), to_string(part.dtype()),
                   to_string(part.shape()));
}

TENTER_BODY Tensor GatheredRows::take() {
  if (parts_.empty()) return {};
  Shape shape = parts_[0].shape();
  shape[0] = 0;
  for (const Tensor& part : parts_) shape[0] += part.shape()[0];
  Tensor all;
  all.reset(parts_[0].dtype(), shape);
  std::byte* next = all.mutable_bytes().data();
  for (Tensor& part : parts_) {
    std::memcpy(next, part.bytes().data(), part.bytes().size());
    next += part.bytes().size();
    part = Tensor();
  }
  parts_.clear();
  byte_count_ = 0;
  return all;
}

#endif

}  // namespace tenter::detail
