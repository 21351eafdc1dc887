// What the tests of the user's own loop share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/rig.hpp"
#include "support/snapshot_keeper.hpp"

namespace own_loop_test {
using namespace tenter;
using support::has;
using Context = SessionRunContext<Loop<>>;
using Recorder = support::Recorder<Loop<>>;
using Keeper = support::SnapshotKeeper<Loop<>>;
using Snapshots = std::vector<StateDict>;

/// Single-pass and unsized, with a sentinel for its end. `next` gives each element as it is pulled.
struct Stream {
  struct End {};
  struct Iterator {
    int operator*() const { return *value; }
    void operator++() { value = stream->next(); }
    bool operator!=(End) const { return value.has_value(); }
    Stream* stream;
    std::optional<int> value;
  };
  Iterator begin() { return {this, next()}; }
  End end() const { return {}; }

  std::function<std::optional<int>()> next;
};

struct SizedStream : Stream {
  int size() const { return length; }
  int length;
};

inline Stream count_to(int last) {
  return {[last, i = 0]() mutable { return i < last ? std::optional(++i) : std::nullopt; }};
}

/// A trainer for the user's own loop. `trace` has each event after the session has opened, as in "after_step:1.0.1"
/// (epoch, local step, step), and whatever a test adds.
struct Bench : support::Surroundings {
  explicit Bench(std::int64_t max_epoch, std::optional<std::int64_t> steps_per_epoch = {})
      : trainer(loop, epochs(max_epoch, steps_per_epoch)) {
    track(loop, "w", w);
  }

  void note(const std::string& what) { trace += what + " "; }

  /// Sums the elements of every epoch's range into `w`.
  template <class MakeRange>
  Outcome sum(MakeRange make_range) {
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for (const int item : trainer.steps(make_range())) w += item;
    }
    return trainer.close();
  }

  double w = 0;
  std::string trace;
  Snapshots snapshots;
  Recorder::Action on;
  Loop<> loop;
  Trainer<Loop<>> trainer;
  Recorder& recorder = trainer.add(Recorder([this](const std::string& event, Context& context) {
    note(fmt::format("{}:{}.{}.{}", event, context.epoch_num(), context.local_step(), context.step()));
    if (on) on(event, context);
  }));
};

inline const std::vector<int> three{1, 2, 3};

}  // namespace own_loop_test
