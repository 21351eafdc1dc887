// The run's metrics: hooks publish to them, deciders read them, sinks write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/engine/calls.hpp"
#include "tenter/core/log.hpp"
#include "tenter/core/state.hpp"
#include "tenter/core/tensor.hpp"

#ifdef TENTER_CORE_BODIES
#include "tenter/core/detail/utf8.hpp"
#endif

namespace tenter {

/// Where a value came from. Checkpoints store these numbers.
enum class MetricOrigin {
  caller = 0,      ///< the program's own code, outside any hook
  training = 1,    ///< a hook, in the events of a step: it tells what the training run gave
  evaluation = 2,  ///< a hook that has held an `evaluation_scope()`, or one between epochs or at the end
};

/// One published value. Of `value`, `samples` and `text`, `kind` says which holds it. Images are `samples` of uint8, in
/// the shape [images, height, width, channels].
struct MetricRecord {
  MetricKind kind = MetricKind::scalar;
  std::int64_t step = 0;
  /// Valid as long as the session.
  std::string_view tag{};
  double value = 0;
  Tensor samples{};
  std::string text{};
  MetricOrigin origin = MetricOrigin::caller;
};

/// The newest value of a scalar.
struct MetricReading {
  double value = 0;
  std::int64_t step = 0;
  /// How many have been published under the tag, this one included: it tells a new reading from an old one.
  std::int64_t count = 0;
  MetricOrigin origin = MetricOrigin::caller;
};

template <class V>
struct ValueTraits;

namespace detail {
/// A value of another library, such as a `torch::Tensor`, which `ValueTraits` can bring to the host.
template <class V>
concept ForeignValue =
    std::is_class_v<V> && !std::is_convertible_v<const V&, Tensor> && !std::is_convertible_v<const V&, double>;
}  // namespace detail

/// A record carries the number of finished updates. What is published within a run, such as the body of the user's own
/// loop, carries the number after that run.
///
/// A tag is any UTF-8 text, and keeps its first kind: TensorBoard shows no other, so a second kind gets a warning.
class Metrics {
 public:
  /// `step` gives the step that new records carry.
  explicit Metrics(std::function<std::int64_t()> step) : step_(std::move(step)) {}

  /// Give `origin` to pass on a value of the training run after the events of its step.
  void scalar(std::string_view tag, double value, std::optional<MetricOrigin> origin = {});
  void histogram(std::string_view tag, const Tensor& samples);
  void text(std::string_view tag, std::string text);
  /// [height, width], [height, width, channels] or a batch of the latter, with 1 to 4 channels. The values are uint8,
  /// bool, or floating-point from 0 to 1, to which they are clipped. An image that is over 4 wide may have its channels
  /// first.
  void image(std::string_view tag, const Tensor& pixels);
  /// A scalar if the tag's first value is one number, and otherwise a histogram. The tag then keeps that kind.
  void summary(std::string_view tag, const Tensor& value, std::optional<MetricOrigin> origin = {});

  /// The same for a `torch::Tensor`, which they read from its device.
  template <detail::ForeignValue V>
  void scalar(std::string_view tag, const V& value) {
    scalar(tag, ValueTraits<V>::to_host(value).scalar());
  }
  template <detail::ForeignValue V>
  void histogram(std::string_view tag, const V& samples) {
    histogram(tag, ValueTraits<V>::to_host(samples));
  }
  template <detail::ForeignValue V>
  void image(std::string_view tag, const V& pixels) {
    image(tag, ValueTraits<V>::to_host(pixels));
  }

  /// Counts this worker's work: after `count("tokens", n)` in each step, `add_defaults` records "tokens/sec".
  void count(std::string_view unit, double amount);
  /// What has been counted in this launch, by unit.
  const std::map<std::string, double, std::less<>>& counts() const { return counts_; }

  /// Calls `listener` the instant that this process publishes a scalar under `tag`, as long as the session lasts.
  void listen(std::string tag, std::function<void(const MetricReading&)> listener);

  std::optional<MetricReading> latest(std::string_view tag) const;
  /// The scalars published so far, sorted.
  std::vector<std::string> tags() const;
  /// What was published since the sinks last wrote.
  std::span<const MetricRecord> pending() const { return pending_; }

  /// The newest readings are saved with a checkpoint. Restoring drops what is pending.
  void state(State& state);

 private:
  friend class detail::Engine;
  friend class detail::OwnLoop;
  friend class detail::RunsOfStep;
  friend class detail::Team;

  using Readings = std::map<std::string, MetricReading, std::less<>>;
  struct Mark {
    std::size_t pending = 0;
    Readings readings{};
  };

  std::pair<const std::string, MetricReading>& entry(std::string_view tag);
  MetricRecord& append(MetricKind kind, std::string_view tag);
  /// Returns the tag as a key of `readings_`.
  std::string_view note_kind(std::string_view tag, MetricKind kind);
  void warn_once(std::string_view tag, std::string_view complaint);

