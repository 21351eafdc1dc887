// The parts of an engine that a hook's context can reach. Each guards its own fields.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tenter/core/declarations.hpp"
#include "tenter/core/engine/calls.hpp"
#include "tenter/core/engine/ending.hpp"
#include "tenter/core/engine/epoch_opening.hpp"
#include "tenter/core/engine/limits.hpp"
#include "tenter/core/engine/position.hpp"
#include "tenter/core/engine/requests.hpp"
#include "tenter/core/engine/stand_in.hpp"
#include "tenter/core/engine/workers/coordinator.hpp"
#include "tenter/core/hyperparameters.hpp"
#include "tenter/core/launch.hpp"
#include "tenter/core/metrics.hpp"

namespace tenter::detail {

/// How far a session has come. Only the engine moves it on.
class Lifecycle {
 public:
  enum class Stage {
    fresh,      ///< hooks can be added
    beginning,  ///< they are getting `begin`
    starting,   ///< the variables are initialized, and hooks are being restored
    running,
  };

  bool reached(Stage stage) const { return stage_ >= stage; }
  void reach(Stage stage) { stage_ = stage; }
  bool closed() const { return closed_; }
  void close() { closed_ = true; }
  enum class Start { afresh, resumed, branched };
  void set_start(Start start) { start_ = start; }
  /// Whether the state came from a checkpoint, and whether that was another run's.
  bool restored() const { return start_ != Start::afresh; }
  bool branched() const { return start_ == Start::branched; }
  bool only_evaluates() const { return only_evaluates_; }
  void set_only_evaluates() { only_evaluates_ = true; }

  /// How many workers wrote that checkpoint.
  int saved_workers() const { return saved_workers_; }
  void set_saved_workers(int count) { saved_workers_ = count; }
  /// Whether each hooked run advances the step, where the model does not.
  bool counts_runs() const { return counts_runs_; }
  void set_counts_runs(bool counts) { counts_runs_ = counts; }

 private:
  Stage stage_ = Stage::fresh;
  bool closed_ = false;
  Start start_ = Start::afresh;
  bool only_evaluates_ = false;
  bool counts_runs_ = false;
  int saved_workers_ = 1;
};

/// What the hooked runs of the step under way have come to.
class RunsOfStep {
 public:
  void begin_step() {
    any_finished_ = false;
    peer_input_ended_ = false;
  }

  /// All requests are in. Throws `OutOfRangeError` if the input of another worker has ended.
  void begin_run(Coordinator& coordinator, const Metrics& metrics) {
    peer_input_ended_ = !coordinator.all_have_input();
    if (peer_input_ended_) throw OutOfRangeError("the input of another worker has ended");
    records_before_run_ = metrics.pending().size();
  }

  /// What was published within the run gets the step after it.
  void finish_run(Metrics& metrics) {
    if (metrics.pending().size() > records_before_run_) metrics.refile(records_before_run_);
    any_finished_ = true;
  }

  bool any_finished() const { return any_finished_; }
  bool peer_input_ended() const { return peer_input_ended_; }

 private:
  std::size_t records_before_run_ = 0;
  bool any_finished_ = false;
  bool peer_input_ended_ = false;
};

struct Parts {
  Parts(Model* model, const std::function<std::int64_t()>& step) : model(model), calls(step), metrics(step) {}

  Model* model;
  Lifecycle lifecycle;
  RunsOfStep runs;
  Endings endings;
  Position position;
  EpochOpening opening;
  Requests requests;
  Limits limits;
  StandIn stand_in;
  Calls calls;
  Metrics metrics;
  Declarations declarations;
  Hyperparameters hyperparameters;
  LaunchFacts launch;
  std::unique_ptr<Coordinator> coordinator;
};

}  // namespace tenter::detail
