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

#include "tenter/core/engine/team.hpp"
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

// Opening

TENTER_COLD_BODY Engine::Engine(Model& model, Parts& parts, const SessionOptions& options)
    : model_(model),
      parts_(parts),
      options_(options),
      hooks_(model, parts, endings_),
      snapshots_(model, parts, hooks_, options),
      learning_(model, options) {
  parts.metrics.calls_ = &parts.calls;
  parts.metrics.log_ = options.log.get();
  parts.coordinator = make_coordinator(options, parts);
}

TENTER_COLD_BODY void Engine::add(std::shared_ptr<AnyHook> hook, const void* identity, StepEvents wants) {
  if (parts_.life.reached(Life::Stage::beginning)) {
    throw StateError("cannot add {}: add every hook before the first use", hook->name());
  }
  hooks_.add(std::move(hook), identity, wants);
}

TENTER_COLD_BODY void Engine::open_now() {
  parts_.life.reach(Life::Stage::beginning);
  exceptions_at_open_ = std::uncaught_exceptions();
  const Ending ending = endings_.attempt([&] {
    model_.claim();
    hooks_.arrange(options_.is_chief);
    parts_.coordinator->compare_pieces(hooks_.slots());
    Model::Payload none;
    for (HookSlot& slot : hooks_.slots()) ++hooks_begun_, hooks_.send(slot, Phase::begin, none);
    parts_.declarations = hooks_.declarations();
    if (caller_may_publish_) parts_.declarations.complete_ = false;
    check_needs();
    model_.finalize();
    parts_.position.start();
    snapshots_.remember_start();
    learning_.find_rates();
    if (options_.initialize) model_.initialize();
    parts_.life.reach(Life::Stage::starting);
    start(snapshots_.find());
    remark_on_start();
  });
  if (ending) fail(ending);
}

TENTER_COLD_BODY void Engine::check_needs() {
  Position& position = parts_.position;
  if (position.has_plan() && !position.own_loop()) {
    position.settle_epochs(position.has_epochs() || position.planned_epoch_length());
  }
  if (model_.counts_steps()) parts_.life.set_counts_runs(false);
  const bool has_steps = position.own_loop() || parts_.life.counts_runs() || model_.counts_steps();
  for (const HookSlot& slot : hooks_.slots()) {
    if (slot.hook->needs_steps() && !has_steps) {
      throw StateError(
          "{} needs the global step, but nothing advances it; train with minimize() or loop.update(), "
          "or add MaintainStepCounter",
          slot.name);
    }
    if (!slot.hook->needs_epochs() || !position.lacks_epochs()) continue;
    if (position.has_plan()) {
      throw StateError(
          "{} needs epochs, which this run by steps does not have; give it a period in steps, as in "
          ".every = {{.steps = 1000}}",
          slot.name);
    }
    throw StateError("{} needs epochs, which a bare session does not have; use a Trainer, or a period in steps",
                     slot.name);
  }
  if (position.has_epochs() && !position.own_loop() && !position.planned_epoch_length()) {
    throw ValueError(
        "the length of an epoch is unknown; give the Trainer steps_per_epoch, or add Batches, or give it max_steps "
        "alone");
  }
}

TENTER_COLD_BODY void Engine::start(std::optional<StateDict>&& snapshot) {
  snapshots_.start_from(std::move(snapshot));
  parts_.requests.repeat_verdict();
  parts_.limits.limit_steps(parts_.position.max_steps().value_or(no_step_limit));
  parts_.stand_in.start(model_.step());
  hooks_.send(Phase::after_create_session);
  parts_.life.reach(Life::Stage::running);
  send_pending_events();
  stop_at_max_steps();
  act_on_requests();
}

TENTER_COLD_BODY void Engine::remark_on_start() {
  if (!options_.is_chief) return;
  const std::string remark =
      parts_.life.restored() ? parts_.position.why_done(model_.step()) : model_.remark_on_fresh_start();
  if (!remark.empty()) options_.log->info("{}", remark);
}

// Closing

TENTER_COLD_BODY Outcome Engine::close() {
  open();
  if (closed()) return outcome_;
  if (in_step_ || parts_.calls.hook())
    throw StateError("a session cannot close within a step or a hook; request a stop");
  Requests& requests = parts_.requests;
  requests.request_stop(Reason::finished, "", "");
  const Ending ending = endings_.attempt([&] {
    parts_.coordinator->agree(Coordinator::Point::close);
    if (requests.stops_as(Reason::finished) || requests.stops_as(Reason::end_of_input)) learning_.sum_up();
    FirstError errors;
    errors.attempt([&] { hooks_.send_regardless(requests.stops_as(Reason::preempted) ? Phase::suspend : Phase::end); });
    requests.set_rollback(false);
    errors.attempt([&] { act_on_requests(); });
    errors.rethrow();
    parts_.coordinator->agree(Coordinator::Point::close);  // so that all workers hear of an error in the last save
  });
  if (ending) fail(ending);
  outcome_ = *requests.stop();
  outcome_.step = model_.step();
  shut_down();
  return outcome_;
}

TENTER_COLD_BODY const Outcome& Engine::outcome() const {
  if (!closed()) throw StateError("there is no outcome until the session has closed");
  return outcome_;
}

TENTER_COLD_BODY void Engine::set_outcome(const Ending& ending) {
  const Reason reason = ending.kind == Ending::Kind::divergence ? Reason::diverged : Reason::failed;
  outcome_ = {reason, model_.step(), std::string(ending.who), ending.why};
}

TENTER_COLD_BODY void Engine::fail(const Ending& ending) {
  if (closed()) ending.rethrow();
  set_outcome(ending);
  // The caller gets the first error, so one from a sink is dropped.
  if (parts_.life.reached(Life::Stage::running)) endings_.attempt([&] { write_metrics(); });
  shut_down_after_failure();
  ending.rethrow();
}

TENTER_COLD_BODY void Engine::abandon(std::string_view why) {
  if (closed() || !parts_.life.reached(Life::Stage::beginning)) return;
  if (why.empty()) {
    why = std::uncaught_exceptions() > exceptions_at_open_ ? "an exception escaped" : "it was left without close()";
  }
  outcome_ = {Reason::failed, model_.step(), std::string(the_caller), std::string(why)};
  shut_down_after_failure();
}

TENTER_COLD_BODY void Engine::shut_down() {
  const bool started = parts_.life.reached(Life::Stage::running);
  parts_.life.close();
  parts_.calls.leave();
  parts_.calls.drop_monitors();
  parts_.stand_in.withdraw();
  const Ending ending = endings_.attempt([&] {
    FirstError errors;
    const bool has_model = started && (outcome_.ok() || outcome_.reason == Reason::diverged);
    if (has_model) errors.attempt([&] { hooks_.send_regardless(Phase::after_last_save); });
    for (HookSlot& slot : hooks_.slots().first(hooks_begun_)) {
      errors.attempt([&] { hooks_.call(slot, Phase::cleanup, [&] { slot.hook->cleanup(outcome_); }); });
    }
    errors.rethrow();
  });
  model_.release();
  if (ending && outcome_.ok()) set_outcome(ending);
  if (ending) ending.rethrow();
  if (started && outcome_.reason != Reason::finished && options_.is_chief)
    options_.log->info("{}", to_string(outcome_));
}

TENTER_COLD_BODY void Engine::shut_down_after_failure() {
  model_.drop_run();
  if (const Ending second = endings_.attempt([&] { shut_down(); })) {
    options_.log->warn("while cleaning up after another error: {}", second.why);
  }
  parts_.coordinator->report_failure(outcome_);
}

#endif

}  // namespace tenter::detail
