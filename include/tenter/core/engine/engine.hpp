// The one engine under `MonitoredSession` and `Trainer`: it opens, takes steps, acts on requests, and closes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string_view>

#include "tenter/core/detail/finite_check.hpp"
#include "tenter/core/detail/function_ref.hpp"
#include "tenter/core/detail/one_at_a_time.hpp"
#include "tenter/core/engine/learning_watch.hpp"
#include "tenter/core/engine/snapshots.hpp"

#ifdef TENTER_CORE_BODIES
#include <algorithm>
#include <utility>
#endif

namespace tenter::detail {

class Engine {
 public:
  Engine(Model& model, Parts& parts, HookList& hooks, const SessionOptions& options);

  void add(std::shared_ptr<AnyHook> hook, StepEvents wants);
  /// Whether any code of the caller's runs between the hooks, which might publish what no piece has declared.
  void set_caller_may_publish(bool may) { caller_may_publish_ = may; }
  void open() {
    if (!parts_.lifecycle.reached(Lifecycle::Stage::beginning)) [[unlikely]]
      open_now();
  }
  bool closed() const { return parts_.lifecycle.closed(); }
  bool stopping() const { return parts_.coordinator->stopping(); }
  bool should_stop();
  Outcome close();
  const Outcome& outcome() const;

  /// Goes on from wherever the position stands, so a resume, a recovery and a roll-back need no code of their own.
  Outcome train(FunctionRef body);
  /// A whole step of a bare session around `body`, which makes its runs. A recovery starts it again.
  void run_step(FunctionRef body);
  /// Runs `body` and closes. An exception that is not a way of stopping ends the session as failed.
  Outcome run_then_close(FunctionRef body);
  /// Opens, has every evaluator tick, and closes. Sinks are left out, and no request is carried out.
  Outcome evaluate();

  // The pieces of `train`, which the user's own loop calls one by one

  /// Says whether that loop has epochs. If not, throws if a hook needs them.
  void settle_epochs(bool present);
  void open_epoch();
  void begin_step();
  /// Counts the step, sends the events that follow it, and stops at `max_steps`.
  void finish_step();
  /// For a step that an exception has left. If that only says "stop", the step counts if one of its runs finished.
  void cut_step_short(const Ending& ending);
  /// For a step that was begun, and never made.
  void take_back_step();

  void close_epoch();
  /// The user's own range has ended, after so many steps of this epoch.
  void check_epoch(std::int64_t steps) { learning_.check_epoch(steps); }
  /// The user's own loop is over. After a proper end, the last steps are scored and saved before any code below it
  /// runs.
  void end_loop();
  /// The last events of a step: sinks write, and then savers get their snapshot.
  void act_on_requests();
  /// Its halves, for a caller that must know beforehand whether a snapshot will be taken.
  void agree_on_requests() {
    if (learning_.is_starving() && !stopping()) parts_.requests.set_save(false);
    parts_.coordinator->agree(Coordinator::Point::act);
  }
  enum class Course { goes_on, rolled_back };
  Course carry_out_requests();

  /// Files the stop that `ending` amounts to, if any.
  void file_stop(const Ending& ending);
  /// Ends the session without `end` and without saving, and throws the exception on.
  [[noreturn]] void fail(const Ending& ending);
  /// Ends the session with `cleanup` alone, where no exception can be seen or thrown.
  void abandon(std::string_view why = {});

 private:
  void open_now();
  void complete_hyperparameters();
  void check_needs();
  void remark_on_start();
  void remark_on_end();
  void sum_up();
  void send_last_events(Phase event);
  void start(std::optional<Snapshot>&& snapshot);
  /// Goes back to the last checkpoint, or else to the very start. False if neither can be done.
  bool restart();
  /// Returns false if `body` met a passing fault, and the session has started over.
  inline bool run_with_recovery(FunctionRef body);
  bool recover(const Ending& fault);
  inline void step(FunctionRef body);
  void send_pending_events();
  void stop_at_max_steps() {
    if (parts_.position.max_steps() && parts_.position.is_last(model_.step())) [[unlikely]]
      parts_.requests.request_stop(Reason::finished, "", "");
  }
  void write_metrics();
  void send_announcements();
  void set_outcome(const Ending& ending);
  void shut_down();
  void shut_down_after_failure();

