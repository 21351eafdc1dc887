// Shows how far the epoch or the run has come, how fast, and some live scalars.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/callback.hpp"
#include "tenter/core/detail/node_list.hpp"
#include "tenter/core/detail/suggest.hpp"
#include "tenter/stock/detail/scalar_means.hpp"
#include "tenter/stock/print/detail/progress_line.hpp"

namespace tenter {

struct ProgressBarOptions {
  /// Scalars to show, under the last part of their names. They join a step's first run when a refresh is due.
  std::vector<NodeName> names{};
  /// The least time between two refreshes; zero means every step.
  Seconds refresh_interval{0.1};
  /// The least time between two lines, where the output is not a terminal.
  Seconds line_interval{10};
  /// Shows the means since the bar opened, or for a whole run since the last hundredth step, in place of the newest
  /// values. They then join every run, and with no `names` "loss" is shown if there is one.
  bool means = false;
};

/// One bar an epoch, or one for the whole of a bare session or of a run that `max_steps` alone limits. Each ends as a
/// line that stays. Only the chief draws.
///
///     epoch 3/12  [=====>         ]   44% 210/469  412 steps/s  0.6s left  loss=0.3871
///
/// It fits the terminal's width, and stays below log lines. Where the output is not a terminal it writes a plain line
/// every `line_interval`. After the first 20 epochs, at most one a second leaves its line.
template <class B = Graph>
class ProgressBar : public Callback<B> {
 public:
  using Options = ProgressBarOptions;
  explicit ProgressBar(Options options = {}) : options_(std::move(options)) {
    if (!(options_.refresh_interval >= Seconds(0) && options_.line_interval >= Seconds(0))) {
      throw ValueError("ProgressBar: refresh_interval ({} s) and line_interval ({} s) cannot be negative",
                       options_.refresh_interval.count(), options_.line_interval.count());
    }
  }

  void declare(Declarations& declarations) override {
    declarations.role(Role::progress_bar);
    declarations.nothing_else(*this);
  }
  bool chief_only() const override { return false; }

  void setup_graph() override {
    if (options_.means) means_.open(this->context(), options_.names);
    if (!options_.means) nodes_ = this->get_tensors_maybe_in_tower(options_.names);
    open_ = accumulates_ = withholds_line_ = false;
    closing_lines_ = 0;
    session_start_ = last_line_ = now();
  }

  void before_train() override { close(); }

  void before_epoch() override {
    if (!this->context().is_chief()) return;
    if (!open_ || !spans_the_run()) open();
    draw();
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (!context.is_chief()) return {};
    if (!open_) open();
    const bool starts_refresh = !asked_ && begin_step(context);
    if (options_.means) return {means_.fetches()};
    if (starts_refresh) return {nodes_};
    return {};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    if (options_.means && context.is_chief()) return means_.add(context, values);
    if (values.empty()) return;
    values_.clear();
    for (std::size_t i = 0; i < values.size(); ++i) values_.push_back(values[i]);
  }

  void trigger_step() override {
    if (std::exchange(asked_, false) && this->global_step() == step_before_) accumulates_ = true;
    if (!open_) return;
    done_ = position();
    if (std::exchange(refreshing_, false)) draw();
  }

  void after_epoch() override {
    if (!spans_the_run()) close();
  }
  void end(SessionRunContext<B>&) override { close(); }

  void after_train() override {
    close();
    if (withholds_line_) write_closing_line();
  }

 private:
  /// This many epochs get their closing line however short they are; after that, one a second does.
  static constexpr double free_closing_lines = 20;

  Seconds now() const { return this->context().clock().now(); }

  bool spans_the_run() const {
    return !this->context().has_epochs() || (this->context().max_steps() && !this->context().max_epoch());
  }
  /// A whole run with a step limit is measured in global steps; all else in the steps of the loop.
  bool follows_limit() const { return spans_the_run() && this->context().steps_remaining() != INT64_MAX; }
  std::int64_t position() const { return follows_limit() ? this->global_step() : this->local_step() + 1; }
  std::optional<std::int64_t> total() const {
    if (follows_limit()) return this->global_step() + this->context().steps_remaining();
    return this->context().steps_per_epoch();
  }
  bool ends_bar(const SessionRunContext<B>& context) const {
    return (context.ends_epoch() && !spans_the_run()) ||
           context.next_step() - context.step() >= context.steps_remaining();
  }

