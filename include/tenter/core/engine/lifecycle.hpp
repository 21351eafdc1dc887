// The life of a monitored session apart from its steps: opening, restoring, saving, failing and closing.
#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/context.hpp"
#include "tenter/core/detail/first_error.hpp"
#include "tenter/core/engine/hook_list.hpp"
#include "tenter/core/engine/merged_run.hpp"
#include "tenter/core/engine/run_state.hpp"
#include "tenter/core/engine/snapshot.hpp"
#include "tenter/core/engine/team.hpp"
#include "tenter/core/session.hpp"

namespace tenter::detail {

template <class B>
class Lifecycle {
 protected:
  using Hook = SessionRunHook<B>;
  using Slot = typename HookList<B>::Slot;
  /// The user's own state can be left half updated, and cannot be put back to its initial values.
  static constexpr bool state_is_the_users = requires(B & model) { model.tainted(); };

 public:
  Lifecycle(B& backend, SessionOptions options)
      : backend_(backend),
        session_(backend, std::move(options)),
        state_([this] { return context_.step(); }),
        merged_(backend),
        context_(session_, state_, merged_),
        hooks_(state_) {
    if (context_.worker_count() > 1) team_.emplace(*session_.options().workers, state_, session_.clock());
  }
  Lifecycle(const Lifecycle&) = delete;
  Lifecycle& operator=(const Lifecycle&) = delete;
  ~Lifecycle() {
    abandon(std::uncaught_exceptions() > exceptions_at_open_ ? "an exception escaped" : "it was left without close()");
  }

  RunState& state() { return state_; }
  SessionRunContext<B>& context() { return context_; }
  Session<B>& session() { return session_; }
  bool closed() const { return life_ == Life::closed; }
  const Outcome& outcome() const {
    if (!closed()) throw StateError("there is no outcome until the session has closed");
    return outcome_;
  }

  void add(std::shared_ptr<Hook> hook, const void* identity) {
    if (life_ != Life::fresh) throw StateError("cannot add {}: add every hook before the first use", hook->name());
    hooks_.add(std::move(hook), identity);
  }

  bool has(std::string_view name) const { return hooks_.has(name); }

  void open() {
    if (life_ == Life::fresh) [[unlikely]] {
      open_now();
    }
  }

  bool stopping() const { return team_ ? team_->stopping() : state_.stop.has_value(); }
  bool should_stop() {
    open();
    if (!team_) state_.poll();
    return closed() || stopping();
  }

  /// The last events of a step: sinks write, and then savers get their snapshot.
  void settle() {
    take_requests();
    commit();
  }

  /// The halves of `settle`, for a caller that must know beforehand whether a snapshot will be taken.
  void take_requests() { agree(Team::Point::settle); }
  void commit() {
    if (!state_.rollback_requested && !state_.metrics.pending().empty()) write_records();
    if (!state_.rollback_requested && state_.save_requested) save();
    if (!state_.rollback_requested || restart()) return;
    state_.request_stop(Reason::diverged, "a roll-back", "there is no checkpoint to go back to");
    agree(Team::Point::settle);
    write_records();
  }

  Outcome close() {
    open();
    if (closed()) return outcome_;
    if (in_step_ || state_.hook) throw StateError("a session cannot close within a step or a hook; request a stop");
    state_.request_stop(Reason::finished, "", "");
    try {
      agree(Team::Point::close);
      const bool preempted = state_.stop->reason == Reason::preempted;
      FirstError errors;
      errors.attempt([&] {
        if (preempted) hooks_.each_regardless("suspend", [&](Slot& slot) { slot.hook->suspend(context_); });
        if (!preempted) hooks_.each_regardless("end", [&](Slot& slot) { slot.hook->end(context_); });
      });
      state_.rollback_requested = false;
      errors.attempt([&] { settle(); });
      errors.rethrow();
      agree(Team::Point::close);  // so that all workers hear of an error in the last save
    } catch (...) {
      fail();
      throw;
    }
    outcome_ = *state_.stop;
    outcome_.step = context_.step();
    shut_down();
    return outcome_;
  }

  /// While an exception is handled: ends the session without `end` and without saving.
  void fail() {
    if (life_ != Life::open) return;
    outcome_ = state_.outcome_of_error();
    FirstError ignored;  // the caller gets the first error
    if (started_) ignored.attempt([&] { write_records(); });
    shut_down_after_failure();
  }

