// The hook that every session has under `tenter verify`. It leaves a trace of each run, and ends the process.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/detail/batch_numbers.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/engine/hook_list.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/os/rehearsal.hpp"

namespace tenter::detail {

/// The trace is text, with these lines. RUN counts the hooked runs over all launches, from 1.
///
///     refused WHY
///     start RUN RESTORED
///     run RUN STEP MADE_UPDATE EPOCH STEPS_PER_EPOCH
///     KIND RUN DIGEST IS_REAL NORM COUNT SAMPLE... NAME     KIND is batch, value, rate, weight, state or metric
///     pass RUN                                              that run was the last of its pass of the loop
///     paused RUN
///     end RUN
class RehearsalTrace {
 public:
  void add(std::string_view kind, std::int64_t run, std::string_view name, const Tensor& value);
  /// The model's state, what `track` has given to the host, and the hyperparameters.
  void add_state(std::int64_t run, const Model& model, HookList& hooks, const Hyperparameters& hyperparameters);
  void add_metrics(std::int64_t run, std::span<const MetricRecord> records);
  /// Writes what has been added, and then this line.
  void write(const std::string& line);

  /// Only one session of a process is rehearsed.
  static inline std::atomic<bool> is_taken = false;
  /// That session has failed, and no other may train in its place.
  static inline std::atomic<bool> has_failed = false;

 private:
  std::string text_;
};

/// It is the first hook, so the process ends before any other hears of the end. Only the chief leaves a trace.
template <class B>
class Rehearsal final : public SessionRunHook<B> {
  using Context = SessionRunContext<B>;

 public:
  Rehearsal(const Model& model, HookList& hooks) : model_(model), hooks_(hooks) {}

  std::string name() const override { return "tenter verify"; }
  Stage stage() const override { return Stage::input; }
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  void state(State& state) override {
    state.per_worker("runs", runs_, ShareOut::chief);
    state.per_worker("steps", steps_, ShareOut::chief);
  }

  void begin(Context& context) override {
    if (RehearsalTrace::has_failed) end_rehearsal();
    is_helper_ = !context.is_chief() && !context.only_evaluates();
    traces_ = context.is_chief() && !context.only_evaluates() && !RehearsalTrace::is_taken.exchange(true);
    if (traces_) rehearsed_batch = &batch_;
  }

  void after_create_session(Context& context) override {
    if (!traces_) return;
    if (!context.declarations().has_any(Role::saver)) {
      trace_.write("refused its first trainer or session has no saver; call add_defaults, or add CheckpointSaverHook");
      end_rehearsal();
    }
    // The losses that another piece fetches in the training run. Any other node might lack its feeds.
    losses_.clear();
    for (const std::string& tag : context.declarations().tags()) {
      const auto node = context.declarations().is_mirrored(tag) ? context.find(tag) : std::nullopt;
      if (node && !context.publication(*node) && tag.find("loss") != std::string::npos) losses_.push_back(*node);
    }
    trace_.write(fmt::format("start {} {:d}", runs_, context.restored()));
  }

  SessionRunArgs<B> before_run(Context& context) override {
    step_before_run_ = context.step();
    return {losses_};
  }

  void after_run(Context& context, const SessionRunValues<B>& values) override {
    if (!traces_) return;
    ++runs_;
    steps_ += context.step() - step_before_run_;
    if (!batch_.empty()) trace_.add("batch", runs_, "", Tensor::of({std::ssize(batch_)}, batch_));
    for (const Feed<B>& feed : context.feeds()) trace_.add("batch", runs_, feed.name(), B::to_host(feed.value));
    for (std::size_t i = 0; i < losses_.size(); ++i) trace_.add("value", runs_, losses_[i].name(), values.tensor(i));
    add_published_values(context);
    trace_.add_state(runs_, model_, hooks_, context.hyperparameters());
    trace_.write(fmt::format("run {} {} {:d} {} {}", runs_, context.step(), context.step() > step_before_run_,
                             context.has_epochs() ? context.epoch_num() : 0, context.steps_per_epoch().value_or(0)));

    const RehearsalPlan& plan = *rehearsal_plan();
    if (steps_ >= plan.steps) end(context);
    if (plan.pause_after_run > 0 && runs_ >= plan.pause_after_run) context.request_stop("", Reason::preempted);
  }

  void after_step(Context&) override {
    if (traces_) trace_.write(fmt::format("pass {}", runs_));
  }
  void write(Context&, std::span<const MetricRecord> records) override {
    if (traces_) trace_.add_metrics(runs_, records);
  }
  void suspend(Context&) override {
    if (!traces_) return;
    is_paused_ = true;
    trace_.write(fmt::format("paused {}", runs_));
  }

