// Lets another piece's epoch and step events through while a predicate holds.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "tenter/stock/wrap/detail/gated_callback.hpp"

namespace tenter {

template <class B = Graph>
struct EnableCallbackIfOptions {
  /// Asked at each event. `after_run` follows the answer given for `before_run`.
  std::function<bool(SessionRunContext<B>&)> predicate{};
};

/// Only the events of epochs and steps are held back. Those that open and end a session always pass, as do `write`,
/// `sync` and `save`.
template <class B = Graph>
class EnableCallbackIf : public detail::GatedCallback<B> {
 public:
  using Options = EnableCallbackIfOptions<B>;

  /// Takes a callback or a hook, as an rvalue or a shared_ptr.
  template <detail::Piece Given>
  EnableCallbackIf(Given&& piece, Options options)
      : detail::GatedCallback<B>(std::in_place, std::forward<Given>(piece)), predicate_(std::move(options.predicate)) {
    if (!predicate_) throw ValueError("EnableCallbackIf: 'predicate' is empty");
  }

 private:
  bool enabled(typename detail::GatedCallback<B>::Gate) override { return predicate_(this->context()); }

  std::function<bool(SessionRunContext<B>&)> predicate_;
};

template <detail::Piece Given>
EnableCallbackIf(Given&&, EnableCallbackIfOptions<detail::BackendOf<Given>>)
    -> EnableCallbackIf<detail::BackendOf<Given>>;

}  // namespace tenter
