// Parses and checks the JSON header of a safetensors file, without building a document or recursing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/stored_type.hpp"
#include "tenter/core/errors.hpp"
#include "tenter/io/detail/excerpt.hpp"
#include "tenter/io/detail/json_events.hpp"

namespace tenter::detail {

inline constexpr std::string_view metadata_key = "__metadata__";

struct StoredTensor {
  const StoredType* type = nullptr;
  std::optional<std::vector<std::uint64_t>> shape{};
  /// Where it begins and ends, counted from the start of the data.
  std::optional<std::vector<std::uint64_t>> offsets{};

  std::uint64_t begin() const { return offsets->front(); }
  std::uint64_t end() const { return offsets->back(); }
};

struct SafetensorsHeader {
  std::map<std::string, StoredTensor, std::less<>> tensors{};
  std::map<std::string, std::string, std::less<>> metadata{};
};

/// Receives nlohmann's SAX events. Depth 1 holds the entries, depth 2 their fields, and depth 3 a field's numbers.
class HeaderParser {
 public:
  SafetensorsHeader header;

  TENTER_COLD bool key(std::string& text) {
    if (depth_ > 2) return true;
    (depth_ == 1 ? name_ : field_) = std::move(text);
    if (depth_ == 2) return true;
    const bool is_new = in_metadata() ? !std::exchange(has_metadata_, true) : !header.tensors.contains(name_);
    if (!is_new) refuse("appears twice");
    if (!in_metadata()) tensor_ = &header.tensors[name_];
    return true;
  }

  bool start_object(std::size_t) { return (depth_ < 2 || other("an object")) && descend(); }
  bool end_object() { return --depth_, true; }
  TENTER_COLD bool start_array(std::size_t) {
    if (auto* list = list_field(); list && depth_ == 2) {
      if (*list) refuse(fmt::format("has '{}' twice", field_));
      list->emplace();
      return descend();
    }
    return other("a list") && descend();
  }
  bool end_array() { return --depth_, true; }

  TENTER_COLD bool string(std::string& text) {
    if (depth_ == 2 && in_metadata()) {
      if (!header.metadata.emplace(field_, std::move(text)).second) refuse("has '" + excerpt(field_) + "' twice");
    } else if (depth_ == 2 && field_ == "dtype") {
      if (tensor_->type) refuse("has 'dtype' twice");
      tensor_->type = find_stored_type(text);
      if (!tensor_->type) refuse("has the unknown dtype '" + excerpt(text) + "'");
    } else {
      other("a string");
    }
    return true;
  }

  TENTER_COLD bool number_unsigned(std::uint64_t number) {
    auto* list = list_field();
    if (!list || depth_ != 3) return other("a number");
    if ((*list)->size() == longest_list) refuse(fmt::format("has over {} numbers in '{}'", longest_list, field_));
    (*list)->push_back(number);
    return true;
  }
  bool number_integer(std::int64_t) { return other("a negative number"); }
  bool number_float(double, const std::string&) { return other("a number that is not a 64-bit integer"); }
  bool boolean(bool) { return other("a boolean"); }
  bool null() { return (depth_ == 1 && in_metadata()) || other("null"); }
  bool binary(nlohmann::json::binary_t&) { return other("binary data"); }

  bool parse_error(std::size_t position, const std::string&, const nlohmann::json::exception&) {
    throw DataLossError("its header is not valid JSON, at byte {}", position);
  }

 private:
  static constexpr std::size_t longest_list = 64;
  static constexpr int deepest = 16;

  bool in_metadata() const { return name_ == metadata_key; }

  std::optional<std::vector<std::uint64_t>>* list_field() const {
    if (depth_ < 2 || in_metadata()) return nullptr;
    return field_ == "shape" ? &tensor_->shape : field_ == "data_offsets" ? &tensor_->offsets : nullptr;
  }

  bool descend() {
    if (++depth_ > deepest) refuse("is nested too deeply");
    return true;
  }

  /// A value that only a field unknown to the format may hold.
  TENTER_COLD bool other(std::string_view what) const {
    if (depth_ < 2) refuse(fmt::format("is {}, not an object", what));
    if (in_metadata() || field_ == "dtype" || list_field())
      refuse(fmt::format("has {} in '{}'", what, excerpt(field_)));
    return true;
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    throw DataLossError("the entry '{}' {}", excerpt(name_), fault);
  }

  int depth_ = 0;
  std::string name_;
  std::string field_;
  StoredTensor* tensor_ = nullptr;
  bool has_metadata_ = false;
};

TENTER_COLD inline void check_size(const std::string& name, const StoredTensor& tensor) {
  if (!tensor.type || !tensor.shape || !tensor.offsets || tensor.offsets->size() != 2) {
    throw DataLossError("the entry '{}' needs a dtype, a shape and two data_offsets", excerpt(name));
  }
  std::uint64_t bits = tensor.type->bits;
  for (const std::uint64_t size : *tensor.shape) {
    if (size > INT64_MAX || !multiply_within_range(bits, size)) {
      throw DataLossError("the shape of '{}' is too large to count", excerpt(name));
    }
  }
  if (tensor.end() < tensor.begin() || bits % 8 != 0 || tensor.end() - tensor.begin() != bits / 8) {
    throw DataLossError("'{}' lies at bytes {} to {}, but its dtype and shape take {} bits", excerpt(name),
                        tensor.begin(), tensor.end(), bits);
  }
}

/// The tensors must fill the `data_size` bytes after the header exactly. Throws `DataLossError`.
TENTER_COLD inline SafetensorsHeader parse_safetensors_header(std::string_view text, std::uint64_t data_size) {
  if (!text.starts_with('{')) throw DataLossError("its header does not start with '{'");
  // The JSON parser would take a NUL for the end of the text.
  if (text.find('\0') != std::string_view::npos) throw DataLossError("its header holds a NUL byte");
  HeaderParser parser;
  parse_json_events(text, parser);

  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  for (const auto& [name, tensor] : parser.header.tensors) {
    check_size(name, tensor);
    ranges.emplace_back(tensor.begin(), tensor.end());
  }
  std::sort(ranges.begin(), ranges.end());
  std::uint64_t filled = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin != filled) {
      throw DataLossError("its tensors {} at byte {} of the data", begin < filled ? "overlap" : "leave a gap",
                          std::min(begin, filled));
    }
    filled = end;
  }
  if (filled != data_size) {
    throw DataLossError("it {}: the header describes {} bytes of data, and there are {}",
                        filled > data_size ? "is truncated" : "has bytes to spare", filled, data_size);
  }
  return std::move(parser.header);
}

}  // namespace tenter::detail
