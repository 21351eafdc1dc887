// Drives the engine from inside the user's two `for` loops.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "tenter/core/engine/engine.hpp"
#include "tenter/train/ranges.hpp"

namespace tenter::detail {

/// Resume rests on one rule: a snapshot of an open epoch holds the effects of the user's code above the inner loop, and
/// none of fetching the next batch or of the code below. A resumed epoch runs the code above again and replays the
/// range, both from the epoch's first generators, and then has the snapshot's state put back.
template <class B>
class OwnLoop {
 public:
  explicit OwnLoop(Engine<B>& engine) : engine_(engine), state_(engine.state()), at_(state_.position) {}

  EpochRange<OwnLoop> epochs() { return EpochRange<OwnLoop>(*this); }
  template <class Range>
  StepRange<OwnLoop, Range> steps(Range&& range) {
    return {*this, std::forward<Range>(range)};
  }

  std::int64_t epoch() const { return at_.epoch; }

  void hold_step() {
    if (place_ != Place::in_step) throw StateError("hold_step() belongs in the body of a loop over steps()");
    held_ = true;
  }

  /// Closes the epoch whose body has just ended, and opens or resumes the next.
  bool next_epoch() {
    return guarded([&] {
      finish_step();
      finish_epoch(true);
      if (engine_.should_stop() && !only_closing_is_left()) return false;
      if (state_.epochs_done()) return false;
      if (at_.epoch_open) {
        kept_ = copy_of(StateScope::all);
        if (!at_.epoch_random.empty()) backend().load(at_.epoch_random, StateScope::random);
      } else {
        engine_.open_epoch();
        at_.epoch_random = copy_of(StateScope::random);
      }
      place_ = Place::above_steps;
      return true;
    });
  }

  template <class Reader>
  bool first_step(Reader& reader) {
    if (place_ != Place::above_steps && !engine_.closed()) {
      throw StateError("a loop over steps() belongs inside a loop over epochs(), once an epoch");
    }
    return guarded([&] {
      size_ = reader.size();
      if (size_ && !limit()) {
        if (steps_done() > 0) check_epoch_length(at_.steps_per_epoch, size_);
        at_.steps_per_epoch = size_;
      }
      if (steps_done() > 0) replay(reader);
      put_back_kept_state();
      return advance(reader);
    });
  }

  template <class Reader>
  bool next_step(Reader& reader) {
    return guarded([&] {
      finish_step();
      return advance(reader);
    });
  }

  /// The inner loop was left by `break` or `return`.
  void leave_steps() {
    guarded([&] {
      finish_step();
      return true;
    });
  }

  /// An exception is leaving the user's loop.
  void abandon() {
    if constexpr (requires { backend().taint(); }) {
      if (!engine_.closed()) backend().taint();
    }
    leave();
    engine_.abandon("an exception left the loop");
  }

  /// An epoch that was left early stays open, so that a relaunch goes on with it.
  Outcome close() {
    if (!state_.hook) {
      guarded([&] {
        finish_step();
        finish_epoch(place_ == Place::below_steps);
        return true;
      });
    }
    return engine_.close();
  }

 private:
  enum class Place { outside, above_steps, in_step, after_step, below_steps };

  B& backend() { return engine_.session().backend(); }
  std::int64_t steps_done() const { return at_.local_step + 1; }
  std::optional<std::int64_t> limit() const { return state_.epochs->steps_per_epoch; }

  /// A stop on an epoch's last step lets the epoch close, also where a restart came between.
  bool only_closing_is_left() const {
    return at_.epoch_open && at_.pending == Boundary::none && at_.steps_per_epoch == steps_done();
  }

  /// An error in the engine's part ends the session, as a failure unless it only says "stop".
  template <class Function>
  bool guarded(Function function) {
    if (engine_.closed()) return false;
    try {
      return function();
    } catch (...) {
      leave();
      if (engine_.closed() || !engine_.take_as_stop()) {
        engine_.fail();
        throw;
      }
    }
    engine_.scope([&] {
      put_back_kept_state();
      engine_.cancel_step();
    });
    return false;
  }

  void leave() {
    body_.reset();
    place_ = Place::outside;
  }

  /// Closes at once, so that the user's code below the inner loop is not part of what is saved.
  bool stop() {
    leave();
    engine_.close();
    return false;
  }

