// How far an input that is read in passes has come, and the arithmetic of its batches. `Batches` and `Loader` share it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/core/state.hpp"
#include "tenter/data/detail/shuffle.hpp"

namespace tenter::detail {

/// Which examples each batch holds. Batches are numbered from 0, across passes.
class BatchPlan {
 public:
  struct Settings {
    std::int64_t examples = 0;
    std::int64_t size = 0;
    bool shuffle = false;
    std::uint64_t seed = 0;
    bool drop_last = false;
    std::optional<std::int64_t> passes{};
  };

  /// This worker's stretch of the order of a pass.
  struct Share {
    std::int64_t first = 0;
    std::int64_t count = 0;
    /// Its examples over the mean of all workers'.
    double weight = 1;
  };

  BatchPlan() = default;
  BatchPlan(std::string_view owner, const Settings& settings);

  const Settings& settings() const { return settings_; }
  std::int64_t per_pass() const { return per_pass_; }
  /// Each batch is split over the workers.
  void shard(int rank, int workers);

  Share share_of(std::int64_t first, std::int64_t count) const;
  /// Also arranges the order of the batch's pass, for `example`.
  Share select(std::int64_t batch);
  /// The example at a place in the order of the pass that was selected last.
  std::int64_t example(std::int64_t place) const {
    if (!settings_.shuffle) return place;
    if (computes_order_) return shuffled_place(place, settings_.examples, settings_.seed, arranged_pass_);
    return order_[static_cast<std::size_t>(place)];
  }

  /// Refuses a checkpoint whose batch numbers would mean something else.
  void state(State& state, bool keeps_seed = true);

 private:
  bool is_too_large_for_table() const { return settings_.shuffle && settings_.examples > largest_shuffle_table; }
  void visit_kind_of_shuffle(State& state);

  Settings settings_;
  std::int64_t per_pass_ = 0;
  bool computes_order_ = false;
  /// Empty if the order is computed.
  std::vector<std::int64_t> order_;
  std::int64_t arranged_pass_ = -1;
  std::int64_t rank_ = 0;
  std::int64_t workers_ = 1;
};

/// The number of the next batch.
class InputCursor {
 public:
  std::int64_t next() const { return taken_; }
  void advance() { ++taken_; }

  /// In `begin`.
  void reset() {
    taken_ = unplaced;
    first_ = 0;
  }

  void state(State& state) {
    state("taken", taken_);
    state("first", first_);
  }

  /// In `after_create_session`. Without a checkpoint, a model that has trained already goes on with the pass that one
  /// long run would have come to, and does not see the first shuffle again.
  template <class B>
  void place(const SessionRunContext<B>& context, const BatchPlan& plan) {
    if (taken_ != unplaced) return;
    if (context.restored()) {
      first_ = 0;
    } else if (context.finished_epochs() > 0) {
      first_ = context.finished_epochs() * context.steps_per_epoch().value_or(plan.per_pass());
    } else {
      first_ = (context.step() + plan.per_pass() - 1) / plan.per_pass() * plan.per_pass();
    }
    taken_ = first_;
  }

  /// The number of the batch after the last, if `passes` sets one.
  std::optional<std::int64_t> end(const BatchPlan& plan) const;
  bool used_up(const BatchPlan& plan) const { return taken_ >= end(plan).value_or(INT64_MAX); }

  /// In `before_run`.
  void throw_if_used_up(const BatchPlan& plan) const {
    if (used_up(plan)) throw OutOfRangeError(end_message(plan));
  }
  /// Ends the input without an exception, where that is known ahead of a run.
  template <class B>
  void stop_if_used_up(SessionRunContext<B>& context, const BatchPlan& plan) const {
    if (used_up(plan)) context.request_stop(end_message(plan), Reason::end_of_input);
  }

 private:
  static constexpr std::int64_t unplaced = -1;
  static std::string end_message(const BatchPlan& plan);