  void after_loop(Context& context) override { end(context); }
  void end(Context& context) override {
    if (!traces_) return;
    trace_.write(context.stop_reason() == Reason::diverged
                     ? fmt::format("refused it diverges at step {}", context.step())
                     : fmt::format("end {}", runs_));
    end_rehearsal();
  }

  /// The last save is over by now.
  void cleanup(const Outcome& outcome) override {
    if (traces_ && outcome.reason == Reason::failed && outcome.who == the_caller) {
      // Only the program can say what its exception was.
      RehearsalTrace::has_failed = true;
      rehearsed_batch = nullptr;
      return;
    }
    if (traces_ && outcome.reason == Reason::failed) {
      trace_.write(fmt::format("refused {}", to_string(outcome)));
    } else if (is_paused_) {
      trace_.write(fmt::format("paused {}", runs_));  // again, with the metrics that were written since
    }
    if (traces_ || is_helper_) end_rehearsal();
  }

 private:
  void add_published_values([[maybe_unused]] const Context& context) {
    if constexpr (has_optional_member<B>("publication")) {
      for (const NodeInfo& info : context.backend().describe()) {
        const auto publication = context.publication(context.node(info.name));
        if (!publication || !publication->value || publication->count == publications_[info.name]) continue;
        publications_[info.name] = publication->count;
        trace_.add("value", runs_, info.name, B::to_host(*publication->value));
      }
    }
  }

  const Model& model_;
  HookList& hooks_;
  RehearsalTrace trace_;
  std::vector<NodeOf<B>> losses_;
  std::vector<double> batch_;
  std::map<std::string, std::int64_t> publications_;
  std::int64_t runs_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t step_before_run_ = 0;
  bool traces_ = false;
  /// A worker other than the chief.
  bool is_helper_ = false;
  bool is_paused_ = false;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <cmath>

#include "tenter/core/detail/machine_tags.hpp"
#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/detail/non_finite.hpp"

namespace tenter::detail {

TENTER_COLD inline std::string in_one_line(std::string_view text) {
  std::string line(text);
  std::replace(line.begin(), line.end(), '\n', ' ');
  return line + '\n';
}

TENTER_BODY void RehearsalTrace::add(std::string_view kind, std::int64_t run, std::string_view name,
                                     const Tensor& value) {
  if (!value.has_value() || measures_machine(name)) return;
  const bool is_real = value.dtype() == DType::float32 || value.dtype() == DType::float64;
  double squares = 0;
  const auto add_squares = [&](auto numbers) {
    for (const double number : numbers) squares += is_finite(number) ? number * number : 0;
  };
  if (value.dtype() == DType::float32) add_squares(value.values<float>());
  if (value.dtype() == DType::float64) add_squares(value.values<double>());
  const std::int64_t samples = std::min<std::int64_t>(value.size(), 16);
  text_ += fmt::format("{} {} {} {:d} {} {}", kind, run, digest(value), is_real, std::sqrt(squares), samples);
  for (std::int64_t i = 0; i < samples; ++i) {
    // An even spacing alone would stay within one column of a matrix.
    const std::int64_t stride = value.size() / samples;
    text_ += fmt::format(" {}", value.at(i * stride + i * 7919 % stride));
  }
  text_ += " " + in_one_line(name);
}

TENTER_COLD_BODY void RehearsalTrace::add_state(std::int64_t run, const Model& model, HookList& hooks,
                                                const Hyperparameters& hyperparameters) {
  const StateDict weights = state_of(model, StateScope::weights);
  for (const auto& [name, value] : state_of(model)) add(weights.contains(name) ? "weight" : "state", run, name, value);
  for (const HookSlot& slot : hooks.slots()) {
    if (!slot.name.starts_with("track(")) continue;  // the state of other hooks may derive from the clock
    StateDict fields;
    State visitor = State::saving_to(fields);
    slot.hook->state(visitor);
    for (const auto& [name, value] : fields) add("state", run, name.substr(name.find('/') + 1), value);
  }
  for (const Hyperparameter* rate : hyperparameters.rates()) {
    if (const std::optional<double> value = rate->value()) add("rate", run, rate->name(), *value);
  }
}

TENTER_COLD_BODY void RehearsalTrace::add_metrics(std::int64_t run, std::span<const MetricRecord> records) {
  for (const MetricRecord& record : records) {
    if (record.kind == MetricKind::scalar) add("metric", run, record.tag, record.value);
  }
}

TENTER_COLD_BODY void RehearsalTrace::write(const std::string& line) {
  append_to_trace(text_ + in_one_line(line));
  text_.clear();
}

}  // namespace tenter::detail

#endif
