// What `MonitoredSession` and `Trainer` offer alike: adding hooks, stopping, and reading the state of the run.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/adapters/callback_to_hook.hpp"
#include "tenter/core/detail/piece.hpp"
#include "tenter/core/engine/engine.hpp"

namespace tenter {

/// The base of both, for a function that sets up either, as `add_defaults` does.
template <class B = Graph>
class HookHost {
 public:
  using BackendType = B;

  /// Takes a hook or a callback, as an rvalue or a shared_ptr. The reference lasts as long as this object.
  template <class Given>
  detail::PieceOf<Given>& add(Given&& given) {
    auto piece = detail::own<B>(std::forward<Given>(given));
    if constexpr (std::derived_from<detail::PieceOf<Given>, Callback<B>>) {
      engine_.add(std::make_shared<CallbackToHook<B>>(piece), piece.get());
    } else if constexpr (std::derived_from<detail::PieceOf<Given>, SessionRunHook<B>>) {
      engine_.add(piece, piece.get());
    }
    return *piece;
  }

  /// Builds a piece for this backend from its options: `add<ProgressBar>({.names = {"loss"}})`.
  template <template <class> class Stock>
  Stock<B>& add(typename Stock<B>::Options options = {}) {
    return add(std::make_shared<Stock<B>>(std::move(options)));
  }

  /// Whether a piece of that `name()` has been added, under whatever wrappers.
  bool has(std::string_view name) const { return engine_.has(name); }

  /// True for a `Trainer`.
  bool has_epochs() { return engine_.context().has_epochs(); }

  /// On the training thread. Other threads use `stop_handle()`.
  void request_stop(std::string why = "") { engine_.context().request_stop(std::move(why)); }
  StopHandle stop_handle() { return engine_.context().stop_handle(); }

  /// Runs with no hooks. It still works after closing, for prediction.
  Session<B>& session() {
    engine_.open();
    return engine_.session();
  }
  B& backend() { return engine_.session().backend(); }
  Metrics& metrics() { return engine_.context().metrics(); }
  Log& log() { return engine_.session().log(); }

  std::int64_t step() {
    engine_.open();
    return engine_.context().step();
  }
  /// A run that makes several updates trims their number to this.
  std::int64_t steps_remaining() {
    engine_.open();
    return engine_.context().steps_remaining();
  }

  /// How the run ended, also where that was by an exception. Throws until it has.
  const Outcome& outcome() const { return engine_.outcome(); }

 protected:
  HookHost(B& backend, SessionOptions options) : engine_(backend, std::move(options)) {}
  ~HookHost() = default;

  detail::Engine<B> engine_;
};

}  // namespace tenter
