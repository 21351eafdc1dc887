// Parses the index of a model that is stored in several safetensors files, as Hugging Face's libraries write it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/io/detail/safetensors_header.hpp"
#include "tenter/os/path.hpp"

namespace tenter::detail {

struct ShardIndex {
  /// For each tensor, its file's name within the index's folder.
  std::map<std::string, std::string, std::less<>> files{};
  /// The entries of "metadata" that are text.
  std::map<std::string, std::string, std::less<>> metadata{};
};

/// Receives nlohmann's SAX events. Depth 1 holds the sections, and depth 2 their entries.
class IndexParser {
 public:
  ShardIndex index;

  bool key(std::string& text) {
    if (depth_ <= 2) (depth_ == 1 ? section_ : name_) = std::move(text);
    return true;
  }
  bool start_object(std::size_t) { return (depth_ < 2 || other()) && ++depth_ > 0; }
  bool end_object() { return --depth_, true; }
  bool start_array(std::size_t) { return other() && (depth_ += 2) > 0; }
  bool end_array() { return depth_ -= 2, true; }

  TENTER_COLD bool string(std::string& text) {
    if (depth_ == 2 && section_ == "metadata") index.metadata[name_] = text;
    if (depth_ != 2 || section_ != "weight_map") return other();
    const bool leaves_folder = text.starts_with('/') || ("/" + text).find("/../") != std::string::npos ||
                               (is_windows && text.find_first_of(":\\") != std::string::npos);
    if (leaves_folder || !text.ends_with(".safetensors") || text.find('\0') != std::string::npos) {
      throw DataLossError("'{}' is not a safetensors file within its folder", excerpt(text));
    }
    if (!index.files.emplace(name_, std::move(text)).second) throw DataLossError("it has '{}' twice", excerpt(name_));
    return true;
  }

  bool number_unsigned(std::uint64_t) { return other(); }
  bool number_integer(std::int64_t) { return other(); }
  bool number_float(double, const std::string&) { return other(); }
  bool boolean(bool) { return other(); }
  bool null() { return other(); }
  bool binary(nlohmann::json::binary_t&) { return other(); }

  bool parse_error(std::size_t position, const std::string&, const nlohmann::json::exception&) {
    throw DataLossError("it is not valid JSON, at byte {}", position);
  }

 private:
  bool other() const {
    if (section_ == "weight_map") throw DataLossError("its 'weight_map' must give a file's name for each tensor");
    return true;
  }

  /// A list counts twice, so that its items are never taken for entries.
  std::int64_t depth_ = 0;
  std::string section_;
  std::string name_;
};

/// Throws `DataLossError`.
TENTER_COLD inline ShardIndex parse_shard_index(std::string_view text) {
  IndexParser parser;
  parse_json_events(text, parser);
  if (parser.index.files.empty()) throw DataLossError("it has no 'weight_map' with a tensor in it");
  return std::move(parser.index);
}

}  // namespace tenter::detail
