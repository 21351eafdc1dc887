// What a step function works with.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "tenter/core/engine/engine.hpp"

namespace tenter {

template <class B = Graph>
class StepContext {
 public:
  explicit StepContext(detail::Engine<B>& engine) : engine_(engine) {}

  RunResults<B> run_with_hooks(Fetches<B> fetches, Feeds<B> feeds = {}, RunOptions options = {}) {
    SessionRunArgs<B> args{std::move(fetches), std::move(feeds), options};
    return engine_.run(args);
  }

  /// For runs that call no hook.
  Session<B>& session() const { return engine_.session(); }
  Metrics& metrics() const { return engine_.context().metrics(); }
  std::int64_t step() const { return engine_.context().step(); }
  /// A run that makes several updates trims their number to this.
  std::int64_t steps_remaining() const { return engine_.context().steps_remaining(); }

  /// Leaves the step function at once by throwing `StopTraining`, which `run_loop` and `train` take as a stop.
  [[noreturn]] void request_stop(const std::string& why = "the step function asked") const { throw StopTraining(why); }

 private:
  detail::Engine<B>& engine_;
};

}  // namespace tenter
