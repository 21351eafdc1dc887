// What `MonitoredSession` and `Trainer` offer alike: adding hooks, stopping, and reading the state of the run.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/engine/binding.hpp"
#include "tenter/core/engine/engine.hpp"
#include "tenter/core/engine/rehearsal.hpp"
#include "tenter/core/piece.hpp"

namespace tenter {

/// The base of both, for a function that sets up either, as `add_defaults` does.
///
/// Neither owns the model or can be moved. A session opens on first use, and takes no piece after that.
template <class B = Graph>
class HookHost {
 public:
  using BackendType = B;

  /// Takes a hook or a callback, as an rvalue or a shared_ptr. The reference lasts as long as this object.
  template <class Given>
  detail::PieceOf<Given>& add(Given&& given) {
    using Piece = detail::PieceOf<Given>;
    auto owned = detail::own<B>(std::forward<Given>(given));
    Piece& piece = *owned;
    if constexpr (std::derived_from<Piece, detail::HookBase<B>>) {
      engine_.add(std::move(owned), detail::step_events_of<B>(piece));
    }

    return piece;
  }

  /// Builds a piece for this backend from its options: `add<ProgressBar>({.names = {"loss"}})`.
  template <template <class> class Stock>
  Stock<B>& add(typename Stock<B>::Options options = {}) {
    return add(detail::share_new(new Stock<B>(std::move(options))));
  }

  /// Whether a piece of that `name()` has been added, under whatever wrappers.
  bool has(std::string_view name) const { return binding_.hooks().has(name); }
  /// What the pieces that have been added so far declare.
  Declarations declarations() const { return binding_.hooks().declarations(); }

  /// True for a `Trainer`, unless it goes by steps alone.
  bool has_epochs() { return binding_.context().has_epochs(); }
  std::optional<std::int64_t> max_steps() { return binding_.context().max_steps(); }

  /// On the training thread. Other threads use `stop_handle()`.
  void request_stop(std::string why = "") { binding_.context().request_stop(std::move(why)); }
  void request_stop_for_good(const std::string& why = "") { binding_.context().request_stop_for_good(why); }
  StopHandle stop_handle() { return binding_.context().stop_handle(); }

  /// Runs with no hooks. It still works after closing, for prediction.
  Session<B>& session() {
    engine().open();
    return binding_.session();
  }
  /// Hold the result while evaluating by hand, as hooks hold their context's.
  [[nodiscard]] std::shared_ptr<void> evaluation_scope() {
    engine().open();
    return binding_.context().evaluation_scope();
  }
  B& backend() { return binding_.session().backend(); }
  Metrics& metrics() {
    engine().set_caller_may_publish(true);
    return binding_.context().metrics();
  }
  Log& log() { return binding_.session().log(); }

  std::int64_t step() {
    engine().open();
    return binding_.context().step();
  }
  /// A run that makes several updates trims their number to this.
  std::int64_t steps_remaining() {
    engine().open();
    return binding_.context().steps_remaining();
  }

  /// How the run ended, also where that was by an exception. Throws until it has.
  const Outcome& outcome() const { return engine_.outcome(); }

 protected:
  HookHost(B& backend, SessionOptions&& options);
  ~HookHost();

  detail::Engine& engine() { return engine_; }

  detail::Binding<B> binding_;

 private:
  detail::Engine engine_;
};

// These two are not inline, so that a program which links a library of tenter's does not compile the engine's parts.
template <class B>
HookHost<B>::HookHost(B& backend, SessionOptions&& options)
    : binding_(backend, std::move(options)),
      engine_(binding_, binding_.parts(), binding_.hooks(), binding_.session().options()) {
  if (is_rehearsal()) add(detail::Rehearsal<B>(binding_, binding_.hooks()));
}

template <class B>
HookHost<B>::~HookHost() {
  engine_.abandon();
}

}  // namespace tenter
