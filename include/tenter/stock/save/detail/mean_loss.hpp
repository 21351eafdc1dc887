// The mean of the loss that was published since the last checkpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/metrics.hpp"

namespace tenter::detail {

/// The loss is the scalar "loss", or else the first whose tag contains that word.
class MeanLoss {
 public:
  /// Empty until a loss has been published.
  const std::string& tag() const { return tag_; }
  /// The tag that the run has followed so far. After a resume, another may happen to come first.
  void prefer(std::string tag) { preferred_ = std::move(tag); }

  void add(std::span<const MetricRecord> records) {
    for (const MetricRecord& record : records) {
      if (record.kind != MetricKind::scalar) continue;
      if (record.tag != tag_) {
        if (rank(record.tag) <= rank(tag_)) continue;
        tag_ = record.tag;
        clear();
      }
      sum_ += record.value;
      ++count_;
    }
  }

  std::optional<double> mean() const {
    return count_ > 0 ? std::optional(sum_ / static_cast<double>(count_)) : std::nullopt;
  }

  void clear() {
    sum_ = 0;
    count_ = 0;
  }

 private:
  int rank(std::string_view tag) const {
    if (tag.find("loss") == std::string_view::npos) return 0;
    if (tag == "loss") return 3;
    return tag == preferred_ ? 2 : 1;
  }

  std::string tag_;
  std::string preferred_;
  double sum_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace tenter::detail
