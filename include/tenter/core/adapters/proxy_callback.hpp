// A callback that passes every event to another: the base for wrappers that change some of them.
#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "tenter/core/adapters/forwarder.hpp"
#include "tenter/core/adapters/hook_to_callback.hpp"
#include "tenter/core/piece.hpp"

namespace tenter {
namespace detail {

template <class B, class Given>
std::shared_ptr<Callback<B>> as_callback(Given&& given) {
  auto piece = own<B>(std::forward<Given>(given));
  if constexpr (std::derived_from<PieceOf<Given>, SessionRunHook<B>>) {
    return share_new(new HookToCallback<B>(std::move(piece)));
  } else {
    return piece;
  }
}

}  // namespace detail

/// It forwards everything. A wrapper derives from it, and reaches the piece through `inner()`.
template <class B = Graph>
class ProxyCallback : public detail::Forwarder<Callback<B>, Callback<B>> {
 public:
  /// Takes a callback or a hook, as an rvalue or a shared_ptr. Another proxy must come by shared_ptr, since as an
  /// rvalue it is moved from, not wrapped.
  template <detail::Piece Given>
  requires(!std::derived_from<std::remove_cvref_t<Given>, ProxyCallback>)
      // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): constrained
      explicit ProxyCallback(Given&& piece)
      : detail::Forwarder<Callback<B>, Callback<B>>(detail::as_callback<B>(std::forward<Given>(piece))) {}

  std::string name_scope() const override { return ""; }
  void declare(Declarations& declarations) override {
    declarations.include(this->inner());
    declarations.nothing_else(*this);
  }

  void setup_graph() override { this->inner().setup(this->context()); }
  void before_train() override { this->inner().before_train(); }
  void before_epoch() override { this->inner().before_epoch(); }
  void trigger_step() override { this->inner().trigger_step(); }
  void after_epoch() override { this->inner().after_epoch(); }
  void trigger_epoch() override { this->inner().trigger_epoch(); }
  void trigger() override { this->inner().trigger(); }
  void after_train() override { this->inner().after_train(); }
};

template <detail::Piece Given>
ProxyCallback(Given&&) -> ProxyCallback<detail::BackendOf<Given>>;

}  // namespace tenter
