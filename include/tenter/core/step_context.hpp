// What a step function works with.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "tenter/core/engine/binding.hpp"

namespace tenter {

template <class B = Graph>
class StepContext {
 public:
  explicit StepContext(detail::Binding<B>& binding) : binding_(binding) {}

  RunResults<B> run_with_hooks(Fetches<B> fetches, Feeds<B> feeds = {}, RunOptions options = {}) {
    SessionRunArgs<B> args{std::move(fetches), std::move(feeds), options};
    RunResults<B> results;
    binding_.run(args, results);
    return results;
  }

  /// For runs that call no hook.
  Session<B>& session() const { return binding_.session(); }
  Metrics& metrics() const { return binding_.context().metrics(); }
  std::int64_t step() const { return binding_.context().step(); }
  /// A run that makes several updates trims their number to this.
  std::int64_t steps_remaining() const { return binding_.context().steps_remaining(); }

  /// Leaves the step function at once by throwing `StopTraining`, which `run_loop` and `train` take as a stop.
  [[noreturn]] void request_stop(const std::string& why = "the step function asked") const { throw StopTraining(why); }

 private:
  detail::Binding<B>& binding_;
};

}  // namespace tenter
