// The base of callbacks that act on a metric: it hands them each reading once, and notices a name that is wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/cadence.hpp"
#include "tenter/core/callback.hpp"
#include "tenter/core/detail/suggest.hpp"

namespace tenter::detail {

/// With no period it looks after every step and epoch. While nothing has been published under the name, a node of
/// that name stands in: it is read once a period, or else once an epoch, by a side run with the last run's feeds.
template <class B>
class MetricWatcher : public Callback<B> {
 public:
  Stage stage() const override { return Stage::decide; }
  bool chief_only() const override { return false; }
  bool needs_steps() const override { return cadence_.needs_steps(); }
  bool needs_epochs() const override { return cadence_.needs_epochs(); }

  void state(State& state) override {
    state("cadence", cadence_);
    state("readings", readings_);
  }

  void setup_graph() override {
    cadence_.reset();
    readings_ = 0;
    trained_ = false;
  }

  void before_train() override {
    cadence_.start(this->context());
    older_records_ = 0;
    evaluations_ = this->context().evaluations();
    // A watcher that is new to a resumed run has not seen the weights of a restored reading.
    const auto reading = latest();
    if (reading && readings_ == 0 && !has_period() && reading->step != this->global_step()) readings_ = reading->count;
    if (!has_period()) take_reading();
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    trained_ = true;
    const bool read_soon = cadence_.due(context) || context.steps_per_epoch() == context.local_step() + 1;
    if (read_soon && !latest() && context.find(metric_)) feeds_ = context.feeds();
  }

  void trigger_step() override {
    if (!has_period()) look(false);
    if (cadence_.due(this->context())) trigger();
    older_records_ = this->context().metrics().pending().size();
  }

  void trigger_epoch() override {
    if (!has_period() || cadence_.due_epoch(this->context())) trigger();
    older_records_ = 0;
    evaluations_ = this->context().evaluations();
    feeds_.reset();
  }

  void trigger() override {
    look(true);
    cadence_.mark(this->context());
  }

  void end(SessionRunContext<B>& context) override {
    if (!has_period()) take_reading();
    if (latest() || !trained_ || (cadence_.last_step() && context.find(metric_))) return;
    if (context.stop_reason() == Reason::finished) throw NotFoundError(complaint());
    context.log().warn("{} had nothing to act on: {}", this->name(), complaint());
  }

 protected:
  MetricWatcher(std::string_view owner, std::string metric, const Every& every)
      : metric_(std::move(metric)), cadence_(every.empty() ? Cadence() : Cadence(every, owner)) {
    if (metric_.empty()) throw ValueError("{}: 'metric' is empty; name the one to watch", owner);
  }

  /// `step` is the one that the value was published at.
  virtual void on_reading(double value, std::int64_t step) = 0;
  const std::string& metric() const { return metric_; }

 private:
  bool has_period() const { return !cadence_.every().empty(); }
  std::optional<MetricReading> latest() const { return this->context().metrics().latest(metric_); }

  void take_reading() {
    const auto reading = latest();
    if (reading && std::exchange(readings_, reading->count) != reading->count)
      on_reading(reading->value, reading->step);
  }

  void look(bool triggered) {
    if (latest()) return take_reading();
    SessionRunContext<B>& context = this->context();
    const bool overdue = has_period() || evaluation_passed(triggered);
    if (!triggered && !overdue) return;
    if (const auto node = context.find(metric_)) {
      if (triggered) on_reading(fetch(*node), context.step());
    } else if (overdue) {
      throw NotFoundError("{} (if it comes later than this, give 'every' its period)", complaint());
    }
  }

  /// Whether this step has published an evaluation: a scalar from an evaluation scope or from the epoch's closing
  /// events, or one whose name is a slip of the finger away.
  bool evaluation_passed(bool triggered) {
    const auto records = this->context().metrics().pending();
    const bool evaluated = std::exchange(evaluations_, this->context().evaluations()) != this->context().evaluations();
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (records[i].kind != MetricKind::scalar) continue;
      const bool from_closing = triggered && i >= older_records_;
      if (from_closing || (evaluated && !triggered) || edit_distance(records[i].tag, metric_) == 1) return true;
    }
    return false;
  }

  double fetch(const NodeOf<B>& node) {
    SessionRunContext<B>& context = this->context();
    const auto scope = context.evaluation_scope();
    return context.session().run(node, std::exchange(feeds_, std::nullopt).value_or(Feeds<B>())).scalar();
  }

  std::string complaint() const {
    return fmt::format("no metric '{}'; {}", metric_, suggest(metric_, this->context().metrics().tags()));
  }

  std::string metric_;
  Cadence cadence_;
  /// How many had been published when it last took one.
  std::int64_t readings_ = 0;
  std::optional<Feeds<B>> feeds_;
  /// How many records were pending before the epoch's closing events.
  std::size_t older_records_ = 0;
  std::int64_t evaluations_ = 0;
  bool trained_ = false;
};

}  // namespace tenter::detail
