// The base of callbacks that act on a metric: it hands them each reading once, and notices a name that is wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/suggest.hpp"
#include "tenter/stock/periodic.hpp"

namespace tenter {

/// Override `on_reading`, and `state` for your own fields. An override of another event calls this class's.
///
/// With no period every reading counts. The name is bound once: to the tag, if the caller, an evaluation or a piece
/// that declares it publishes that, and otherwise to a node of that name. A node is read once a period, or else once an
/// epoch, by a side run with the last run's feeds.
///
/// A reading that is published between two steps is read before the next update, so it goes with the weights that gave
/// it; among several workers, only after that update.
///
/// A name that matches nothing is a `NotFoundError`: before step one where a trainer runs a graph's train op and every
/// piece has declared its tags, and otherwise at the end, after one warning.
template <class B = Graph>
class MetricWatcher : public TriggeredCallback<B> {
 public:
  Stage stage() const override { return Stage::decide; }
  bool chief_only() const override { return false; }

  void kept_state(State& state) override {
    TriggeredCallback<B>::kept_state(state);
    state("readings", readings_);
    // The first format has no source: there, whatever had been read was the tag.
    if (state.restoring()) source_ = readings_ > 0 ? Source::tag : Source::unbound;
    state("source", source_);
  }

  void setup_graph() override {
    TriggeredCallback<B>::setup_graph();
    readings_ = 0;
    source_ = Source::unbound;
    trained_ = warned_ = false;
  }

  void before_train() override {
    SessionRunContext<B>& context = this->context();
    TriggeredCallback<B>::before_train();
    older_records_ = 0;
    evaluations_ = context.evaluations();
    const auto reading = latest();
    const bool reads_node = context.find(metric_) && (has_period() || context.has_epochs() || !context.max_steps());
    if (!reading && !is_declared() && !reads_node && context.declarations().complete()) {
      throw NotFoundError(complaint());
    }
    // A watcher that is new to a resumed run has not seen the weights of a restored reading.
    if (reading && readings_ == 0 && !has_period() && reading->step != context.step()) readings_ = reading->count;
    look(false);
  }

  /// What was published between two steps is read while the weights are still those that gave it. Several workers
  /// have yet to share it.
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (context.worker_count() == 1) look(false);
    return {};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    trained_ = true;
    const bool read_soon = this->cadence().due(context) || context.steps_per_epoch() == context.local_step() + 1;
    if (read_soon && source_ != Source::tag && context.find(metric_)) feeds_ = context.feeds();
  }

  void trigger_step() override {
    const bool evaluated = std::exchange(evaluations_, this->context().evaluations()) != this->context().evaluations();
    look(!evaluated);
    if (evaluated && !has_period() && has_scalar_from(0)) warn_if_missing();
    TriggeredCallback<B>::trigger_step();
    older_records_ = this->context().metrics().pending().size();
  }

  void trigger_epoch() override {
    if (!has_period() || this->cadence().due_epoch(this->context())) this->trigger();
    older_records_ = 0;
    evaluations_ = this->context().evaluations();
    feeds_.reset();
  }

  void tick(SessionRunContext<B>& context) override {
    bind(false);
    if (source_ == Source::tag) return take_readings();
    if (node_can_stand_in(true)) {
      source_ = Source::node;
      return on_reading(read_node(), context.step());
    }
    if (has_period() || has_scalar_from(older_records_)) warn_if_missing();
  }

  void end(SessionRunContext<B>& context) override {
    look(false);
    if (latest() || source_ != Source::unbound || !trained_) return;
    const bool ran_its_course = context.stop_reason() == Reason::end_of_input || context.steps_remaining() == 0;
    if (context.stop_reason() == Reason::finished || (ran_its_course && !is_declared() && !context.find(metric_))) {
      throw NotFoundError(complaint());
    }
    if (!warned_) context.log().warn("{} had nothing to act on: {}", this->name(), complaint());
  }

 protected:
  /// `owner` names the piece in errors.
  explicit MetricWatcher(std::string metric, const Every& every = {}, std::string_view owner = "a metric watcher")
      : TriggeredCallback<B>(every.empty() ? Cadence() : Cadence(every, owner)), metric_(std::move(metric)) {
    if (metric_.empty()) throw ValueError("{}: 'metric' is empty; name the one to watch", owner);
  }

  /// `step` is the one that the value was published at.
  virtual void on_reading(double value, std::int64_t step) = 0;
  const std::string& metric() const { return metric_; }

 private:
  /// Checkpoints store these numbers.
  enum class Source { unbound = 0, tag = 1, node = 2 };

