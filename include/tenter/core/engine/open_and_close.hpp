// How the engine opens a session and how it closes one: the rest of engine.hpp's bodies.
#pragma once

#include "tenter/core/engine/engine.hpp"

#ifdef TENTER_CORE_BODIES

#include <exception>
#include <utility>

#include "tenter/core/engine/team.hpp"

namespace tenter::detail {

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
    hooks_.arrange(options_.is_chief, options_.workers && options_.workers->rank() > 0);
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
          ".every = {{.steps = 1000}} or .step_based = true",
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
  std::string remark = model_.step() > 0 || parts_.life.restored() ? parts_.position.why_done(model_.step()) : "";
  if (remark.empty() && !parts_.life.restored()) remark = model_.remark_on_fresh_start();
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
    remark_on_end();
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

TENTER_COLD_BODY void Engine::remark_on_end() {
  const Position& position = parts_.position;
  if (!options_.is_chief || !position.is_last(model_.step()) || position.finished_epochs() > 0) return;
  for (const HookSlot& slot : hooks_.slots()) {
    if (!slot.hook->needs_epochs()) continue;
    options_.log->info("max_steps came before the first epoch's end, which {} waits for; give it a period in steps",
                       slot.name);
  }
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

}  // namespace tenter::detail

#endif
