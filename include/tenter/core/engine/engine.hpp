// The one engine under `MonitoredSession` and `Trainer`: it opens, takes steps, acts on requests, and closes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string_view>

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
  Engine(Model& model, Parts& parts, const SessionOptions& options);

  void add(std::shared_ptr<AnyHook> hook, const void* identity, StepEvents wants);
  /// Whether any code of the caller's runs between the hooks, which might publish what no piece has declared.
  void set_caller_may_publish(bool may) { caller_may_publish_ = may; }
  HookList& hooks() { return hooks_; }
  const HookList& hooks() const { return hooks_; }
  Endings& endings() { return endings_; }

  void open() {
    if (!parts_.life.reached(Life::Stage::beginning)) [[unlikely]]
      open_now();
  }
  bool closed() const { return parts_.life.closed(); }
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

  // The pieces of `train`, which the user's own loop calls one by one

  /// Says whether that loop has epochs. If not, throws if a hook needs them.
  void settle_epochs(bool present);
  void open_epoch();
  void begin_step();
  /// Sends the events that follow a step. One that `ending` cut short counts only if one of its runs finished.
  void end_step(const Ending& ending = {});
  void close_epoch();
  /// The last events of a step: sinks write, and then savers get their snapshot.
  void act_on_requests();
  /// Its halves, for a caller that must know beforehand whether a snapshot will be taken.
  void agree_on_requests() { parts_.coordinator->agree(Coordinator::Point::act); }
  /// Returns whether the session has started over from a checkpoint.
  bool carry_out_requests();

  /// Files the stop that `ending` amounts to, if any. Returns whether it only says "stop".
  bool take_as_stop(const Ending& ending);
  /// Ends the session without `end` and without saving, and throws the exception on.
  [[noreturn]] void fail(const Ending& ending);
  /// Ends the session with `cleanup` alone, where no exception can be seen or thrown.
  void abandon(std::string_view why = {});

  // What a hooked run tells the engine

  /// All requests are in. Throws `OutOfRangeError` if the input of another worker has ended.
  void ready_to_run();
  void ran(std::int64_t steps_moved) {
    if (steps_moved > 0) parts_.position.note_stride(steps_moved);
    if (parts_.metrics.pending().size() > records_before_run_) parts_.metrics.refile(records_before_run_);
    ++runs_in_step_;
  }
  [[noreturn]] static void refuse_nesting();

 private:
  static constexpr const char* nesting_refusal =
      "a hooked run cannot start within another, in a hook, or from a second thread; context.session() makes side runs";

  void open_now();
  void check_needs();
  void remark_on_start();
  void remark_on_end();
  void start(std::optional<StateDict>&& snapshot);
  /// Goes back to the last checkpoint, or else to the very start. False if neither can be done.
  bool restart();
  /// Returns false if `body` met a passing fault, and the session has started over.
  bool run_with_recovery(FunctionRef body);
  bool recover(const Ending& fault);
  void step(FunctionRef body);
  void send_pending_events();
  void stop_at_max_steps() {
    if (parts_.position.max_steps() && parts_.position.is_last(model_.step())) [[unlikely]]
      parts_.requests.request_stop(Reason::finished, "", "");
  }
  void write_metrics();
  void set_outcome(const Ending& ending);
  void shut_down();
  void shut_down_after_failure();

  Model& model_;
  Parts& parts_;
  const SessionOptions& options_;
  Endings endings_;
  HookList hooks_;
  Snapshots snapshots_;
  LearningWatch learning_;
  OneAtATime stepping_{nesting_refusal};

  Outcome outcome_;
  std::size_t hooks_begun_ = 0;
  int exceptions_at_open_ = 0;
  bool caller_may_publish_ = true;

  bool in_step_ = false;
  int runs_in_step_ = 0;
  std::size_t records_before_run_ = 0;
  bool peer_input_ended_ = false;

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
  while (!run_with_recovery([&] { step(body), act_on_requests(); })) {
  }
}

TENTER_COLD_BODY Outcome Engine::run_then_close(FunctionRef body) {
  open();
  const Ending ending = endings_.attempt(body);
  if (ending && !take_as_stop(ending)) fail(ending);
  return close();
}

TENTER_BODY bool Engine::should_stop() {
  open();
  parts_.coordinator->poll();
  return closed() || stopping();
}

// Steps and epochs

TENTER_BODY void Engine::step(FunctionRef body) {
  begin_step();
  const Ending ending = endings_.attempt(body);
  end_step(ending);
  if (ending) ending.rethrow();
}

