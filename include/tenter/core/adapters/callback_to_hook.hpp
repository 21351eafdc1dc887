// Makes a `Callback` usable as a `SessionRunHook`.
#pragma once

#include <concepts>
#include <utility>

#include "tenter/core/adapters/forwarder.hpp"
#include "tenter/core/detail/first_error.hpp"
#include "tenter/core/piece.hpp"

namespace tenter {

/// `add` takes a callback as it is. Stage, state, name, declarations and `chief_only` pass through every adapter.
template <class B = Graph>
class CallbackToHook : public detail::Forwarder<SessionRunHook<B>, Callback<B>> {
 public:
  /// Takes an rvalue or a shared_ptr.
  template <class Given>
  requires std::derived_from<detail::PieceOf<Given>, Callback<B>>
  explicit CallbackToHook(Given&& callback)  // NOLINT(bugprone-forwarding-reference-overload): constrained
      : detail::Forwarder<SessionRunHook<B>, Callback<B>>(detail::own<B>(std::forward<Given>(callback))) {}

  void declare(Declarations& declarations) override {
    declarations.include(this->inner());
    declarations.nothing_else(*this);
  }
  bool helps_chief() const override { return this->inner().helps_chief(); }
  void begin(SessionRunContext<B>& context) override { this->inner().setup(context); }
  void after_create_session(SessionRunContext<B>&) override { this->inner().before_train(); }
  void after_step(SessionRunContext<B>&) override { this->inner().trigger_step(); }
  void before_epoch(SessionRunContext<B>&) override { this->inner().before_epoch(); }
  void after_epoch(SessionRunContext<B>&) override { this->inner().after_epoch(); }
  void trigger_epoch(SessionRunContext<B>&) override { this->inner().trigger_epoch(); }
  void cleanup(const Outcome& outcome) override {
    detail::FirstError errors;
    errors.attempt([&] { this->inner().cleanup(outcome); });
    errors.attempt([&] { this->inner().after_train(); });
    errors.rethrow();
  }
};

template <detail::Piece Given>
CallbackToHook(Given&&) -> CallbackToHook<detail::BackendOf<Given>>;

}  // namespace tenter
