// How the engine opens a session and how it closes one: the rest of engine.hpp's bodies.
#pragma once

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/detail/first_error.hpp"
#include "tenter/core/engine/engine.hpp"

#ifdef TENTER_CORE_BODIES

#include <exception>
#include <utility>

#include "tenter/core/engine/workers/team.hpp"

namespace tenter::detail {

// Opening

TENTER_COLD_BODY Engine::Engine(Model& model, Parts& parts, HookList& hooks, const SessionOptions& options)
    : model_(model),
      parts_(parts),
      hooks_(hooks),
      options_(options),

      learning_(model, parts, options),
      snapshots_(model, parts, hooks_, learning_, options) {
  parts.metrics.calls_ = &parts.calls;
  parts.metrics.log_ = options.log.get();
  parts.coordinator = make_coordinator(options, parts);
}

TENTER_COLD_BODY void Engine::add(std::shared_ptr<AnyHook> hook, StepEvents wants) {
  if (parts_.lifecycle.reached(Lifecycle::Stage::beginning)) {
    throw StateError("cannot add {}: add every hook before the first use", hook->name());
  }
  hooks_.add(std::move(hook), wants);
}

TENTER_COLD_BODY void Engine::open_now() {
  parts_.lifecycle.reach(Lifecycle::Stage::beginning);
  exceptions_at_open_ = std::uncaught_exceptions();
  const Ending ending = parts_.endings.attempt([&] {
    model_.claim();
    parts_.hyperparameters.note_aliases(model_.parameters());
    hooks_.arrange(options_.is_chief, options_.workers && options_.workers->rank() > 0);
    parts_.coordinator->compare_pieces(hooks_.slots());
    Model::Payload none;
    for (HookSlot& slot : hooks_.slots()) {
      ++hooks_begun_;
      hooks_.send(slot, Phase::begin, none);
    }
    parts_.declarations = hooks_.declarations();
    if (caller_may_publish_) parts_.declarations.complete_ = false;
    check_needs();
    model_.finalize();
    parts_.position.start();
    complete_hyperparameters();
    snapshots_.remember_start();
    if (options_.initialize != false) model_.initialize();
    finite_.start(model_.trained_state());
    parts_.lifecycle.reach(Lifecycle::Stage::starting);
    start(snapshots_.find());
  });
  if (ending) fail(ending);
}

TENTER_COLD_BODY void Engine::complete_hyperparameters() {
  Hyperparameters::Access access;
  if (model_.has_parameters()) {
    access.get = [&model = model_](const std::string& name) { return model.parameter(name); };
    access.set = [&model = model_](const std::string& name, double value) { model.set_parameter(name, value); };
  }
  parts_.hyperparameters.complete(model_.parameters(), access);
}

TENTER_COLD_BODY void Engine::check_needs() {
  Position& position = parts_.position;
  if (position.has_plan() && !position.own_loop()) {
    position.settle_epochs(position.has_epochs() || position.planned_epoch_length());
  }
  if (model_.counts_steps()) parts_.lifecycle.set_counts_runs(false);
  const bool has_steps = position.own_loop() || parts_.lifecycle.counts_runs() || model_.counts_steps();
  for (HookSlot& slot : hooks_.slots()) {
    slot.ticker.choose_period(position.has_epochs());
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

TENTER_COLD_BODY void Engine::start(std::optional<Snapshot>&& snapshot) {
  snapshots_.start_from(std::move(snapshot));
  if (parts_.lifecycle.restored()) finite_.start(model_.trained_state(), true);
  if (!parts_.lifecycle.reached(Lifecycle::Stage::running)) remark_on_start();
  if (parts_.position.own_loop() && !parts_.position.lacks_epochs()) parts_.opening.measure(model_);
  parts_.limits.limit_steps(parts_.position.max_steps().value_or(no_step_limit));
  hooks_.send(Phase::after_create_session);
  parts_.lifecycle.reach(Lifecycle::Stage::running);
  if (parts_.lifecycle.only_evaluates()) return;
  send_pending_events();
  stop_at_max_steps();
  act_on_requests();
}

TENTER_COLD_BODY void Engine::remark_on_start() {
  const bool restored = parts_.lifecycle.restored();
  const std::string why_done = model_.step() > 0 || restored ? parts_.position.why_done(model_.step()) : "";
  if (!why_done.empty() && options_.is_chief && !parts_.lifecycle.only_evaluates()) options_.log->info("{}", why_done);
  if (restored) model_.notify(SessionNotice::Event::resumed);
  if (!restored) model_.notify(SessionNotice::Event::started_afresh);
}

// Closing

TENTER_COLD_BODY void Engine::end_loop() {
  const std::optional<Outcome>& stop = parts_.requests.stop();
  if (closed()) return;
  if (stopping() && !stop->ok()) {
    close();
    return;
  }
  // After a `break`, another loop may follow.
  if (stopping() || parts_.position.done()) sum_up();
  send_last_events(Phase::after_loop);
}

TENTER_COLD_BODY void Engine::sum_up() {
  const Reason reason = parts_.requests.stop().value_or(Outcome()).reason;
  if (has_summed_up_ || (reason != Reason::finished && reason != Reason::end_of_input)) return;
  has_summed_up_ = true;
  learning_.sum_up();
  parts_.coordinator->check_agreement([&] { return digest_of_all(state_of(model_, StateScope::weights)); });
  model_.notify(SessionNotice::Event::finished);
}

/// Every hook gets the event, and the last save is made, whatever one of them throws.
TENTER_COLD_BODY void Engine::send_last_events(Phase event) {
  Requests& requests = parts_.requests;
  FirstError errors;
  errors.attempt([&] { hooks_.send_regardless(event); });
  errors.attempt([&] {
    const bool ends_well = requests.stop().value_or(Outcome()).ok();
    if (const auto fault = ends_well ? finite_.fault_in(model_.trained_state()) : std::nullopt) {
      requests.request_stop(Reason::diverged, the_run, fmt::format("'{}' is not finite", *fault));
    }
  });
  requests.set_rollback(false);
  errors.attempt([&] { act_on_requests(); });
  errors.rethrow();
}

TENTER_COLD_BODY Outcome Engine::close() {
  open();
  if (closed()) return outcome_;
  if (in_step_ || parts_.calls.hook())
    throw StateError("a session cannot close within a step or a hook; request a stop");
  Requests& requests = parts_.requests;
  requests.request_stop(Reason::finished, "", "");
  const Ending ending = parts_.endings.attempt([&] {
    parts_.coordinator->agree(Coordinator::Point::close);
    sum_up();
    remark_on_end();
    send_last_events(requests.stops_as(Reason::preempted) ? Phase::suspend : Phase::end);
    if (requests.stop()->ok()) model_.notify(SessionNotice::Event::last_saved);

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
  if (parts_.lifecycle.reached(Lifecycle::Stage::running)) parts_.endings.attempt([&] { write_metrics(); });
  shut_down_after_failure();
  ending.rethrow();
}

TENTER_COLD_BODY void Engine::abandon(std::string_view why) {
  if (closed() || !parts_.lifecycle.reached(Lifecycle::Stage::beginning)) return;
  if (why.empty()) {
    why = std::uncaught_exceptions() > exceptions_at_open_ ? "an exception escaped" : "it was left without close()";
  }
  outcome_ = {Reason::failed, model_.step(), std::string(the_caller), std::string(why)};
  shut_down_after_failure();
}

TENTER_COLD_BODY void Engine::shut_down() {
  const bool started = parts_.lifecycle.reached(Lifecycle::Stage::running);
  parts_.lifecycle.close();
  parts_.calls.leave();
  parts_.calls.drop_monitors();
  parts_.stand_in.withdraw();
  parts_.opening.release_if_large();
  parts_.opening.release_files();
  const Ending ending = parts_.endings.attempt([&] {
    FirstError errors;
    const bool has_model =
        started && !parts_.lifecycle.only_evaluates() && (outcome_.ok() || outcome_.reason == Reason::diverged);
    if (has_model) errors.attempt([&] { hooks_.send_regardless(Phase::after_last_save); });
    for (HookSlot& slot : hooks_.slots().first(hooks_begun_)) {
      for (AnyHook* hook : {slot.base_part, slot.hook.get()}) {
        if (hook) errors.attempt([&] { hooks_.call(slot, Phase::cleanup, [&] { hook->cleanup(outcome_); }); });
      }
      Model::Payload none;
      errors.attempt([&] { hooks_.send(slot, Phase::cleanup, none); });  // a callback's `after_train`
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
  if (const Ending second = parts_.endings.attempt([&] { shut_down(); })) {
    options_.log->warn("while cleaning up after another error: {}", second.why);
  }
  parts_.coordinator->report_failure(outcome_);
}

}  // namespace tenter::detail

#endif