  /// Returns whether the step will end with a refresh.
  bool begin_step(const SessionRunContext<B>& context) {
    constexpr std::int64_t steps_of_a_mean = 100;
    if (spans_the_run() && detail::crossed(steps_of_a_mean, step_before_, context.step())) forget_means();
    asked_ = true;
    step_before_ = context.step();
    const Seconds time = context.clock().now();
    refreshing_ = time >= next_refresh_ || ends_bar(context);
    if (refreshing_) next_refresh_ = time + options_.refresh_interval;
    return refreshing_;
  }

  void forget_means() {
    for (auto& scalar : means_.all()) scalar.mean = {};
  }

  /// In `before_epoch`, or where there is none, in the first `before_run`.
  void open() {
    const bool within_step = this->local_step() >= 0;
    first_ = done_ = position() - (within_step && !follows_limit() ? 1 : 0);
    start_ = next_refresh_ = now();
    open_ = true;
    asked_ = refreshing_ = false;
    values_.clear();
    forget_means();
  }

  void draw() {
    const bool is_at_an_end = done_ == first_ || done_ == total();
    if (withholds_line_ && is_at_an_end && start_ - last_draw_ < options_.refresh_interval) return;
    last_draw_ = start_;
    Log& log = this->context().log();
    if (const int columns = log.columns(); columns > 0) return log.set_status(line(columns, false));
    if (done_ == first_ || done_ == total() || now() - last_line_ < options_.line_interval) return;
    last_line_ = now();
    log.info("{}", line(0, false));
  }

  void close() {
    if (!std::exchange(open_, false)) return;
    end_ = now();
    withholds_line_ = true;
    if (closing_lines_ < free_closing_lines + (end_ - session_start_).count()) write_closing_line();
  }

  void write_closing_line() {
    Log& log = this->context().log();
    const int columns = log.columns();
    if (columns > 0) log.set_status("");
    withholds_line_ = false;
    ++closing_lines_;
    last_line_ = end_;
    log.info("{}", line(columns, true));
    values_.clear();
  }

  std::string line(int columns, bool closing) const {
    const SessionRunContext<B>& context = this->context();
    detail::Progress progress{.done = done_,
                              .total = total(),
                              .timed = done_ - first_,
                              .elapsed = (closing ? end_ : now()) - start_,
                              .closing = closing};
    if (accumulates_ && !follows_limit() && context.step() > 0) progress.step = context.step();
    if (context.has_epochs()) progress.title = fmt::format("epoch {}", context.epoch_num());
    if (context.max_epoch()) progress.title += fmt::format("/{}", *context.max_epoch());
    for (const auto& scalar : means_.all()) {
      const std::optional<double> mean = scalar.mean.get();
      if (mean)
        progress.values.push_back(fmt::format("{}={:.4g}", detail::printable(detail::base_name(scalar.name)), *mean));
    }
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const std::string label = detail::printable(detail::base_name(detail::bare_name(options_.names[i])));
      const Tensor value = B::to_host(values_[i]);
      if (!value.has_value() && context.publication(nodes_[i])) continue;
      progress.values.push_back(value.size() == 1 ? fmt::format("{}={:.4g}", label, value.scalar())
                                                  : fmt::format("{}={}", label, to_string(value, 4)));
    }
    return detail::progress_line(std::move(progress), columns);
  }

  Options options_;
  std::vector<detail::NodeOf<B>> nodes_;
  std::vector<detail::ValueOf<B>> values_;
  detail::ScalarMeans<B> means_;

  bool open_ = false;
  /// Whether this step has had its first run, and whether it ends with a refresh.
  bool asked_ = false;
  bool refreshing_ = false;
  /// Some pass of the loop has made no update.
  bool accumulates_ = false;
  std::int64_t step_before_ = 0;
  std::int64_t first_ = 0;
  std::int64_t done_ = 0;
  Seconds start_{};
  Seconds end_{};
  /// The start of the last bar that was drawn.
  Seconds last_draw_{};
  Seconds next_refresh_{};

  Seconds session_start_{};
  Seconds last_line_{};
  double closing_lines_ = 0;
  /// The newest closing line was not printed.
  bool withholds_line_ = false;
};

}  // namespace tenter
