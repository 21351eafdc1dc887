// A model on either backend whose every update lowers "w" by exactly the rate, and launches of it that share snapshots.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/rig.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/graph.hpp"

namespace support {

/// Nodes: "train" and "w". The parameter is "learning_rate".
template <class B>
struct Ramp;

template <>
struct Ramp<tenter::Graph> : Surroundings {
  explicit Ramp(double rate) { named(tenter::Sgd({.learning_rate = rate}).minimize(named(w, "loss")), "train"); }
  double weight() const { return backend.value(w).scalar(); }

  tenter::Graph backend;
  tenter::Node w = backend.variable("w", 0.0);
};

template <>
struct Ramp<tenter::Loop<>> : Surroundings {
  explicit Ramp(double learning_rate) : rate(learning_rate) {
    backend.update("train", [this] { w -= rate; });
    backend.output("w", [this] { return w; });
    track(backend, "w", w, tenter::StateScope::weights);
    track(backend, "learning_rate", rate);
  }
  double weight() const { return w; }

  tenter::Loop<> backend;
  double w = 0;
  double rate;
};

/// An epoch is one step.
template <class B>
struct RampLaunches {
  using Add = std::function<void(tenter::Trainer<B>&)>;
  struct Program {
    double rate = 1;
    std::int64_t epochs = 1;
  };

  /// Returns how far this launch has lowered the weight.
  double launch(const Program& program, const Add& add = {}) {
    Ramp<B> ramp(program.rate);
    tenter::TrainerOptions options = ramp.epochs(program.epochs, 1);
    options.session.apply_settings = apply_settings;
    options.session.lift_stop = lift_stop;
    tenter::Trainer trainer(ramp.backend, "train", options);
    trainer.add(SnapshotKeeper<B>(snapshots, 0));
    if (add) add(trainer);
    trainer.step();
    const double before = ramp.weight();
    outcome = trainer.train();
    log = ramp.log->text();
    return before - ramp.weight();
  }

  std::vector<tenter::StateDict> snapshots;
  std::optional<bool> apply_settings;
  bool lift_stop = false;
  tenter::Outcome outcome;
  std::string log;
};

inline int occurrences(const std::string& part, const std::string& text) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace support
