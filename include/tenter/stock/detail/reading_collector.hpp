// The base part of a `MetricWatcher`: it finds the watched name, and queues its readings with the weights they score.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/suggest.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/stock/detail/node_readings.hpp"

namespace tenter::detail {

struct Reading {
  void state(State& state) {
    state("value", value);
    state("step", step);
    state.per_worker("weights", weights, ShareOut::chief);
  }

  double value = 0;
  std::int64_t step = 0;
  /// A copy of those that it scores, where the watcher wants them and the model may move on first.
  StateDict weights{};
};

template <class B>
class ReadingCollector : public SessionRunHook<B> {
  using Context = SessionRunContext<B>;
  using News = typename NodeReadings<B>::News;

 public:
  ReadingCollector(std::string metric, bool each_run) : metric_(std::move(metric)), each_run_(each_run) {}

  /// `wants_weights` takes a reading's value, or nothing where that is not known yet.
  void serve(std::string watcher, std::function<bool(std::optional<double>)> wants_weights) {
    watcher_ = std::move(watcher);
    wants_weights_ = std::move(wants_weights);
  }

  const std::string& metric() const { return metric_; }

  /// In the watcher's tick: the readings to act on, oldest first.
  std::vector<Reading>& take(Context& context) {
    const bool ends_period = !std::exchange(has_asked_for_news_, false);
    if (ends_period) {
      collect(context, false);
      if (source_ != Source::tag && reads_node(context, true)) end_period_of_node(context);
      if (source_ == Source::unbound && has_period(context)) warn_if_missing(context);
    }
    taken_.clear();
    taken_.swap(queue_);
    return taken_;
  }

  void state(State& state) override {
    state.setting("has_period", has_period_);
    state("readings", readings_);
    // 0.1.0 saved no source: there, whatever had been read was the tag.
    if (state.restoring()) source_ = readings_ > 0 ? Source::tag : Source::unbound;
    state("source", source_);
    state("node", node_);
    state("last_scored", last_scored_);
    state("first_update", first_update_);
    std::size_t count = state.restoring() ? 0 : queue_.size();
    state("queued", count);
    queue_.resize(count);
    for (std::size_t i = 0; i < count; ++i) state(fmt::format("queue/{}", i), queue_[i]);
  }

  void begin(Context& context) override {
    node_ = NodeReadings<B>(metric_, each_run_ && !has_period(context));
    has_period_ = has_period(context);
    source_ = Source::unbound;
    readings_ = 0;
    last_scored_ = {};
    first_update_ = {};
    queue_.clear();
    has_trained_ = has_warned_ = has_asked_for_news_ = false;
    context.metrics().listen(metric_,
                             [this, &context](const MetricReading& reading) { copy_weights(context, reading); });
  }

  void after_create_session(Context& context) override {
    weights_by_count_.clear();
    node_.pass_over(context);
    epoch_is_replayed_ = context.finished_epochs() < context.epoch_num();
    const auto reading = context.metrics().latest(metric_);
    if (context.branched()) {  // the other run's scores may be of other data
      queue_.clear();
      readings_ = reading ? reading->count : 0;
    }
    const bool can_read_node = context.find(metric_) && (has_period(context) || context.has_epochs() ||
                                                         !context.max_steps() || node_.is_occasional(context));
    if (!reading && !is_declared(context) && !can_read_node && context.declarations().complete()) {
      throw NotFoundError(complaint(context));
    }
    // A watcher that is new to a resumed run has not seen the weights of a restored reading.
    if (reading && readings_ == 0 && reading->step != context.step()) readings_ = reading->count;
    collect(context, false);
    ask_for_tick(context);
  }

  void before_epoch(Context& context) override { node_.pass_over(context); }

  /// Several workers have yet to share what was published since the last step.
  SessionRunArgs<B> before_run(Context& context) override {
    if (std::exchange(epoch_is_replayed_, false)) node_.pass_over(context);
    if (context.worker_count() == 1) collect(context, true);
    ask_for_tick(context);
    if (source_ == Source::tag || !reads_node(context, false)) return {};
    return node_.before_run(context);
  }

  void after_run(Context& context, const SessionRunValues<B>& values) override {
    has_trained_ = true;
    if (source_ == Source::tag || context.declarations().is_published(metric_)) return;
    const News news = node_.after_run(context, values);
    if (news == News::possible_reading) first_update_ = reading_of_now(context, *node_.peek(), true);
    if (news == News::reading) take_from_node(context, true);
    if (news != News::possible_reading && context.step() > first_update_.step) first_update_ = {};
    ask_for_tick(context);
  }

