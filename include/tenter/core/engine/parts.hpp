// The parts of an engine that a hook's context can reach. Each guards its own fields.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tenter/core/declarations.hpp"
#include "tenter/core/engine/calls.hpp"
#include "tenter/core/engine/coordinator.hpp"
#include "tenter/core/engine/limits.hpp"
#include "tenter/core/engine/position.hpp"
#include "tenter/core/engine/requests.hpp"
#include "tenter/core/engine/stand_in.hpp"
#include "tenter/core/metrics.hpp"

namespace tenter::detail {

/// How far a session has come. Only the engine moves it on.
class Life {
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
  /// Whether the state came from a checkpoint.
  bool restored() const { return restored_; }
  void set_restored(bool restored) { restored_ = restored; }
  /// How many workers wrote that checkpoint.
  int saved_workers() const { return saved_workers_; }
  void set_saved_workers(int count) { saved_workers_ = count; }
  /// Whether each hooked run advances the step, where the model does not.
  bool counts_runs() const { return counts_runs_; }
  void set_counts_runs(bool counts) { counts_runs_ = counts; }

 private:
  Stage stage_ = Stage::fresh;
  bool closed_ = false;
  bool restored_ = false;
  bool counts_runs_ = false;
  int saved_workers_ = 1;
};

struct Parts {
  explicit Parts(const std::function<std::int64_t()>& step) : calls(step), metrics(step) {}

  Life life;
  Position position;
  Requests requests;
  Limits limits;
  StandIn stand_in;
  Calls calls;
  Metrics metrics;
  Declarations declarations;
  std::unique_ptr<Coordinator> coordinator;
};

}  // namespace tenter::detail
