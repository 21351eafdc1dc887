// Makes a `SessionRunHook` usable as a `Callback`. Proxies apply it by themselves.
#pragma once

#include <concepts>
#include <string>
#include <utility>

#include "tenter/core/adapters/forwarder.hpp"
#include "tenter/core/piece.hpp"

namespace tenter {

/// `trigger` calls the hook's `trigger_epoch` and then its `tick`. The stock wrappers apply it by themselves.
template <class B = Graph>
class HookToCallback : public detail::Forwarder<Callback<B>, SessionRunHook<B>> {
 public:
  /// Takes an rvalue or a shared_ptr.
  template <class Given>
  requires std::derived_from<detail::PieceOf<Given>, SessionRunHook<B>>
  explicit HookToCallback(Given&& hook)  // NOLINT(bugprone-forwarding-reference-overload): constrained
      : detail::Forwarder<Callback<B>, SessionRunHook<B>>(detail::own<B>(std::forward<Given>(hook))) {}

  std::string name_scope() const override { return ""; }
  void declare(Declarations& declarations) override {
    declarations.include(this->inner());
    declarations.nothing_else(*this);
  }

  void setup_graph() override { this->inner().begin(this->context()); }
  void before_train() override { this->inner().after_create_session(this->context()); }
  void trigger_step() override { this->inner().after_step(this->context()); }
  void before_epoch() override { this->inner().before_epoch(this->context()); }
  void after_epoch() override { this->inner().after_epoch(this->context()); }
  void trigger_epoch() override { this->inner().trigger_epoch(this->context()); }
  void trigger() override {
    trigger_epoch();
    this->inner().tick(this->context());
  }
};

template <detail::Piece Given>
HookToCallback(Given&&) -> HookToCallback<detail::BackendOf<Given>>;

}  // namespace tenter