  void after_step(Context& context) override {
    collect(context, false);
    if (!has_period(context) && has_new_evaluation(context)) warn_if_missing(context);
    ask_for_tick(context);
  }

  void trigger_epoch(Context& context) override {
    if (std::exchange(epoch_is_replayed_, false)) node_.pass_over(context);
    collect(context, false);
    if (has_period(context)) return;
    if (has_new_evaluation(context)) warn_if_missing(context);
    has_asked_for_news_ = false;
    context.request_tick();
  }

  void after_loop(Context& context) override {
    collect(context, false);
    ask_for_tick(context);
  }

  void end(Context& context) override {
    collect(context, false);
    ask_for_tick(context);
    if (context.metrics().latest(metric_) || source_ != Source::unbound || !has_trained_) return;
    if (context.stop_reason() == Reason::diverged || node_.peek()) return;
    const bool ran_its_course = context.stop_reason() == Reason::end_of_input || context.steps_remaining() == 0;
    const bool is_unknown = !is_declared(context) && !context.find(metric_);
    if (context.stop_reason() == Reason::finished || (ran_its_course && is_unknown)) {
      throw NotFoundError(complaint(context));
    }
    if (!has_warned_) context.log().warn("{} had nothing to act on: {}", watcher_, complaint(context));
  }

 private:
  /// Checkpoints store these numbers.
  enum class Source { unbound = 0, tag = 1, node = 2 };
  struct Place {
    std::int64_t step = -1;
    std::int64_t epoch = 0;
  };

  static bool has_period(const Context& context) { return !context.period().empty(); }

  bool is_declared(const Context& context) const {
    return context.declarations().is_published(metric_) || context.declarations().is_mirrored(metric_);
  }

  bool reads_node(const Context& context, bool period_ends) {
    if (!node_.exists(context) || (source_ != Source::node && context.declarations().is_published(metric_)))
      return false;
    return period_ends || has_period(context) || context.has_epochs() || node_.is_occasional(context);
  }

  void ask_for_tick(Context& context) {
    if (queue_.empty() || has_period(context)) return;
    has_asked_for_news_ = true;
    context.request_tick();
  }

  // Gathering readings

  /// The caller may go on to change the weights before any hook is called, and workers share a value only later.
  void copy_weights(const Context& context, const MetricReading& reading) {
    const bool is_alone = context.worker_count() == 1;
    if (source_ == Source::node || (is_alone && reading.origin != MetricOrigin::caller)) return;
    if (!wants_weights_(is_alone ? std::optional(reading.value) : std::nullopt)) return;
    weights_by_count_[reading.count] = owned(context.scored_weights());
  }

  /// `update_follows` is true where the weights may change before the savers act.
  Reading reading_of_now(const Context& context, double value, bool update_follows) const {
    const bool needs_copy = (update_follows || has_period(context)) && wants_weights_(value);
    return {value, context.step(), needs_copy ? owned(context.scored_weights()) : StateDict()};
  }

  void collect(Context& context, bool update_follows) {
    collect_tag(context, update_follows);
    if (source_ == Source::tag || context.declarations().is_published(metric_)) return;
    if (node_.look(context) == News::reading) take_from_node(context, update_follows);
  }

  void collect_tag(Context& context, bool update_follows) {
    const auto latest = context.metrics().latest(metric_);
    if (!latest || latest->count == readings_) return;
    const std::int64_t unread = latest->count - std::exchange(readings_, latest->count);
    // What only records the node's value must not change what is watched.
    const bool is_the_metric = latest->origin != MetricOrigin::training || !reads_node(context, false);
    if (source_ == Source::unbound && is_the_metric) source_ = Source::tag;
    std::map<std::int64_t, StateDict> copies = std::exchange(weights_by_count_, {});
    if (source_ != Source::tag) return;
    for (const MetricReading& each : newest_readings(context, has_period(context) ? 1 : unread)) {
      if (each.origin == MetricOrigin::evaluation && repeats_last_score(context, each.step)) continue;
      Reading reading{each.value, each.step};
      if (const auto copy = copies.find(each.count); copy != copies.end()) reading.weights = std::move(copy->second);
      if (reading.weights.empty() && each.step == context.step()) {
        reading = reading_of_now(context, each.value, update_follows);
      }
      enqueue(context, std::move(reading));
    }
  }

