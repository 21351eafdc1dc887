// All that the pieces of one case share, and the way from a stock piece's output to the trace.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "conformance/model.hpp"
#include "support/temp_dir.hpp"
#include "tenter/core/callback.hpp"
#include "tenter/core/hook.hpp"

namespace behaviour {

using Context = tenter::SessionRunContext<>;
using HookPtr = std::shared_ptr<tenter::SessionRunHook<>>;
using CallbackPtr = std::shared_ptr<tenter::Callback<>>;
using Piece = std::variant<HookPtr, CallbackPtr>;

/// Turns what one piece prints, draws, publishes or waits for into events. Any of these may be empty.
struct Tap {
  std::function<void(const std::string& message)> printed{};
  std::function<void(const std::string& line)> drew{};
  std::function<void(const tenter::MetricRecord&)> published{};
  std::function<void(tenter::Seconds)> slept{};
  std::function<void(std::string_view phase)> returned{};
};

/// It is the session's clock and log, and as a monitor knows which piece is using them.
class World : public tenter::ManualClock, public tenter::Log, public tenter::ActivityMonitor {
 public:
  explicit World(const Json& setup) : model(setup.value("graph", Json::array()), trace, *this) {}

  /// Every session needs this hook.
  HookPtr connection();
  /// The steps of the checkpoints in the folder.
  Json checkpoints() const;
  /// The trainer's counters as "at", or nothing under a bare session.
  static Json counters(const Context& context);

  Trace trace;
  Model model;
  support::TempDir folder;
  /// By the name that the case gives a piece.
  std::map<std::string, Tap, std::less<>> taps;
  /// Whether the session under way may start from a checkpoint.
  bool restores = false;

 private:
  struct Connection;

  void sleep_for(tenter::Seconds time) override;
  void write(Level level, std::string_view message) override;
  int columns() const override { return 1000; }
  void set_status(std::string_view line) override;
  void enter(const tenter::Activity& activity) override;
  void leave(const tenter::Activity& activity) override;

  const tenter::Metrics* metrics_ = nullptr;
  std::size_t records_before_ = 0;
  Tap no_tap_;
  const Tap* active_ = &no_tap_;
};

/// The real class under the case's name for it, by which its tap is found.
template <class Real>
class Named : public Real {
 public:
  Named(const World& world, std::string name, Real real) : Named(world, std::move(name), real.state_key(), real) {}

  std::string name() const override { return name_; }
  std::string state_key() const override { return state_key_; }
  std::optional<tenter::StateDict> restore(Context& context) override {
    return world_.restores ? Real::restore(context) : std::nullopt;
  }

 private:
  Named(const World& world, std::string name, std::string state_key, Real& real)
      : Real(std::move(real)), world_(world), name_(std::move(name)), state_key_(std::move(state_key)) {}

  const World& world_;
  std::string name_;
  std::string state_key_;
};

template <class Real>
Piece tapped(World& world, const Json& spec, Real real, Tap tap = {}) {
  const std::string name = spec.value("name", real.name());
  world.taps[name] = std::move(tap);
  return std::make_shared<Named<Real>>(world, name, std::move(real));
}

}  // namespace behaviour
