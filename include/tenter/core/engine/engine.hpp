// The one engine under `MonitoredSession` and `Trainer`: the two halves of a run, steps, epochs and recovery.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string_view>
#include <utility>

#include "tenter/core/engine/lifecycle.hpp"

namespace tenter::detail {

/// A step is `begin_step`, any number of runs, `end_step` and `settle`.
template <class B>
class Engine : public Lifecycle<B> {
  using Base = Lifecycle<B>;
  using Base::backend_, Base::session_, Base::state_, Base::merged_, Base::context_, Base::hooks_, Base::team_;
  using Base::in_step_;
  using Hook = typename Base::Hook;
  using Slot = typename Base::Slot;

 public:
  using Base::Base;

  void begin_step() {
    this->open();
    if (this->closed()) throw StateError("the session is closed; predict through session(), which has no hooks");
    if (in_step_ || state_.hook) refuse_nesting();
    if (this->stopping()) throw StateError("no step can start, since {} has asked to stop", state_.stop->who);
    in_step_ = true;
    runs_in_step_ = 0;
    input_ended_ = false;
    ++state_.position.local_step;
  }

  /// Collects every request. `args` must live until `finish_run`.
  void begin_run(SessionRunArgs<B>& args) {
    merged_.clear();
    merged_.add(RunOptions{.timeout = state_.run_timeout}, the_caller);
    merged_.add(RunOptions{.timeout = args.options.timeout}, the_caller);
    const Seconds first_timeout = merged_.options().timeout;
    state_.deadline = Deadline(session_.clock(), first_timeout);
    context_.args_ = &args;
    context_.args_merged_ = false;
    hooks_.each("before_run", [&](Slot& slot) {
      slot.offset = 0;
      try {
        slot.ask(context_);
      } catch (const StopTraining& stop) {
        if (slot.kind != Activity::Kind::input) throw;
        context_.request_stop(stop.what());
        throw OutOfRangeError(stop.what());  // the run cannot go ahead without its feeds
      }
      slot.offset = merged_.add(slot.args, slot.name);
      state_.deadline.check(slot.kind == Activity::Kind::input ? "waiting for input" : "in this hook");
    });
    caller_offset_ = merged_.add(args, the_caller);
    context_.args_merged_ = true;
    if (merged_.options().timeout != first_timeout) {
      const Deadline asked(session_.clock(), merged_.options().timeout);
      if (asked.remaining() < state_.deadline.remaining()) state_.deadline = asked;
    }
    if (team_ && !team_->ready_to_run(true)) {
      input_ended_ = true;
      throw OutOfRangeError("the input of another worker has ended");
    }
    step_before_run_ = backend_.step();
  }

  /// Computes and hands out the results. With `count`, the run is a step whatever the model says.
  RunResults<B> finish_run(bool count) {
    try {
      const ActivityScope activity(state_, Activity::Kind::compute, the_run, "run");
      merged_.execute(session_.executor_, session_.clock(), state_.deadline, true);
    } catch (...) {
      state_.blame = {std::current_exception(), std::string(merged_.thrower().value_or(the_run)), "run"};
      throw;
    }
    const std::int64_t moved = backend_.step() - step_before_run_;
    if (count && moved == 0) backend_.set_step(step_before_run_ + 1);
    if (moved > 0) state_.position.stride = moved;
    ++runs_in_step_;
    state_.deadline = {};
    hooks_.each("after_run",
                [&](Slot& slot) { slot.hook->after_run(context_, merged_.view(slot.args.fetches, slot.offset)); });
    return merged_.take(std::exchange(context_.args_, nullptr)->fetches, caller_offset_);
  }

  RunResults<B> run(SessionRunArgs<B>& args) {
    if (context_.args_) refuse_nesting();
    try {
      begin_run(args);
      return finish_run(state_.count_runs);
    } catch (...) {
      this->drop_run();
      throw;
    }
  }

  /// Sends `after_step`, and then the epoch's closing events if asked to.
  void end_step(bool closes_epoch) {
    in_step_ = false;
    state_.position.closes_epoch = closes_epoch;
    this->send_boundary(Boundary::after_step);
  }