  /// As far as the sinks have not taken them, but always the last.
  const std::vector<MetricReading>& newest_readings(const Context& context, std::int64_t count) {
    std::vector<MetricReading>& found = newest_;
    found.assign(1, *context.metrics().latest(metric_));
    const auto records = context.metrics().pending();
    bool has_passed_last = false;
    for (auto record = records.rbegin(); record != records.rend() && std::ssize(found) < count; ++record) {
      if (record->kind != MetricKind::scalar || record->tag != metric_) continue;
      if (has_passed_last)
        found.insert(found.begin(), {record->value, record->step, found[0].count - 1, record->origin});
      has_passed_last = true;
    }
    return found;
  }

  void take_from_node(Context& context, bool update_follows) {
    const std::optional<double> value = node_.take(context);
    if (!value) return;
    source_ = Source::node;
    Reading reading = first_update_.step > 0 && first_update_.step < context.step()
                          ? std::exchange(first_update_, {})
                          : reading_of_now(context, *value, update_follows);
    reading.value = *value;
    enqueue(context, std::move(reading));
  }

  void end_period_of_node(Context& context) {
    if (repeats_last_score(context, context.step())) return;
    const std::optional<double> value = node_.end_period(context);
    if (!value) return;
    source_ = Source::node;
    first_update_ = {};
    enqueue(context, {*value, context.step()});
  }

  /// Where gradients are accumulated over more than an epoch, the same weights are scored again. That is no news.
  bool repeats_last_score(const Context& context, std::int64_t step) {
    const bool repeats =
        context.counts_steps() && last_scored_.step == step && last_scored_.epoch != context.epoch_num();
    last_scored_ = {step, context.epoch_num()};
    return repeats;
  }

  /// A period, or a wrapper that holds the ticks back, leaves only the newest.
  void enqueue(const Context& context, Reading&& reading) {
    const bool was_held_back = has_asked_for_news_ && !queue_.empty() && queue_.back().step < reading.step;
    if (has_period(context) || was_held_back) queue_.clear();
    queue_.push_back(std::move(reading));
  }

  // A name that is wrong

  static bool has_new_evaluation(const Context& context) {
    for (const MetricRecord& record : context.metrics().pending()) {
      const bool is_below_the_loop = record.origin == MetricOrigin::caller && context.closes_epoch();
      if (record.kind == MetricKind::scalar && (record.origin == MetricOrigin::evaluation || is_below_the_loop))
        return true;
    }
    return false;
  }

  /// A piece that has declared nothing may yet publish the name.
  void warn_if_missing(const Context& context) {
    if (has_warned_ || context.metrics().latest(metric_) || is_declared(context) || context.find(metric_)) return;
    has_warned_ = context.is_chief();
    context.warn_once("{} at step {}: {} (if it comes later, declare it or give 'every' its period)", watcher_,
                      context.step(), complaint(context));
  }

  std::string complaint(const Context& context) const {
    if (context.find(metric_) && !context.has_epochs() && !has_period(context)) {
      return fmt::format("no metric '{}'; to watch the node of that name without epochs, give 'every'", metric_);
    }
    std::vector<std::string> tags = context.metrics().tags();
    for (std::string& tag : context.declarations().tags()) {
      if (tag == metric_) return fmt::format("'{}' was never published; its period is longer than the run", tag);
      if (!context.metrics().latest(tag)) tags.push_back(std::move(tag));
    }
    return fmt::format("no metric '{}'; {}", metric_, suggest(metric_, tags));
  }

  std::string metric_;
  bool each_run_;
  bool has_period_ = false;
  std::string watcher_;
  std::function<bool(std::optional<double>)> wants_weights_;

  Source source_ = Source::unbound;
  NodeReadings<B> node_;
  /// How many had been published under the tag when it last looked.
  std::int64_t readings_ = 0;
  std::map<std::int64_t, StateDict> weights_by_count_;
  /// What the run's first update has published, until the second shows whether every update does.
  Reading first_update_;
  std::vector<Reading> queue_;
  /// These two only keep their memory, so that a reading in every step allocates nothing.
  std::vector<Reading> taken_;
  std::vector<MetricReading> newest_;
  Place last_scored_;

  /// The coming tick is for the queue alone, and ends no period.
  bool has_asked_for_news_ = false;
  bool epoch_is_replayed_ = false;
  bool has_trained_ = false;
  bool has_warned_ = false;
};

}  // namespace tenter::detail