  /// Settles the step before, if another follows it, and begins that.
  template <class Reader>
  bool advance(Reader& reader) {
    if (at_.pending != Boundary::none) return stop();
    if (limit() == steps_done()) return ran_out();
    if (size_ == steps_done()) {
      // Steps past the end as `for` does, for a range that acts then.
      if (pull(reader)) throw ValueError("the range has more elements than its size() of {}", *size_);
      return ran_out();
    }

    engine_.take_requests();
    if (size_ || limit()) {
      if (!commit()) return false;
      if (!pull(reader)) return ran_out();
    } else if (!look_ahead(reader)) {
      return false;
    }
    if (engine_.stopping()) return stop();

    engine_.begin_step();
    engine_.begin_run(no_args_);
    place_ = Place::in_step;
    held_ = false;
    body_.emplace(state_, Activity::Kind::compute, "the loop's body", "run");
    return true;
  }

  /// Only a pull tells whether this range has ended, and with it whether a snapshot must wait for the epoch's closing
  /// events. If it need not, it gets the generators from before that pull.
  template <class Reader>
  bool look_ahead(Reader& reader) {
    if (!state_.save_requested && !engine_.stopping()) return pull(reader) ? commit() : ran_out();
    const StateDict before = copy_of(StateScope::random);
    if (!pull(reader)) return ran_out();
    const StateDict after = copy_of(StateScope::random);
    backend().load(before, StateScope::random);
    if (!commit()) return false;
    backend().load(after, StateScope::random);
    return true;
  }

  /// False if the inner loop must end, for a stop or a roll-back.
  bool commit() {
    const int restarts = state_.restarts;
    engine_.commit();
    if (restarts == state_.restarts) return !engine_.stopping() || stop();
    leave();
    kept_ = copy_of(StateScope::all);  // the user's code below the inner loop is about to run out of turn
    return false;
  }

  bool ran_out() {
    if (!limit()) at_.steps_per_epoch = steps_done();
    place_ = Place::below_steps;
    return false;
  }

  void finish_step() {
    if (place_ != Place::in_step) return;
    body_.reset();
    place_ = Place::after_step;
    state_.deadline.check("in the loop's body");
    engine_.finish_run(!held_);
    if (!held_) LateNames<B>::check(backend());
    engine_.end_step(false);
  }

  void finish_epoch(bool close_it) {
    put_back_kept_state();
    if (std::exchange(place_, Place::outside) == Place::outside) return;
    if (close_it) {
      at_.epoch_random.clear();
      at_.closes_epoch = true;
      if (at_.pending == Boundary::none) engine_.close_epoch();
    }
    engine_.settle();
  }

  template <class Reader>
  bool pull(Reader& reader) {
    const ActivityScope activity(state_, Activity::Kind::input, "the loop's range", "next");
    return reader.pull();
  }

  /// Moves past the steps that a resumed epoch has behind it.
  template <class Reader>
  void replay(Reader& reader) {
    const auto too_short = [&](std::int64_t length) {
      return ValueError("the checkpoint is {} steps into epoch {}, but the range ends after {}", steps_done(), epoch(),
                        length);
    };
    if (size_ && *size_ < steps_done()) throw too_short(*size_);
    if constexpr (Reader::can_seek) {
      reader.seek(steps_done());
    } else {
      if (engine_.context().is_chief()) {
        engine_.session().log().info("replaying {} batches to resume epoch {}", steps_done(), epoch());
      }
      for (std::int64_t i = 0; i < steps_done(); ++i) {
        if (state_.preemption_pending() && size_ != steps_done()) return;  // no step will follow
        if (!pull(reader)) throw too_short(i);
      }
    }
  }

  void put_back_kept_state() {
    if (kept_) backend().load(*kept_, StateScope::all);
    kept_.reset();
  }

  StateDict copy_of(StateScope scope) {
    StateDict state;
    backend().save(state, scope);
    for (auto& [name, tensor] : state) tensor = tensor.owned();
    return state;
  }

  Engine<B>& engine_;
  RunState& state_;
  Position& at_;
  SessionRunArgs<B> no_args_{};
  std::optional<ActivityScope> body_;
  /// A snapshot's state, while user code runs whose effects it holds already, or must not get.
  std::optional<StateDict> kept_;
  /// The size of this epoch's range.
  std::optional<std::int64_t> size_;
  Place place_ = Place::outside;
  bool held_ = false;
};

}  // namespace tenter::detail
