// The epoch loop, over a train op, a step function, or a loop that the user writes.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tenter/core/hook_host.hpp"
#include "tenter/core/step_context.hpp"
#include "tenter/train/ranges.hpp"

namespace tenter {

struct TrainerOptions {
  /// The number of the last epoch. If empty, training goes on until a hook stops it.
  std::optional<std::int64_t> max_epoch{};
  /// If empty, the length of the input (`Batches`), or of the user's own range.
  /// It counts passes of the loop, whether or not they make an update.
  std::optional<std::int64_t> steps_per_epoch{};
  /// A checkpoint overrides it.
  std::int64_t starting_epoch = 1;
  SessionOptions session{};
  /// The run is finished after this many updates, even amid an epoch. Alone, it needs no epochs.
  std::optional<std::int64_t> max_steps{};
};

/// If the model does not count its steps, every hooked run counts as one, as under `MaintainStepCounter`.
/// `add`, `session`, `stop_handle` and the like are in core/hook_host.hpp.
template <class B = Graph>
class Trainer : public HookHost<B> {
  using HookHost<B>::binding_, HookHost<B>::engine;

 public:
  using Options = TrainerOptions;

  /// Each step is one hooked run of `train_op`: a node, a name, or a list of them.
  Trainer(B& backend, std::type_identity_t<Fetches<B>> train_op, Options options) : Trainer(backend, options, false) {
    step_ = [op = std::move(train_op)](StepContext<B>& step) { step.run_with_hooks(op); };
    engine().set_caller_may_publish(binding_.state_is_the_users());
  }

  /// Each step is one call of `step`, which makes its own runs.
  template <std::invocable<StepContext<B>&> Step>
  Trainer(B& backend, Step step, Options options) : Trainer(backend, options, false) {
    step_ = std::move(step);
  }

  /// For a loop of the user's own, through `epochs()` and `steps()`.
  Trainer(B& backend, Options options) : Trainer(backend, options, true) {}

  // Each form is spelt out for a temporary, since braced arguments match no parameter pack.
  Trainer(B&& backend, const std::type_identity_t<Fetches<B>>&, const Options&) : Trainer(std::move(backend), {}) {}
  template <std::invocable<StepContext<B>&> Step>
  Trainer(B&& backend, const Step&, const Options&) : Trainer(std::move(backend), {}) {}
  Trainer(B&& backend, const Options&) : Trainer(backend, Options{}) {
    static_assert(sizeof(B) == 0, "a trainer does not own its model: keep the graph or loop in a variable");
  }

  /// Trains to the end and closes. An error reaches `cleanup` and `after_train`, and is then thrown on.
  Outcome train() {
    if (!step_) throw StateError("train() needs a train op or a step function; without one, loop over epochs()");
    StepContext<B> context(binding_);
    return engine().train([&] { step_(context); });
  }

  /// In place of training: restores the newest checkpoint, has every evaluator tick once, and closes. The results are
  /// in the log and in `metrics()`, and no file is written. The data may be other than the run's, but not the model.
  Outcome evaluate() { return engine().evaluate(); }

  /// `for (auto epoch : trainer.epochs())`: the numbers of the epochs that are left.
  /// An epoch's closing events follow the outer body. A stop on an epoch's last step closes that epoch first. What the
  /// code below the inner loop publishes is recorded after `max_steps`, and dropped after a roll-back.
  auto epochs() {
    if (step_) throw StateError("this trainer has a train op or a step function: call train()");
    engine().settle_epochs(true);
    return detail::EpochRange(own_loop_);
  }

  /// `for (auto step : trainer.steps())`: a run without epochs. `step` is the number of the update being made, from 1.
  /// Within a loop over `epochs()`, it makes as many steps as `steps_per_epoch`, `Batches` or a `Loader` gives an
  /// epoch.
  auto steps() {
    if (step_) throw StateError("this trainer has a train op or a step function: call train()");
    const bool has_counted_epoch = own_loop_.is_above_steps() && binding_.parts().position.planned_epoch_length();
    if (!has_counted_epoch) engine().settle_epochs(false);
    return detail::UpdateRange(own_loop_);
  }

  /// `for (auto& batch : trainer.steps(range))`: each pass of the body is one step, with the hooks around it.
  /// It takes whatever a `for` loop takes, once an epoch. For a range with no `size()`, give `steps_per_epoch`:
  /// otherwise the first epoch's bar has no total, and each batch is read before the step ahead of it is saved.
  template <class Range>
  auto steps(Range&& range) {
    return detail::StepRange<Range>(own_loop_, std::forward<Range>(range));
  }

  /// For a library that owns the loop and calls back after each iteration. This restores the checkpoint, if there is
  /// one. False if nothing is left to do.
  [[nodiscard]] bool start() {
    if (step_) throw StateError("this trainer has a train op or a step function: call train()");
    engine().settle_epochs(false);
    if (std::exchange(has_started_, true)) throw StateError("start() has been called already");
    return own_loop_.next_callback();
  }

  /// In that callback, once the tracked state holds the iteration's result. False if the library is to stop. Call
  /// `close()` when it has returned, for whatever reason.
  [[nodiscard]] bool step_done() {
    if (!has_started_) throw StateError("step_done() needs start() first, which restores the checkpoint");
    return own_loop_.next_callback();
  }

  /// Gives the hooks a value that is at hand, under a name that they can fetch.
  template <class Value>
  void publish(std::string_view name, Value&& value) {
    this->backend().publish(name, std::forward<Value>(value));
  }

  /// In the user's own loop: this pass makes no update (it only accumulates), so the global step stays.
  void hold_step() { own_loop_.hold_step(); }

  /// Ends the user's own loop. A second call only returns the outcome.
  Outcome close() { return own_loop_.close(); }

  std::int64_t epoch_num() { return binding_.context().epoch_num(); }
  std::int64_t local_step() { return binding_.context().local_step(); }

 private:
  Trainer(B& backend, Options& options, bool own_loop)
      : HookHost<B>(backend, std::move(options.session)),
        own_loop_(engine(), binding_, binding_.parts(), binding_.session().options()) {
    binding_.parts().position.follow(
        {options.starting_epoch, options.max_epoch, options.steps_per_epoch, options.max_steps, own_loop});
    binding_.context().count_runs();
  }

  std::function<void(StepContext<B>&)> step_;
  detail::OwnLoop own_loop_;
  bool has_started_ = false;
};

}  // namespace tenter