  std::int64_t taken_ = unplaced;
  /// Where this input began, from which `passes` counts.
  std::int64_t first_ = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY BatchPlan::BatchPlan(std::string_view owner, const Settings& settings) : settings_(settings) {
  if (settings.size < 1) throw ValueError("{}: the batch size must be at least 1, not {}", owner, settings.size);
  if (settings.passes.value_or(0) < 0) throw ValueError("{}: passes is negative ({})", owner, *settings.passes);
  per_pass_ =
      settings.examples / settings.size + (settings.examples % settings.size != 0 && !settings.drop_last ? 1 : 0);
  if (per_pass_ < 1) throw ValueError("{}: {} rows make no batch of {}", owner, settings.examples, settings.size);
  computes_order_ = is_too_large_for_table();
}

TENTER_BODY void BatchPlan::shard(int rank, int workers) {
  rank_ = rank;
  workers_ = workers;
}

TENTER_BODY BatchPlan::Share BatchPlan::select(std::int64_t batch) {
  if (const std::int64_t pass = batch / per_pass_; settings_.shuffle && pass != arranged_pass_) {
    order_.resize(computes_order_ ? 0 : static_cast<std::size_t>(settings_.examples));
    shuffled_order(order_, settings_.seed, pass);
    arranged_pass_ = pass;
  }
  const std::int64_t first = batch % per_pass_ * settings_.size;
  return share_of(first, std::min(settings_.size, settings_.examples - first));
}

TENTER_BODY BatchPlan::Share BatchPlan::share_of(std::int64_t first, std::int64_t count) const {
  const std::int64_t own = count / workers_ + (rank_ < count % workers_ ? 1 : 0);
  // A worker that is left without an example must make the run all the same. It repeats one, which counts for nothing.
  if (own == 0) return {first + count - 1, 1, 0};
  return {first + rank_ * (count / workers_) + std::min(rank_, count % workers_), own,
          static_cast<double>(own * workers_) / static_cast<double>(count)};
}

TENTER_BODY void BatchPlan::state(State& state, bool keeps_seed) {
  const auto keep_unchanged = [&state](const char* field, const char* what, std::int64_t now) {
    std::int64_t saved = now;
    state(field, saved);
    if (saved == now) return;
    throw ValueError(
        "the checkpoint has {} {}, but this run has {}; go back to that, or branch into a new logdir with .start_from",
        what, saved, now);
  };
  keep_unchanged("size", "a batch size of", settings_.size);
  keep_unchanged("rows", "a data length of", settings_.examples);
  keep_unchanged("per_pass", "a number of batches a pass of", per_pass_);
  state.setting("shuffle", settings_.shuffle);
  if (keeps_seed) state.identity("the seed", settings_.seed);
  state.setting("passes", settings_.passes);
  if (is_too_large_for_table()) visit_kind_of_shuffle(state);
}

/// Earlier releases had a table for a set of any size, and their runs keep that order.
TENTER_COLD_BODY void BatchPlan::visit_kind_of_shuffle(State& state) {
  if (state.restoring()) {
    InputCursor saved;
    saved.state(state);
    const bool has_shuffled = saved.next() > 0 && !state.setting_changed("shuffle", true);
    computes_order_ = !has_shuffled;
    arranged_pass_ = -1;
  }
  state("computes_order", computes_order_);
}

TENTER_BODY std::optional<std::int64_t> InputCursor::end(const BatchPlan& plan) const {
  const std::optional<std::int64_t> passes = plan.settings().passes;
  if (!passes || *passes > (INT64_MAX - first_) / plan.per_pass()) return std::nullopt;
  return first_ + *passes * plan.per_pass();
}

TENTER_BODY std::string InputCursor::end_message(const BatchPlan& plan) {
  return fmt::format("pass {} was the last", *plan.settings().passes);
}

#endif

}  // namespace tenter::detail
