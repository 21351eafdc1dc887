// All that the engine asks of a backend and of its hooks' typed events, so that it need not be a template.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/engine/calls.hpp"
#include "tenter/core/engine/requests.hpp"
#include "tenter/core/metrics.hpp"

namespace tenter::detail {

/// `Binding<B>` implements it.
class Model {
 public:
  /// What an event takes or gives besides the context.
  struct Payload {
    std::span<const MetricRecord> records{};
    /// To save; or, from `restore`, the one that was found.
    std::optional<StateDict> snapshot{};
    bool may_save = true;
    SavedCheckpoint saved{};
  };

  // The backend

  virtual std::int64_t step() const = 0;
  virtual void set_step(std::int64_t step) = 0;
  virtual bool counts_steps() const = 0;
  virtual void initialize() = 0;
  virtual void save(StateDict& state, StateScope scope) const = 0;
  virtual void load(const StateDict& state, StateScope scope) = 0;
  /// The user's own state can be left half updated, and cannot be put back to its initial values.
  virtual bool state_is_the_users() const = 0;
  virtual bool tainted() const = 0;
  virtual void taint() = 0;
  virtual StateDict trained_state() const = 0;
  /// These do nothing for a backend that lacks the optional member.
  virtual void notify(SessionNotice::Event event) = 0;
  virtual void state(State& state) = 0;
  virtual bool has_waiting_update() const = 0;
  virtual std::vector<ParameterInfo> parameters() const = 0;
  virtual bool has_parameters() const = 0;
  virtual double parameter(const std::string& name) const = 0;
  virtual void set_parameter(const std::string& name, double value) = 0;

  /// Before `begin`: throws if another session has the model. Hooks may still add nodes.
  virtual void claim() = 0;
  /// After `begin`.
  virtual void finalize() = 0;
  virtual void release() = 0;

  // The hooks

  virtual void send(HookSlot& slot, Phase event, Payload& payload) = 0;
  virtual bool tick_is_due(const HookSlot& slot, Phase event) const = 0;
  /// The two halves of a run that fetches nothing of the caller's, around the body of the user's own loop.
  virtual void begin_empty_run() = 0;
  virtual void finish_empty_run(bool is_step) = 0;
  virtual void drop_run() = 0;

 protected:
  ~Model() = default;
};

}  // namespace tenter::detail