TENTER_BODY void Engine::begin_step() {
  open();
  if (closed()) throw StateError("the session is closed; predict through session(), which has no hooks");
  if (in_step_ || parts_.calls.hook()) refuse_nesting();
  if (stopping()) throw StateError("no step can start, since {} has asked to stop", parts_.requests.stop()->who);
  in_step_ = true;
  runs_in_step_ = 0;
  peer_input_ended_ = false;
  parts_.position.begin_step();
  if (parts_.position.has_plan()) learning_.look();
}

TENTER_BODY void Engine::ready_to_run() {
  peer_input_ended_ = !parts_.coordinator->all_have_input();
  if (peer_input_ended_) throw OutOfRangeError("the input of another worker has ended");
  records_before_run_ = parts_.metrics.pending().size();
}

TENTER_BODY void Engine::end_step(const Ending& ending) {
  if (ending) model_.drop_run();
  if (!std::exchange(in_step_, false) || (ending && !take_as_stop(ending))) return;
  if (ending && !peer_input_ended_) parts_.coordinator->leave_step(ending.hook != nullptr);
  if (ending && runs_in_step_ == 0) {
    parts_.position.take_back_step();
  } else {
    parts_.position.end_step();
    send_pending_events();
    stop_at_max_steps();
  }
  if (ending) act_on_requests();
}

TENTER_COLD_BODY void Engine::settle_epochs(bool present) {
  parts_.position.settle_epochs(present);
  if (!parts_.life.reached(Life::Stage::running) || closed()) return;
  if (const Ending ending = endings_.attempt([&] { check_needs(); })) fail(ending);
}

TENTER_COLD_BODY void Engine::open_epoch() {
  parts_.position.open_epoch();
  hooks_.send(Phase::before_epoch);
  agree_on_requests();
}

TENTER_COLD_BODY void Engine::close_epoch() {
  const bool was_interrupted = parts_.position.pending() != Boundary::none;
  parts_.position.close_epoch();
  if (!was_interrupted) send_pending_events();
}

/// If preemption cuts an event short, the position says where to go on.
TENTER_BODY void Engine::send_pending_events() {
  Position& position = parts_.position;
  const Ending ending = endings_.attempt([&] {
    for (; position.pending() != Boundary::none; position.finish_event()) hooks_.send_pending_event();
  });
  if (!ending) return;
  if (ending.kind != Ending::Kind::interrupted) {
    position.drop_events();
    ending.rethrow();
  }
  position.interrupt_at(ending.hook->key);
  parts_.requests.poll();
  Outcome stop = *parts_.requests.stop();
  stop.reason = Reason::preempted;
  parts_.requests.replace_stop(stop);
}

TENTER_COLD_BODY void Engine::refuse_nesting() { throw StateError(nesting_refusal); }

// Requests

TENTER_COLD_BODY bool Engine::take_as_stop(const Ending& ending) {
  using Kind = Ending::Kind;
  const auto stop = [&](Reason reason) { parts_.requests.request_stop(reason, ending.who, ending.why); };
  if (ending.kind == Kind::stop) stop(Reason::requested);
  if (ending.kind == Kind::end_of_input && !peer_input_ended_) stop(Reason::end_of_input);
  if (ending.kind == Kind::divergence) stop(Reason::diverged);
  return ending.only_says_stop();
}

TENTER_BODY void Engine::act_on_requests() {
  agree_on_requests();
  carry_out_requests();
}

TENTER_BODY bool Engine::carry_out_requests() {
  const Requests& requests = parts_.requests;
  if (!requests.rollback() && !parts_.metrics.pending().empty()) write_metrics();
  if (!requests.rollback() && requests.save()) snapshots_.save();
  if (!requests.rollback()) return false;
  if (restart()) return true;
  parts_.requests.request_stop(Reason::diverged, "a roll-back", "there is no checkpoint to go back to");
  agree_on_requests();
  write_metrics();
  return false;
}

TENTER_BODY void Engine::write_metrics() {
  parts_.metrics.flush([&](std::span<const MetricRecord> records) { hooks_.send_regardless(Phase::write, {records}); });
}

// Recovery

/// A stop that has come in by then rules out another attempt, and is thrown as `StopTraining`.
TENTER_BODY bool Engine::run_with_recovery(FunctionRef body) {
  const Ending ending = endings_.attempt(body);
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
  std::optional<StateDict> snapshot = snapshots_.find();
  if (!snapshot && (model_.state_is_the_users() || !options_.initialize)) return false;
  snapshots_.return_to_start();
  parts_.requests.forget();
  parts_.coordinator->start_over();
  parts_.limits.forget_step_limit();
  start(std::move(snapshot));
  return true;
}

#endif

}  // namespace tenter::detail

#include "tenter/core/engine/open_and_close.hpp"