  /// A whole step around `body`, which makes its runs.
  template <class Body>
  void step(Body&& body, bool closes_epoch = false) {
    begin_step();
    try {
      body();
    } catch (...) {
      if (take_as_stop()) cancel_step(closes_epoch);
      in_step_ = false;
      throw;
    }
    end_step(closes_epoch);
    this->settle();
  }

  /// Ends a step that a stop cut short. It counts only if one of its runs finished.
  void cancel_step(bool closes_epoch = false) {
    this->drop_run();
    if (!std::exchange(in_step_, false)) return;
    if (team_ && !input_ended_) {
      // After a hook's input has ended, the others are sure to come to this vote; otherwise they may be mid-run.
      team_->ready_to_run(false, stopped_by_hook_ ? std::nullopt : std::optional(Team::grace));
    }
    if (runs_in_step_ == 0) --state_.position.local_step;
    if (runs_in_step_ > 0) end_step(closes_epoch);
    this->settle();
  }

  void open_epoch() {
    ++state_.position.epoch;
    state_.position.local_step = -1;
    state_.position.epoch_open = true;
    hooks_.send("before_epoch", &Hook::before_epoch, context_);
    this->agree(Team::Point::settle);
  }

  void close_epoch() { this->send_boundary(Boundary::after_epoch); }

  /// Calls `attempt`. Returns false if it met a passing fault, and the session has started over.
  /// A stop that has come in by then rules out another attempt, and is thrown as `StopTraining`.
  template <class Attempt>
  bool survive(Attempt&& attempt) {
    try {
      attempt();
      return true;
    } catch (const AbortedError& error) {
      if (!recover(error)) throw;
    } catch (const UnavailableError& error) {
      if (!recover(error)) throw;
    }
    if (this->stopping()) throw StopTraining(state_.stop->why);
    return false;
  }

  /// Runs `body` and closes. An error that is not a way of stopping ends the session as failed.
  template <class Body>
  Outcome scope(Body&& body) {
    this->open();
    try {
      body();
    } catch (...) {
      if (!take_as_stop()) {
        this->fail();
        throw;
      }
    }
    return this->close();
  }

  /// While an exception is handled: if it only says "stop", notes that and returns true.
  bool take_as_stop() {
    const bool blamed = state_.blame.error == std::current_exception();
    stopped_by_hook_ = blamed && state_.blame.phase != "run";
    const std::string_view who = blamed ? std::string_view(state_.blame.who) : the_caller;
    try {
      throw;
    } catch (const StopTraining& stop) {
      state_.request_stop(Reason::requested, who, stop.what());
      return true;
    } catch (const OutOfRangeError& error) {
      // In any other event it is some other input that ran out, which must not pass for the end of training.
      if (stopped_by_hook_ && state_.blame.phase != "before_run") return false;
      if (!input_ended_) state_.request_stop(Reason::end_of_input, blamed ? who : the_run, error.what());
      return true;
    } catch (const NanLossError& error) {
      state_.request_stop(Reason::diverged, who, error.what());
    } catch (...) {
    }
    return false;
  }

 private:
  [[noreturn]] static void refuse_nesting() {
    throw StateError("a hooked run cannot start within another, or in a hook; context.session() makes side runs");
  }

  /// Workers do not recover one by one: the job fails, and resumes as a whole.
  bool recover(const Error& error) {
    if (this->closed() || in_step_ || state_.hook || team_) return false;
    if (backend_.step() > furthest_fault_) recoveries_ = 0;
    furthest_fault_ = std::max(furthest_fault_, backend_.step());
    const int limit = session_.options().max_recoveries;
    if (recoveries_ == limit) return false;
    session_.log().warn("recovering ({} of {}) from: {}", ++recoveries_, limit, error.what());
    if (this->restart()) return true;
    session_.log().warn("cannot recover: there is no checkpoint to go back to");
    return false;
  }

  int runs_in_step_ = 0;
  std::size_t caller_offset_ = 0;
  std::int64_t step_before_run_ = 0;
  /// Another worker's did, in this step.
  bool input_ended_ = false;
  bool stopped_by_hook_ = false;

  int recoveries_ = 0;
  std::int64_t furthest_fault_ = -1;
};

}  // namespace tenter::detail
