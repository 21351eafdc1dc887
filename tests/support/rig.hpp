// The same tiny model on either backend, with a manual clock and a captured log, and a hook that records events.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "tenter/core.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/arithmetic.hpp"
#include "tenter/graph/ops/state.hpp"

namespace support {

class CapturedLog : public tenter::Log {
 public:
  void write(Level level, std::string_view message) override {
    const std::lock_guard lock(mutex_);
    text_.append(level == Level::warning ? "warning: " : "").append(message).append("\n");
  }
  std::string text() const {
    const std::lock_guard lock(mutex_);
    return text_;
  }

 private:
  mutable std::mutex mutex_;
  std::string text_;
};

struct Surroundings {
  std::shared_ptr<tenter::ManualClock> clock = std::make_shared<tenter::ManualClock>();
  std::shared_ptr<CapturedLog> log = std::make_shared<CapturedLog>();

  /// Each session starts over, so that one model can serve several.
  tenter::SessionOptions options() const { return {.initialize = true, .clock = clock, .log = log}; }
  tenter::TrainerOptions epochs(std::int64_t max_epoch, std::optional<std::int64_t> steps_per_epoch) const {
    return {.max_epoch = max_epoch, .steps_per_epoch = steps_per_epoch, .session = options()};
  }
};

/// Nodes, all float64 scalars: "w" (a weight, from 0), "train" (adds 1 to w; a step), "x" (fed), "train_x" (adds x to
/// w; a step), "twice_x", and "counted" (7; counts its evaluations). `during_train` is called within both updates,
/// before they take effect. A fetched "w" is the old value on a Graph and the new one on a Loop.
template <class B>
struct Rig;

template <>
struct Rig<tenter::Graph> : Surroundings {
  struct Call final : tenter::Op {
    explicit Call(std::function<double()> function) : function(std::move(function)) {}
    tenter::DType dtype(std::span<const tenter::DType>) const override { return tenter::DType::float64; }
    tenter::Shape shape(std::span<const tenter::Shape>) const override { return {}; }
    void compute(const tenter::Inputs&, tenter::Tensor& out) const override { out = function(); }
    std::function<double()> function;
  };

  Rig() {
    using namespace tenter;
    const Node x = backend.placeholder<double>("x");
    const Node one = backend.add(Call([this] { return during_train(), 1.0; }));
    const Node count = assign_add(backend.global_step(), backend.constant(1));
    named(group({assign_add(w, one), count}), "train");
    named(group({assign_add(w, one * x), count}), "train_x");
    named(x + x, "twice_x");
    backend.add(Call([this] { return ++evaluations, 7.0; }), {}, "counted");
  }
  double weight() const { return backend.value(w).scalar(); }

  tenter::Graph backend;
  tenter::Node w = backend.variable("w", 0.0);
  std::function<void()> during_train = [] {};
  int evaluations = 0;
};

template <>
struct Rig<tenter::Loop<>> : Surroundings {
  Rig() {
    const auto x = backend.input("x");
    backend.output("w", [this] { return w; });
    backend.update("train", [this] { during_train(), w += 1; });
    backend.update("train_x", [this, x] { during_train(), w += backend.value(x).scalar(); });
    backend.output("twice_x", [this, x] { return 2 * backend.value(x).scalar(); });
    backend.output("counted", [this] { return ++evaluations, 7.0; });
    track(backend, "w", w, tenter::StateScope::weights);
  }
  double weight() const { return w; }

  tenter::Loop<> backend;
  double w = 0;
  std::function<void()> during_train = [] {};
  int evaluations = 0;
};

/// Appends each event to `events`, as in "begin after_create_session before_run", and then calls `on`.
template <class B>
struct Recorder : tenter::SessionRunHook<B> {
  using Context = tenter::SessionRunContext<B>;
  using Action = std::function<void(const std::string& event, Context&)>;

  explicit Recorder(Action on = {}, tenter::Stage stage = tenter::Stage::observe) : on(std::move(on)), at(stage) {}

  tenter::Stage stage() const override { return at; }
  void begin(Context& c) override { note("begin", *(context = &c)); }
  void after_create_session(Context& c) override { note("after_create_session", c); }
  void before_epoch(Context& c) override { note("before_epoch", c); }
  tenter::SessionRunArgs<B> before_run(Context& c) override { return note("before_run", c), args; }
  void after_run(Context& c, const tenter::SessionRunValues<B>&) override { note("after_run", c); }
  void after_step(Context& c) override { note("after_step", c); }
  void after_epoch(Context& c) override { note("after_epoch", c); }
  void trigger_epoch(Context& c) override { note("trigger_epoch", c); }
  void end(Context& c) override { note("end", c); }
  void suspend(Context& c) override { note("suspend", c); }
  void cleanup(const tenter::Outcome& told) override { outcome = told, note("cleanup", *context); }
  void write(Context&, std::span<const tenter::MetricRecord> written) override {
    for (const auto& record : written)
      records.push_back(fmt::format("{}@{}={:g}", record.tag, record.step, record.value));
  }

  int count(const std::string& event) const {
    int found = 0;
    const std::string all = " " + events + " ";
    for (auto i = all.find(" " + event + " "); i != std::string::npos; i = all.find(" " + event + " ", i + 1)) ++found;
    return found;
  }

  Action on;
  tenter::Stage at;
  tenter::SessionRunArgs<B> args{};
  std::string events;
  /// As in "loss@3=0.5".
  std::vector<std::string> records;
  tenter::Outcome outcome;
  Context* context = nullptr;

 private:
  void note(const std::string& event, Context& c) {
    events += (events.empty() ? "" : " ") + event;
    if (on) on(event, c);
  }
};

}  // namespace support

/// A test that runs on both backends, with the backend as `TestType`.
#define BACKEND_TEST(name, tags) TEMPLATE_TEST_CASE(name, tags, tenter::Graph, tenter::Loop<>)