  /// Moves the pending records from number `first` on to the present step.
  void refile(std::size_t first);

  Mark mark() const { return {pending_.size(), readings_}; }
  /// Forgets what was published since `mark`. Nothing may have been flushed meanwhile.
  void rewind(const Mark& mark);

  /// Hands over what is pending. `write` may publish more, which waits for the next time.
  template <class Write>
  void flush(Write write) {
    if (pending_.empty()) return;
    writing_.clear();
    std::swap(writing_, pending_);
    shared_ = 0;
    write(std::span<const MetricRecord>(writing_));
    writing_.clear();
    if (pending_.empty()) std::swap(writing_, pending_);
  }

  std::function<std::int64_t()> step_;
  const detail::Calls* calls_ = nullptr;
  Log* log_ = nullptr;
  Readings readings_;  // never shrinks: records point at its keys
  std::vector<std::pair<std::string, std::function<void(const MetricReading&)>>> listeners_;
  std::map<std::string, double, std::less<>> counts_;
  /// The kind of each tag whose first record was not a scalar.
  StateDict kinds_;
  /// Those that have had a warning, with no values.
  StateDict warned_;
  std::vector<MetricRecord> pending_;
  std::vector<MetricRecord> writing_;
  /// How many of the pending records the other workers have heard of.
  std::size_t shared_ = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY std::pair<const std::string, MetricReading>& Metrics::entry(std::string_view tag) {
  if (tag.empty()) throw ValueError("a metric needs a tag");
  const auto found = readings_.find(tag);
  if (found != readings_.end()) return *found;
  if (detail::mended_utf8(tag) != tag) throw ValueError("the tag '{}' is not valid UTF-8", detail::mended_utf8(tag));
  return *readings_.emplace(tag, MetricReading{}).first;
}

/// `tag` is a key of `readings_`.
TENTER_BODY MetricRecord& Metrics::append(MetricKind kind, std::string_view tag) {
  MetricRecord& record = pending_.emplace_back();
  record.kind = kind;
  record.step = step_();
  record.tag = tag;
  if (calls_ && calls_->hook())
    record.origin = calls_->observes_training() ? MetricOrigin::training : MetricOrigin::evaluation;
  return record;
}

TENTER_BODY void Metrics::scalar(std::string_view tag, double value, std::optional<MetricOrigin> origin) {
  auto& [name, reading] = entry(tag);
  if (reading.count == 0) note_kind(tag, MetricKind::scalar);
  MetricRecord& record = append(MetricKind::scalar, name);
  record.value = value;
  record.origin = origin.value_or(record.origin);
  reading = {value, record.step, reading.count + 1, record.origin};
  for (const auto& [wanted, listener] : listeners_) {
    if (wanted == tag) listener(reading);
  }
}

TENTER_BODY void Metrics::count(std::string_view unit, double amount) {
  if (unit.empty()) throw ValueError("count() needs a unit, such as \"tokens\"");
  if (!all_finite(amount) || amount < 0) throw ValueError("cannot count {} {}", amount, unit);
  const auto found = counts_.find(unit);
  (found != counts_.end() ? found->second : counts_[std::string(unit)]) += amount;
}

TENTER_COLD_BODY void Metrics::listen(std::string tag, std::function<void(const MetricReading&)> listener) {
  listeners_.emplace_back(std::move(tag), std::move(listener));
}

TENTER_BODY void Metrics::histogram(std::string_view tag, const Tensor& samples) {
  if (!samples.has_value()) throw ValueError("the histogram '{}' was given a tensor with no value", tag);
  Tensor kept = samples.owned();
  append(MetricKind::histogram, note_kind(tag, MetricKind::histogram)).samples = std::move(kept);
}

TENTER_BODY void Metrics::text(std::string_view tag, std::string text) {
  append(MetricKind::text, note_kind(tag, MetricKind::text)).text = std::move(text);
}

namespace detail {

TENTER_COLD inline Tensor with_channels_last(const Tensor& pixels) {
  Shape shape = pixels.shape();
  const std::size_t first = shape.rank() - 3;
  const std::int64_t channels = shape[first];
  const std::int64_t area = shape[first + 1] * shape[first + 2];
  shape[first] = shape[first + 1];
  shape[first + 1] = shape[first + 2];
  shape[first + 2] = channels;
  Tensor moved(pixels.dtype(), shape);
  dispatch(pixels.dtype(), [&]<class T>(T) {
    const T* from = pixels.values<T>().data();
    T* to = moved.mutable_values<T>().data();
    for (std::int64_t i = 0; i < pixels.size(); ++i)
      to[(i / area / channels * area + i % area) * channels + i / area % channels] = from[i];
  });
  return moved;
}

}  // namespace detail

TENTER_BODY void Metrics::image(std::string_view tag, const Tensor& pixels) {
  const Shape& given = pixels.shape();
  const std::size_t rank = given.rank();
  if (pixels.size() > 0 && (rank == 3 || rank == 4) && given[rank - 1] > 4 && given[rank - 3] <= 4)
    return image(tag, detail::with_channels_last(pixels));
  if (pixels.size() == 0 || rank < 2 || rank > 4 || (rank > 2 && given[rank - 1] > 4)) {
    throw ValueError(
        "the image '{}' is {}; give it [height, width], [height, width, channels] or [images, height, width, "
        "channels], with 1 to 4 channels",
        tag, pixels.has_value() ? to_string(given) : "empty");
  }
  if (pixels.dtype() == DType::int64) throw ValueError("the image '{}' is int64; cast it to uint8 or to float", tag);
  const Shape shape = rank == 4 ? given : Shape{1, given[0], given[1], rank == 3 ? given[2] : 1};
  Tensor bytes = pixels.dtype() == DType::uint8 ? pixels.clone().reshaped(shape) : Tensor(DType::uint8, shape);
  if (pixels.dtype() != DType::uint8) {
    std::int64_t next = 0;
    for (std::uint8_t& byte : bytes.mutable_values<std::uint8_t>()) {
      const double value = pixels.at(next++);
      byte = value >= 1 ? 255 : value > 0 ? static_cast<std::uint8_t>(std::lround(value * 255)) : 0;
    }
  }
  append(MetricKind::image, note_kind(tag, MetricKind::image)).samples = std::move(bytes);
}

TENTER_BODY void Metrics::summary(std::string_view tag, const Tensor& value, std::optional<MetricOrigin> origin) {
  const bool is_scalar = !kinds_.contains(tag) && (value.size() == 1 || (value.size() > 1 && latest(tag)));
  if (!is_scalar) return histogram(tag, value);
  if (value.size() == 1) return scalar(tag, value.scalar(), origin);
  warn_once(tag, "began as one number and now has several, so their mean is recorded; for all, use a histogram");
  double sum = 0;
  for (std::int64_t i = 0; i < value.size(); ++i) sum += value.at(i);
  scalar(tag, sum / static_cast<double>(value.size()), origin);
}

TENTER_BODY std::string_view Metrics::note_kind(std::string_view tag, MetricKind kind) {
  const auto& [name, reading] = entry(tag);
  const auto first = kinds_.find(tag);
  if (first != kinds_.end() ? first->second.scalar() != static_cast<int>(kind) : reading.count > 0) {
    warn_once(name, "is published as two kinds of record, and TensorBoard shows only the first; give each a tag");
  } else if (first == kinds_.end() && kind != MetricKind::scalar) {
    kinds_[name] = static_cast<int>(kind);
  }
  return name;
}

TENTER_COLD_BODY void Metrics::warn_once(std::string_view tag, std::string_view complaint) {
  if (log_ == nullptr || warned_.contains(tag)) return;
  warned_[std::string(tag)] = Tensor();
  log_->warn("the tag '{}' {}", tag, complaint);
}

TENTER_BODY std::optional<MetricReading> Metrics::latest(std::string_view tag) const {
  const auto found = readings_.find(tag);
  return found != readings_.end() && found->second.count > 0 ? std::optional(found->second) : std::nullopt;
}

TENTER_BODY std::vector<std::string> Metrics::tags() const {
  std::vector<std::string> tags;
  for (const auto& [tag, reading] : readings_) {
    if (reading.count > 0) tags.push_back(tag);
  }
  return tags;
}

TENTER_BODY void Metrics::refile(std::size_t first) {
  for (MetricRecord& record : std::span(pending_).subspan(first)) {
    record.step = step_();
    if (record.kind == MetricKind::scalar) entry(record.tag).second.step = record.step;
  }
}

TENTER_COLD_BODY void Metrics::rewind(const Mark& mark) {
  while (pending_.size() > mark.pending) pending_.pop_back();
  for (auto& [tag, reading] : readings_) {
    const auto before = mark.readings.find(tag);
    reading = before != mark.readings.end() ? before->second : MetricReading{};
  }
}

TENTER_BODY void Metrics::state(State& state) {
  StateDict saved;
  for (const auto& [tag, reading] : readings_) {
    if (reading.count == 0) continue;
    saved[tag] = Tensor::of<double>({4}, {reading.value, static_cast<double>(reading.step),
                                          static_cast<double>(reading.count), static_cast<double>(reading.origin)});
  }
  state("latest", saved);
  state("kinds", kinds_);
  if (!state.restoring()) return;
  pending_.clear();
  shared_ = 0;
  for (auto& [tag, reading] : readings_) reading = {};
  for (const auto& [tag, fields] : saved) {
    entry(tag).second = {fields.at(0), static_cast<std::int64_t>(fields.at(1)),
                         static_cast<std::int64_t>(fields.at(2))};
    if (fields.size() > 3) entry(tag).second.origin = static_cast<MetricOrigin>(fields.at(3));
  }
}

#endif

}  // namespace tenter