  /// Ends the session with `cleanup` alone, where no exception can be seen or thrown.
  void abandon(std::string why) {
    if (life_ != Life::open) return;
    outcome_ = {Reason::failed, context_.step(), std::string(the_caller), std::move(why)};
    shut_down_after_failure();
  }

 protected:
  /// Takes in the requests of other threads, signals and workers.
  void agree(Team::Point point) { team_ ? team_->agree(point) : state_.poll(); }

  void drop_run() {
    context_.args_ = nullptr;
    state_.deadline = {};
    merged_.clear();
  }

  /// Sends the events from `first` on. If preemption cuts one short, the position says where to go on.
  void send_boundary(Boundary first) {
    Position& at = state_.position;
    const auto send = [&](std::string_view phase, auto event, Boundary next) {
      hooks_.send(phase, event, context_, at.pending_hook, [&] {
        if (team_) team_->share_metrics();
      });
      at.pending_hook.clear();
      at.pending = next;
    };
    at.pending = first;
    state_.interruptible = !team_;  // workers finish their events together
    try {
      if (at.pending == Boundary::after_step) {
        send("after_step", &Hook::after_step, at.closes_epoch ? Boundary::after_epoch : Boundary::none);
      }
      if (at.pending == Boundary::after_epoch) send("after_epoch", &Hook::after_epoch, Boundary::trigger_epoch);
      if (at.pending == Boundary::trigger_epoch) {
        send("trigger_epoch", &Hook::trigger_epoch, Boundary::none);
        at.epoch_open = at.closes_epoch = false;
      }
    } catch (const Interrupted&) {
      state_.poll();
      state_.stop->reason = Reason::preempted;
    } catch (...) {
      at.pending = Boundary::none;
      state_.interruptible = false;
      throw;
    }
    state_.interruptible = false;
  }

  /// Goes back to the last checkpoint, or else to the very start. False if neither can be done.
  bool restart() {
    state_.rollback_requested = false;
    auto snapshot = find_snapshot();
    if (!snapshot && (state_is_the_users || !session_.options().initialize)) return false;
    backend_.initialize();
    restore_loop(fresh_loop_, state_, hooks_);
    for (Slot& slot : hooks_.slots()) slot.wants_save = false;
    state_.save_requested = false;
    state_.stop.reset();
    if (team_) team_->start_over();
    state_.step_limit = no_step_limit;
    ++state_.restarts;
    start(std::move(snapshot));
    return true;
  }

  B& backend_;
  Session<B> session_;
  RunState state_;
  MergedRun<B> merged_;
  SessionRunContext<B> context_;
  HookList<B> hooks_;
  /// Only where there are several workers.
  std::optional<Team> team_;
  bool in_step_ = false;

 private:
  enum class Life { fresh, open, closed };

  void open_now() {
    life_ = Life::open;
    exceptions_at_open_ = std::uncaught_exceptions();
    try {
      if constexpr (requires { backend_.finalized(); }) {
        if (backend_.finalized()) throw StateError("this model is in use by another open session; close that first");
      }
      LateNames<B>::allow(backend_, state_.epochs && state_.epochs->own_loop);
      hooks_.arrange(context_.is_chief());
      hooks_.each("begin", [&](Slot& slot) {
        ++begun_;
        slot.hook->begin(context_);
      });
      check_needs();
      set_finalized(true);
      if (state_.epochs) state_.position.epoch = state_.epochs->starting_epoch - 1;
      if (state_.epochs) state_.position.steps_per_epoch = state_.epochs->steps_per_epoch;
      fresh_loop_ = save_loop(state_, hooks_);
      for (auto& [name, tensor] : fresh_loop_) tensor = tensor.owned();
      if (session_.options().initialize) backend_.initialize();
      state_.initialized = true;
      start(find_snapshot());
    } catch (...) {
      fail();
      throw;
    }
  }