  bool has_period() const { return !this->cadence().every().empty(); }
  std::optional<MetricReading> latest() const { return this->context().metrics().latest(metric_); }
  bool is_declared() const {
    return this->context().declarations().is_published(metric_) || this->context().declarations().is_mirrored(metric_);
  }
  bool node_can_stand_in(bool ticking) const {
    const SessionRunContext<B>& context = this->context();
    return (ticking || has_period() || context.has_epochs()) && context.find(metric_) &&
           (source_ == Source::node || !context.declarations().is_published(metric_));
  }
  bool has_scalar_from(std::size_t first) const {
    const auto records = this->context().metrics().pending();
    for (; first < records.size(); ++first) {
      if (records[first].kind == MetricKind::scalar) return true;
    }
    return false;
  }

  /// `amid_training` is true after a step in which nothing was evaluated.
  void look(bool amid_training) {
    bind(amid_training);
    if (source_ == Source::tag && !has_period()) take_readings();
  }

  /// An observer that records a node's value under its name must not change what is watched.
  void bind(bool amid_training) {
    if (source_ != Source::unbound) return;
    const auto reading = latest();
    if (!reading || reading->count == readings_) return;
    const SessionRunContext<B>& context = this->context();
    const bool mirrored = context.declarations().is_mirrored(metric_);
    std::string_view observer;
    for (const MetricRecord& record : context.metrics().pending()) {
      if (record.tag == metric_ && amid_training && context.worker_count() == 1) observer = record.publisher;
    }
    if ((!mirrored && observer.empty()) || !node_can_stand_in(false)) {
      source_ = Source::tag;
      if (!mirrored || !context.max_steps() || !context.find(metric_) || !context.is_chief()) return;
      if (context.declarations().is_published(metric_)) return;
      return context.log().warn("{} reads '{}' whenever a summary of it is recorded; give 'every' a period of its own",
                                this->name(), metric_);
    }
    readings_ = reading->count;
    if (mirrored || std::exchange(warned_, true)) return;
    context.log().warn(
        "{} watches the node '{}', not what {} publishes under that name; to watch that, declare the tag", this->name(),
        metric_, observer);
  }

  void take_readings() {
    const auto reading = latest();
    if (!reading || reading->count == readings_) return;
    const std::int64_t unread = reading->count - std::exchange(readings_, reading->count);
    if (unread > 1 && !has_period()) take_earlier_readings(static_cast<std::size_t>(unread));
    on_reading(reading->value, reading->step);
  }

  /// All but the last of the `count` newest, as far as the sinks have not taken them.
  void take_earlier_readings(std::size_t count) {
    std::vector<MetricReading> found;
    for (const MetricRecord& record : this->context().metrics().pending()) {
      if (record.kind == MetricKind::scalar && record.tag == metric_) found.push_back({record.value, record.step});
    }
    for (std::size_t i = 0; i + 1 < found.size(); ++i) {
      if (i + count >= found.size()) on_reading(found[i].value, found[i].step);
    }
  }

  /// The mean over the workers, so that all decide alike.
  double read_node() {
    SessionRunContext<B>& context = this->context();
    const auto scope = context.evaluation_scope();
    double value = context.session().run(metric_, std::exchange(feeds_, std::nullopt).value_or(Feeds<B>())).scalar();
    evaluations_ = context.evaluations();
    if (context.worker_count() > 1 && !this->chief_only())
      context.session().options().workers->weighted_average({&value, 1});
    return value;
  }

  /// After an evaluation, or at the watcher's own period. A piece that has declared nothing may yet publish the name.
  void warn_if_missing() {
    const SessionRunContext<B>& context = this->context();
    if (latest() || is_declared() || context.find(metric_) || !context.is_chief() || std::exchange(warned_, true))
      return;
    context.log().warn("{} at step {}: {} (if it comes later, declare it or give 'every' its period)", this->name(),
                       context.step(), complaint());
  }

  std::string complaint() const {
    if (this->context().find(metric_) && !this->context().has_epochs() && !has_period()) {
      return fmt::format("no metric '{}'; to watch the node of that name without epochs, give 'every'", metric_);
    }
    std::vector<std::string> tags = this->context().metrics().tags();
    for (std::string& tag : this->context().declarations().tags()) {
      if (tag == metric_) return fmt::format("'{}' was never published; its period is longer than the run", tag);
      if (!this->context().metrics().latest(tag)) tags.push_back(std::move(tag));
    }
    return fmt::format("no metric '{}'; {}", metric_, detail::suggest(metric_, tags));
  }

  std::string metric_;
  Source source_ = Source::unbound;
  /// How many had been published when it last looked.
  std::int64_t readings_ = 0;
  std::optional<Feeds<B>> feeds_;
  /// How many records were pending before the epoch's closing events.
  std::size_t older_records_ = 0;
  std::int64_t evaluations_ = 0;
  bool trained_ = false;
  bool warned_ = false;
};

}  // namespace tenter
