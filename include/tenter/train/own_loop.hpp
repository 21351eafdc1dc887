// Drives the engine from inside the user's two `for` loops.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/detail/split_mix.hpp"
#include "tenter/core/engine/engine.hpp"

namespace tenter::detail {

/// What a resume knows an element of the user's range by.
struct Fingerprint {
  /// Its `size()` or its first axis.
  std::optional<std::int64_t> size{};
  /// Zero unless it is a tensor.
  std::int64_t examples = 0;
  /// For a stored integer, or a stored list of them: a digest.
  std::optional<std::uint64_t> indices{};
};

/// One pass over the user's range.
class Reader {
 public:
  virtual std::optional<std::int64_t> size() = 0;
  /// Moves to the first or the next element, and says whether there is one.
  virtual bool pull() = 0;
  /// Has the effect of the first `count` pulls, of which there must be one or more. False if the range cannot seek, or
  /// if its elements are indices, which a resume compares one by one.
  virtual bool seek(std::int64_t count) = 0;
  virtual bool has_random_access() const = 0;
  virtual Fingerprint fingerprint() = 0;

 protected:
  ~Reader() = default;
};

/// Resume rests on one rule: a snapshot of an open epoch holds the effects of the user's code above the inner loop, and
/// none of fetching the next batch or of the code below. A resumed epoch runs the code above again, on the state that
/// the epoch opened with, and replays the range. Then it has the snapshot's state put back.
class OwnLoop {
 public:
  OwnLoop(Engine& engine, Model& model, Parts& parts, const SessionOptions& options)
      : engine_(engine), model_(model), parts_(parts), position_(parts.position), options_(options) {}

  std::int64_t epoch() const { return position_.epoch(); }
  std::int64_t coming_update() const { return model_.step() + 1; }
  void hold_step();
  void note_element(const Fingerprint& element) {
    if (element.indices) chain_ = SplitMix64::mix(chain_ + *element.indices + 1);
    position_.note_element(element.size, element.examples, element.indices ? std::optional(chain_) : std::nullopt);
  }
  bool is_above_steps() const { return place_ == Place::above_steps; }

  /// Closes the epoch whose body has just ended, and opens or resumes the next. These three return whether there is
  /// one.
  bool next_epoch();
  bool first_step(Reader& reader);
  bool next_step(Reader& reader);
  /// The same for a loop with neither epochs nor a range.
  bool next_update();
  /// The same for a library that owns the loop. It may end by itself, and so not make the step that this begins.
  bool next_callback();

  /// The inner loop was left by `break` or `return`.
  void leave_steps();
  /// The same for the outermost loop. An epoch that was left early stays open, so that a relaunch goes on with it.
  void leave_loop();
  /// An exception is leaving the user's loop.
  void abandon();
  Outcome close();

 private:
  enum class Place { outside, above_steps, in_step, after_step, below_steps };

  enum class InnerLoop { goes_on, ends };

  std::int64_t steps_done() const { return position_.steps_done(); }
  /// The length of an epoch, if the options or an input have fixed it.
  std::optional<std::int64_t> limit() const { return position_.planned_epoch_length(); }
  bool length_is_known() const { return size_ || limit(); }
  /// Whether preemption has cut the events of the last step short.
  bool was_interrupted() const { return position_.pending() != Boundary::none; }

  void guard(FunctionRef function);
  bool has_another_epoch();
  void enter_epoch();
  void finish_epoch(bool close_it);
  void advance(Reader& reader);
  void advance_by_looking_ahead(Reader& reader);
  InnerLoop carry_out_requests();
  void begin_step_unless_stopping();
  void stop_amid_epoch();
  void close_session();
  void finish_range();
  void begin_step();
  void finish_step();
  void leave();
  bool pull(Reader& reader);
  enum class Replay { same, different };
  Replay replay(Reader& reader);
  void redo_epoch();
  void warn_of_inexact_resume() const;
  void keep_state_and_metrics();
  void put_back_kept_state();
  StateDict copy_of(StateScope scope) const { return owned(state_of(model_, scope)); }