  void check_needs() {
    state_.count_runs = state_.count_runs && !backend_.counts_steps();
    const bool own_loop = state_.epochs && state_.epochs->own_loop;
    const bool has_steps = own_loop || state_.count_runs || backend_.counts_steps();
    for (const Slot& slot : hooks_.slots()) {
      if (slot.hook->needs_steps() && !has_steps) {
        throw StateError(
            "{} needs the global step, but nothing advances it; train with minimize() or loop.update(), "
            "or add MaintainStepCounter",
            slot.name);
      }
      if (slot.hook->needs_epochs() && !state_.epochs) {
        throw StateError("{} needs epochs, which a bare session does not have; use a Trainer, or a period in steps",
                         slot.name);
      }
    }
    if (state_.epochs && !own_loop && !state_.epochs->steps_per_epoch) {
      throw ValueError("the length of an epoch is unknown; give the Trainer steps_per_epoch, or add Batches");
    }
  }

  void set_finalized(bool finalized) {
    if constexpr (requires { backend_.set_finalized(finalized); }) {
      if (finalized != finalized_) backend_.set_finalized(finalized);
      finalized_ = finalized;
    }
  }

  std::optional<StateDict> find_snapshot() {
    std::optional<StateDict> snapshot;
    hooks_.each("restore", [&](Slot& slot) {
      if (!snapshot && context_.rank() == 0) snapshot = slot.hook->restore(context_);
    });
    if (snapshot) check_worker_count(*snapshot, context_.worker_count());
    if (team_) return team_->distribute(std::move(snapshot));
    return snapshot;
  }

  void start(std::optional<StateDict> snapshot) {
    state_.restored = snapshot.has_value();
    if (snapshot) {
      restore_snapshot(*snapshot, backend_, state_, hooks_);
      if (context_.is_chief()) warn_of_orphans(*snapshot, hooks_, session_.log());
      snapshot.reset();
    } else if (team_) {
      StateDict weights;
      backend_.save(weights, StateScope::weights);
      team_->share_weights(weights);
      if (context_.rank() != 0) backend_.load(weights, StateScope::weights);
    }
    hooks_.send("after_create_session", &Hook::after_create_session, context_);
    started_ = true;
    send_boundary(state_.position.pending);
    settle();
  }

  void write_records() {
    state_.metrics.flush([&](std::span<const MetricRecord> records) {
      hooks_.each_regardless("write", [&](Slot& slot) { slot.hook->write(context_, records); });
    });
  }

  void save() {
    state_.save_requested = false;
    const auto diverged = [&] { return stopping() && state_.stop->reason == Reason::diverged; };
    bool sound = !diverged();
    if constexpr (state_is_the_users) {
      if (backend_.tainted()) session_.log().warn("not saving: an error left the state half updated");
      sound = sound && !backend_.tainted();
    }
    if (!sound) return;
    hooks_.send("sync", &Hook::sync, context_);
    if (team_) agree(Team::Point::settle);
    if (diverged() || state_.rollback_requested) return;  // a guard has had its last look
    StateDict snapshot = take_snapshot(backend_, state_, hooks_);
    if (team_) team_->collect(snapshot);
    hooks_.each_regardless("save", [&](Slot& slot) {
      if (std::exchange(slot.wants_save, false) && context_.rank() == 0) slot.hook->save(context_, snapshot);
    });
  }

  void shut_down() {
    life_ = Life::closed;
    state_.monitors.clear();
    try {
      std::size_t seen = 0;
      hooks_.each_regardless("cleanup", [&](Slot& slot) {
        if (seen++ < begun_) slot.hook->cleanup(outcome_);
      });
    } catch (...) {
      if (outcome_.ok()) outcome_ = state_.outcome_of_error();
      set_finalized(false);
      throw;
    }
    set_finalized(false);
    if (started_ && outcome_.reason != Reason::finished && context_.is_chief()) {
      session_.log().info("{}", to_string(outcome_));
    }
  }

  void shut_down_after_failure() {
    drop_run();
    try {
      shut_down();
    } catch (...) {
      session_.log().warn("while cleaning up after another error: {}", current_error_text());
    }
    if (!team_ || team_->failed()) return;
    // Said here too, since the job may be ended before the chief can hear of it.
    session_.log().warn("worker {} {}", context_.rank(), to_string(outcome_));
    team_->report(outcome_);
  }

  Life life_ = Life::fresh;
  Outcome outcome_;
  std::size_t begun_ = 0;
  bool started_ = false;
  bool finalized_ = false;
  int exceptions_at_open_ = 0;
  /// The loop's state as `begin` left it, for a recovery that finds no checkpoint.
  StateDict fresh_loop_;
};

}  // namespace tenter::detail
