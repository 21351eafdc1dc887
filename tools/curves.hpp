// A run's curves, reduced to what a picture can show, in bounded memory.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace tool {

/// Neighbouring records of one tag. The sums and the extremes are of those that are finite.
struct Bucket {
  void merge(const Bucket& other);
  double step() const { return step_sum / static_cast<double>(count); }
  double mean() const { return sum / static_cast<double>(finite); }

  std::int64_t count = 0;
  std::int64_t finite = 0;
  double step_sum = 0;
  double sum = 0;
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

/// Up to 512 records are kept as they are. Beyond that, each bucket holds 2, 4, 8... of them.
class Curve {
 public:
  void add(std::int64_t step, double value);
  const std::vector<Bucket>& buckets() const { return buckets_; }

 private:
  std::vector<Bucket> buckets_;
  std::int64_t records_a_bucket_ = 1;
};

using Curves = std::map<std::string, Curve, std::less<>>;

/// Those of `tags`; or with none, the first 256 that the run has.
Curves read_curves(const std::string& logdir, const std::vector<std::string>& tags);

/// The training loss first, then held-out scores, then other losses and scores, then the rest, and last what measures
/// the machine.
void sort_by_interest(std::vector<std::string>& tags);

/// The extent of some curves. That of the values is of the buckets' means.
struct Bounds {
  void include(const Curve& curve);
  bool has_values() const { return low <= high; }

  double first_step = std::numeric_limits<double>::infinity();
  double last_step = -std::numeric_limits<double>::infinity();
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

/// Where `value` lies between `low` and `high`, from 0 to 1. The middle if those are equal.
double share_between(double value, double low, double high);

}  // namespace tool
