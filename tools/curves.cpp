#include "curves.hpp"

#include <algorithm>
#include <cmath>
#include <tenter/core/detail/machine_tags.hpp>
#include <utility>

#include "records.hpp"

namespace tool {

void Bucket::merge(const Bucket& other) {
  count += other.count;
  finite += other.finite;
  step_sum += other.step_sum;
  // So that the sum of huge values stays a number.
  sum = std::clamp(sum + other.sum, -std::numeric_limits<double>::max(), std::numeric_limits<double>::max());
  low = std::min(low, other.low);
  high = std::max(high, other.high);
}

void Curve::add(std::int64_t step, double value) {
  constexpr std::size_t most_buckets = 512;
  if (buckets_.size() == most_buckets && buckets_.back().count == records_a_bucket_) {
    for (std::size_t i = 0; i < most_buckets / 2; ++i) {
      buckets_[i] = buckets_[2 * i];
      buckets_[i].merge(buckets_[2 * i + 1]);
    }
    buckets_.resize(most_buckets / 2);
    records_a_bucket_ *= 2;
  }
  if (buckets_.empty() || buckets_.back().count == records_a_bucket_) buckets_.emplace_back();
  const auto at = static_cast<double>(step);
  buckets_.back().merge(std::isfinite(value) ? Bucket{1, 1, at, value, value, value} : Bucket{1, 0, at});
}

Curves read_curves(const std::string& logdir, const std::vector<std::string>& tags) {
  constexpr std::size_t most_tags = 256;
  Curves curves;
  RecordReader reader(logdir);
  for (Record record; reader.next(record);) {
    auto curve = curves.find(record.tag);
    if (curve == curves.end()) {
      const bool is_named = std::find(tags.begin(), tags.end(), record.tag) != tags.end();
      if (!is_named && (!tags.empty() || curves.size() == most_tags)) continue;
      curve = curves.emplace(record.tag, Curve()).first;
    }
    curve->second.add(record.step, record.number());
  }
  return curves;
}

void sort_by_interest(std::vector<std::string>& tags) {
  const auto rank = [](const std::string& tag) {
    const auto has = [&](const char* word) { return tag.find(word) != std::string::npos; };
    const bool is_held_out = tag.starts_with("val") || tag.starts_with("test") || tag.starts_with("eval");
    if (tenter::detail::measures_machine(tag)) return 7;
    if (tag == "loss") return 0;
    if (is_held_out) return has("accuracy") ? 1 : 2;
    if (has("loss")) return 3;
    if (has("accuracy") || has("error")) return 4;
    return has("learning_rate") ? 6 : 5;
  };
  std::sort(tags.begin(), tags.end(),
            [&](const std::string& a, const std::string& b) { return rank(a) != rank(b) ? rank(a) < rank(b) : a < b; });
  tags.erase(std::unique(tags.begin(), tags.end()), tags.end());
}

void Bounds::include(const Curve& curve) {
  for (const Bucket& bucket : curve.buckets()) {
    first_step = std::min(first_step, bucket.step());
    last_step = std::max(last_step, bucket.step());
    if (bucket.finite == 0) continue;
    low = std::min(low, bucket.mean());
    high = std::max(high, bucket.mean());
  }
}

double share_between(double value, double low, double high) {
  const double half_span = high / 2 - low / 2;  // the whole might overflow
  return half_span > 0 ? std::clamp((value / 2 - low / 2) / half_span, 0.0, 1.0) : 0.5;
}

}  // namespace tool