  Engine& engine_;
  Model& model_;
  Parts& parts_;
  Position& position_;
  const SessionOptions& options_;
  /// A snapshot's state, while user code runs whose effects it holds already, or must not get.
  std::optional<StateDict> kept_;
  /// The same for the metrics, where that code has published already.
  std::optional<Metrics::Mark> kept_metrics_;
  /// The size of this epoch's range.
  std::optional<std::int64_t> size_;
  Place place_ = Place::outside;
  /// A digest of the indices that this epoch has had.
  std::uint64_t chain_ = 0;
  bool held_ = false;
  bool may_not_make_step_ = false;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY void OwnLoop::hold_step() {
  if (place_ != Place::in_step) throw StateError("hold_step() belongs in the body of a loop over steps()");
  held_ = true;
}

TENTER_COLD_BODY bool OwnLoop::next_epoch() {
  guard([&] {
    finish_step();
    finish_epoch(true);
    if (has_another_epoch()) return enter_epoch();
    engine_.end_loop();
  });
  return place_ == Place::above_steps;
}

/// A stop on an epoch's last step lets the epoch close, also where a restart came between.
TENTER_COLD_BODY bool OwnLoop::has_another_epoch() {
  const bool stops = engine_.should_stop();
  const bool only_closing_is_left =
      position_.epoch_open() && !was_interrupted() && position_.steps_per_epoch() == steps_done();
  return (!stops || only_closing_is_left) && !position_.done();
}

TENTER_COLD_BODY bool OwnLoop::first_step(Reader& reader) {
  if (place_ != Place::above_steps && !engine_.closed()) {
    throw StateError("a loop over steps() belongs inside a loop over epochs(), once an epoch, unless it has no range");
  }
  guard([&] {
    size_ = reader.size();
    if (size_ && !limit()) position_.resume_with_length(*size_);

    chain_ = 0;
    if (steps_done() > 0 && replay(reader) == Replay::different) {
      const bool can_redo =
          !parts_.opening.saved_state().empty() && !position_.has_redone_epoch() && parts_.coordinator->acts_alone();
      if (can_redo) return redo_epoch();
      warn_of_inexact_resume();
    }
    parts_.opening.release_if_large();
    put_back_kept_state();
    advance(reader);
  });
  return place_ == Place::in_step;
}

TENTER_BODY bool OwnLoop::next_step(Reader& reader) {
  guard([&] {
    finish_step();
    advance(reader);
  });
  return place_ == Place::in_step;
}

TENTER_BODY bool OwnLoop::next_update() {
  guard([&] {
    engine_.open();
    finish_step();
    if (was_interrupted()) return close_session();
    const bool follows_step = place_ != Place::outside;
    place_ = Place::outside;
    if (follows_step) engine_.act_on_requests();
    if (!engine_.should_stop()) return begin_step();
    // After a proper end the session stays open, so that what the code below the loop publishes is still recorded.
    if (!parts_.requests.stop()->ok()) return close_session();
    engine_.end_loop();
  });
  return place_ == Place::in_step;
}

TENTER_BODY bool OwnLoop::next_callback() {
  may_not_make_step_ = true;
  return next_update();
}

TENTER_COLD_BODY void OwnLoop::leave_steps() {
  guard([&] { finish_step(); });
}

TENTER_COLD_BODY void OwnLoop::leave_loop() {
  guard([&] {
    if (may_not_make_step_ && place_ == Place::in_step) {
      leave();
      engine_.take_back_step();
    }
    finish_step();
    finish_epoch(place_ == Place::below_steps);
    engine_.end_loop();
  });
}

TENTER_COLD_BODY void OwnLoop::abandon() {
  if (!engine_.closed()) model_.taint();
  leave();
  engine_.abandon("an exception left the loop");
}

TENTER_COLD_BODY Outcome OwnLoop::close() {
  if (place_ != Place::outside && !parts_.calls.hook()) leave_loop();
  return engine_.close();
}

/// An exception from `function` ends the session, as a failure unless it only says "stop".
TENTER_BODY void OwnLoop::guard(FunctionRef function) {
  if (engine_.closed()) return leave();
  const Ending ending = parts_.endings.attempt(function);
  if (!ending) return;
  leave();
  if (!engine_.closed()) engine_.file_stop(ending);
  if (engine_.closed() || !ending.only_says_stop()) engine_.fail(ending);
  engine_.run_then_close([&] {
    put_back_kept_state();
    engine_.cut_step_short(ending);
  });
}

TENTER_COLD_BODY void OwnLoop::enter_epoch() {
  if (position_.epoch_open() && steps_done() == 0 && position_.has_redone_epoch()) {
    parts_.opening.release_if_large();  // the model is as the epoch opened, and nothing is replayed
  } else if (position_.epoch_open()) {
    keep_state_and_metrics();
    if (!parts_.opening.saved_state().empty()) model_.load(parts_.opening.saved_state(), StateScope::all);
    if (parts_.opening.saved_state().empty() && parts_.opening.step_of_checkpoint() && options_.is_chief) {
      options_.log->warn(
          "the checkpoint of step {}, from before epoch {}, is gone; the resume is exact only if the code above the "
          "inner loop reads nothing that a step changes",
          *parts_.opening.step_of_checkpoint(), epoch());
    }
    model_.notify(SessionNotice::Event::replaying);
    if (!position_.epoch_random().empty()) model_.load(position_.epoch_random(), StateScope::random);
  } else {
    engine_.open_epoch();
    parts_.opening.open(model_);
    position_.keep_epoch_random(copy_of(StateScope::random));
  }
  place_ = Place::above_steps;
}

TENTER_COLD_BODY void OwnLoop::finish_epoch(bool close_it) {
  put_back_kept_state();
  if (place_ == Place::outside) return;
  place_ = Place::outside;
  if (close_it) engine_.close_epoch();
  engine_.act_on_requests();
}

/// Acts on the requests of the step before, if another step follows it, and begins that one.
TENTER_BODY void OwnLoop::advance(Reader& reader) {
  if (was_interrupted()) return close_session();
  if (limit() == steps_done()) return finish_range();
  if (size_ == steps_done()) {
    // A `for` loop moves past the last element, and some ranges act then.
    const bool has_more = pull(reader);
    if (has_more) throw ValueError("the range has more elements than its size() of {}", *size_);
    return finish_range();
  }

  engine_.agree_on_requests();
  if (!length_is_known()) return advance_by_looking_ahead(reader);
  if (carry_out_requests() == InnerLoop::ends) return;
  const bool has_element = pull(reader);
  if (!has_element) return finish_range();
  begin_step_unless_stopping();
}

/// Only a pull tells whether this range has ended, and with it whether a snapshot must wait for the epoch's closing
/// events. A snapshot that need not wait gets the generators from before that pull.
TENTER_BODY void OwnLoop::advance_by_looking_ahead(Reader& reader) {
  const bool may_save = parts_.requests.save() || engine_.stopping();
  const StateDict before_pull = may_save ? copy_of(StateScope::random) : StateDict();
  const bool has_element = pull(reader);
  if (!has_element) return finish_range();
  const StateDict after_pull = may_save ? copy_of(StateScope::random) : StateDict();
  if (may_save) model_.load(before_pull, StateScope::random);
  if (carry_out_requests() == InnerLoop::ends) return;
  if (may_save) model_.load(after_pull, StateScope::random);
  begin_step_unless_stopping();
}

/// The inner loop ends for a stop or a roll-back.
TENTER_BODY OwnLoop::InnerLoop OwnLoop::carry_out_requests() {
  if (engine_.carry_out_requests() == Engine::Course::rolled_back) {
    leave();
    keep_state_and_metrics();  // the user's code below the inner loop is about to run out of turn
    return InnerLoop::ends;
  }
  if (!engine_.stopping()) return InnerLoop::goes_on;
  stop_amid_epoch();
  return InnerLoop::ends;
}

/// The pull of the element may have asked to stop.
TENTER_BODY void OwnLoop::begin_step_unless_stopping() {
  if (engine_.stopping()) return stop_amid_epoch();
  begin_step();
}

TENTER_BODY void OwnLoop::begin_step() {
  engine_.begin_step();
  parts_.opening.release_files();
  model_.begin_empty_run();
  place_ = Place::in_step;
  held_ = false;
  parts_.calls.enter(Activity::Kind::compute, "the loop's body", Phase::run);
}

/// After `max_steps` the code below the inner loop gets its records, but changes no checkpoint.
TENTER_COLD_BODY void OwnLoop::stop_amid_epoch() {
  if (!parts_.requests.stops_as(Reason::finished)) return close_session();
  leave();
  kept_ = copy_of(StateScope::all);
}

/// At once, so that the user's code below the inner loop is not part of what is saved.
TENTER_COLD_BODY void OwnLoop::close_session() {
  leave();
  engine_.close();
}

TENTER_COLD_BODY void OwnLoop::finish_range() {
  engine_.check_epoch(steps_done());
  if (!limit()) position_.set_epoch_length(steps_done());
  place_ = Place::below_steps;
}

TENTER_BODY void OwnLoop::finish_step() {
  if (place_ != Place::in_step) return;
  parts_.calls.leave();
  place_ = Place::after_step;
  parts_.limits.deadline().check("in the loop's body");
  model_.finish_empty_run(!held_);
  engine_.finish_step();
}

TENTER_COLD_BODY void OwnLoop::leave() {
  parts_.calls.leave();
  place_ = Place::outside;
}

TENTER_BODY bool OwnLoop::pull(Reader& reader) {
  parts_.calls.enter(Activity::Kind::input, "the loop's range", Phase::next);
  const bool has_element = reader.pull();  // after an exception, `guard` ends the activity
  parts_.calls.leave();
  return has_element;
}

/// Moves past the steps that a resumed epoch has behind it, and says whether they are what they were.
TENTER_COLD_BODY OwnLoop::Replay OwnLoop::replay(Reader& reader) {
  const auto too_short = [&](std::int64_t length) {
    return ValueError("the checkpoint is {} steps into epoch {}, but the range ends after {}", steps_done(), epoch(),
                      length);
  };
  if (size_ && *size_ < steps_done()) throw too_short(*size_);
  const bool has_sought = reader.seek(steps_done());
  if (!reader.has_random_access() && options_.is_chief)
    options_.log->info("replaying {} batches to resume epoch {}", steps_done(), epoch());
  for (std::int64_t i = 0; !has_sought && i < steps_done(); ++i) {
    if (parts_.requests.preemption_pending() && size_ != steps_done()) return Replay::same;  // no step will follow
    const bool has_element = pull(reader);
    if (!has_element) throw too_short(i);
    if (!position_.indices()) continue;
    if (const auto indices = reader.fingerprint().indices) chain_ = SplitMix64::mix(chain_ + *indices + 1);
  }

  const int workers = options_.workers ? options_.workers->size() : 1;
  const int saved_workers = parts_.lifecycle.saved_workers();
  const std::optional<std::int64_t> saved = position_.element_size();
  std::optional<std::int64_t> now;
  if (saved) now = reader.fingerprint().size;
  if (workers != saved_workers) {
    // Shards that are other ones now may still make the same batches together.
    const bool has_same_batches = (now && *now * workers == *saved * saved_workers) ||
                                  (size_ && !limit() && now.value_or(-1) == saved.value_or(-1));
    return has_same_batches ? Replay::same : Replay::different;
  }
  const bool has_other_indices = position_.indices() && chain_ != 0 && chain_ != *position_.indices();
  return has_other_indices || (now && now != saved) ? Replay::different : Replay::same;
}

/// The model goes back to the epoch's opening. The step, the curves and the hooks go on from where they are.
TENTER_COLD_BODY void OwnLoop::redo_epoch() {
  options_.log->warn(
      "the resume is not exact: the range gives other elements than in the first {} steps of epoch {}, so that epoch "
      "starts again from its first weights. Track whatever decides its batches, with StateScope::random",
      steps_done(), epoch());
  put_back_kept_state();
  std::vector<std::pair<std::string, double>> chosen;
  for (const ParameterInfo& parameter : model_.parameters()) {
    const auto row = parts_.hyperparameters.rows().find(parameter.name);
    const bool is_chosen = row != parts_.hyperparameters.rows().end() &&
                           (row->second.is_driven() || parameter.kind != ParameterKind::state);
    if (is_chosen) chosen.emplace_back(parameter.name, model_.parameter(parameter.name));
  }
  model_.load(parts_.opening.saved_state(), StateScope::all);
  for (const auto& [name, value] : chosen) model_.set_parameter(name, value);
  position_.redo_epoch();
  leave();
  keep_state_and_metrics();  // the user's code below the inner loop is about to run out of turn
}

TENTER_COLD_BODY void OwnLoop::warn_of_inexact_resume() const {
  if (!options_.is_chief) return;
  options_.log->warn(
      "the resume is not exact: the range gives other elements than in the first {} steps of epoch {}, so that epoch "
      "repeats or misses some examples. Track whatever decides its batches, and change their size or the number of "
      "workers only between epochs",
      steps_done(), epoch());
}

TENTER_COLD_BODY void OwnLoop::keep_state_and_metrics() {
  kept_ = parts_.opening.keep_state_of(model_);
  kept_metrics_ = parts_.metrics.mark();
}

TENTER_COLD_BODY void OwnLoop::put_back_kept_state() {
  if (kept_metrics_) parts_.metrics.rewind(*kept_metrics_);
  kept_metrics_.reset();
  if (kept_) model_.load(*kept_, StateScope::all);
  kept_.reset();
}

#endif

}  // namespace tenter::detail