  Model& model_;
  Parts& parts_;
  HookList& hooks_;
  const SessionOptions& options_;

  LearningWatch learning_;
  Snapshots snapshots_;
  FiniteCheck finite_;
  OneAtATime stepping_{nesting_refusal};

  Outcome outcome_;
  std::size_t hooks_begun_ = 0;
  int exceptions_at_open_ = 0;
  bool caller_may_publish_ = true;

  bool has_summed_up_ = false;
  bool in_step_ = false;

  int recoveries_ = 0;
  std::int64_t furthest_fault_ = -1;
};

#ifdef TENTER_CORE_BODIES

// The loop

TENTER_BODY Outcome Engine::train(FunctionRef body) {
  const Position& position = parts_.position;
  return run_then_close([&] {
    while (!should_stop() && !position.done()) {
      run_with_recovery([&] {
        const Position::Next next = position.next();
        if (next == Position::Next::open_epoch) open_epoch();
        if (next == Position::Next::step) step(body);  // with the epoch's closing events, if it is the last
        if (next == Position::Next::close_epoch) close_epoch();
        if (position.at_rest()) act_on_requests();
      });
    }
  });
}

TENTER_BODY void Engine::run_step(FunctionRef body) {
  const OneAtATime::Turn turn(stepping_);
  const auto whole_step = [&] {
    step(body);
    act_on_requests();
  };
  for (bool is_done = false; !is_done;) is_done = run_with_recovery(whole_step);
}

TENTER_COLD_BODY Outcome Engine::run_then_close(FunctionRef body) {
  open();
  const Ending ending = parts_.endings.attempt(body);
  if (ending) file_stop(ending);
  if (ending && !ending.only_says_stop()) fail(ending);
  return close();
}

TENTER_BODY bool Engine::should_stop() {
  open();
  parts_.coordinator->poll();
  return closed() || stopping();
}

// Steps and epochs

TENTER_ALWAYS_INLINE inline void Engine::step(FunctionRef body) {
  begin_step();
  const Ending ending = parts_.endings.attempt(body);
  if (!ending) return finish_step();
  cut_step_short(ending);
  ending.rethrow();
}

TENTER_BODY void Engine::begin_step() {
  open();
  if (closed()) throw StateError("the session is closed; predict through session(), which has no hooks");
  if (in_step_ || parts_.calls.hook()) throw StateError(nesting_refusal);
  if (stopping()) throw StateError("no step can start, since {} has asked to stop", parts_.requests.stop()->who);
  if (const Ending ending = parts_.endings.attempt([&] { learning_.check_step(); })) fail(ending);
  in_step_ = true;
  parts_.runs.begin_step();
  parts_.position.begin_step();
}

TENTER_BODY void Engine::finish_step() {
  in_step_ = false;
  parts_.position.end_step();
  send_pending_events();
  stop_at_max_steps();
}

TENTER_COLD_BODY void Engine::cut_step_short(const Ending& ending) {
  model_.drop_run();
  if (!in_step_) return;
  in_step_ = false;
  file_stop(ending);
  if (!ending.only_says_stop()) return;
  if (!parts_.runs.peer_input_ended()) parts_.coordinator->leave_step(ending.hook != nullptr);
  if (parts_.runs.any_finished()) {
    finish_step();
  } else {
    parts_.position.take_back_step();
  }
  act_on_requests();
}

TENTER_COLD_BODY void Engine::take_back_step() {
  model_.drop_run();
  in_step_ = false;
  parts_.position.take_back_step();
}

TENTER_COLD_BODY void Engine::settle_epochs(bool present) {
  parts_.position.settle_epochs(present);
  if (!parts_.lifecycle.reached(Lifecycle::Stage::running) || closed()) return;
  if (const Ending ending = parts_.endings.attempt([&] { check_needs(); })) fail(ending);
}

TENTER_COLD_BODY void Engine::open_epoch() {
  parts_.position.open_epoch();
  hooks_.send(Phase::before_epoch);
  agree_on_requests();
}

TENTER_COLD_BODY void Engine::close_epoch() {
  const bool was_interrupted = parts_.position.pending() != Boundary::none;
  parts_.opening.close();
  parts_.position.close_epoch();
  if (!was_interrupted) send_pending_events();
}

/// If preemption cuts an event short, the position says where to go on.
TENTER_BODY void Engine::send_pending_events() {
  Position& position = parts_.position;
  const Ending ending = parts_.endings.attempt([&] {
    for (; position.pending() != Boundary::none; position.finish_event()) hooks_.send_pending_event();
  });
  if (!ending) return;
  if (ending.kind != Ending::Kind::interrupted) {
    position.drop_events();
    ending.rethrow();
  }
  position.interrupt_at(ending.hook->key, ending.phase == Phase::tick);
  parts_.requests.poll();
  Outcome stop = *parts_.requests.stop();
  stop.reason = Reason::preempted;
  parts_.requests.replace_stop(stop);
}

// Requests

TENTER_COLD_BODY void Engine::file_stop(const Ending& ending) {
  using Kind = Ending::Kind;
  const auto stop = [&](Reason reason) { parts_.requests.request_stop(reason, ending.who, ending.why); };
  if (ending.kind == Kind::stop) stop(Reason::requested);
  if (ending.kind == Kind::end_of_input && !parts_.runs.peer_input_ended()) stop(Reason::end_of_input);
  if (ending.kind == Kind::divergence) stop(Reason::diverged);
}

TENTER_BODY void Engine::act_on_requests() {
  agree_on_requests();
  carry_out_requests();
}

TENTER_BODY Engine::Course Engine::carry_out_requests() {
  Requests& requests = parts_.requests;
  // Writing and saving call hooks, which may yet ask for a roll-back.
  if (!requests.rollback() && !parts_.metrics.pending().empty()) write_metrics();
  if (!requests.rollback() && requests.save()) snapshots_.save();
  if (requests.has_announcements()) send_announcements();
  if (!requests.rollback()) return Course::goes_on;
  if (restart()) return Course::rolled_back;
  requests.request_stop(Reason::diverged, "a roll-back", "there is no checkpoint to go back to");
  agree_on_requests();
  write_metrics();
  return Course::goes_on;
}

TENTER_COLD_BODY void Engine::send_announcements() {
  for (const SavedCheckpoint& checkpoint : parts_.requests.take_announcements()) {
    hooks_.send_regardless(Phase::after_save, {.saved = checkpoint});
  }
}

TENTER_BODY void Engine::write_metrics() {
  parts_.metrics.flush([&](std::span<const MetricRecord> records) { hooks_.send_regardless(Phase::write, {records}); });
}

// Recovery

/// A stop that has come in by then rules out another attempt, and is thrown as `StopTraining`.
TENTER_ALWAYS_INLINE inline bool Engine::run_with_recovery(FunctionRef body) {
  const Ending ending = parts_.endings.attempt(body);
  if (!ending) return true;
  if (ending.kind != Ending::Kind::passing_fault || !recover(ending)) ending.rethrow();
  if (stopping()) throw StopTraining(parts_.requests.stop()->why);
  return false;
}

/// Workers do not recover one by one: the job fails, and resumes as a whole.
TENTER_COLD_BODY bool Engine::recover(const Ending& fault) {
  if (closed() || in_step_ || parts_.calls.hook() || !parts_.coordinator->acts_alone()) return false;
  if (model_.step() > furthest_fault_) recoveries_ = 0;
  furthest_fault_ = std::max(furthest_fault_, model_.step());
  if (recoveries_ == options_.max_recoveries) return false;
  options_.log->warn("recovering ({} of {}) from: {}", ++recoveries_, options_.max_recoveries, fault.why);
  if (restart()) return true;
  options_.log->warn("cannot recover: there is no checkpoint to go back to");
  return false;
}

TENTER_COLD_BODY bool Engine::restart() {
  parts_.requests.set_rollback(false);
  std::optional<Snapshot> snapshot = snapshots_.find();
  if (!snapshot && (model_.state_is_the_users() || options_.initialize == false)) return false;
  snapshots_.return_to_start();
  parts_.requests.forget();
  parts_.coordinator->start_over();
  parts_.limits.forget_step_limit();
  start(std::move(snapshot));
  return true;
}

#endif

}  // namespace tenter::detail

#include "tenter/core/engine/evaluation.hpp"
#include "tenter/core/engine/open_and_close.hpp"
