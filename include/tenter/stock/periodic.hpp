// Shorthand for a piece that does its work now and then, in either style. core/timing.hpp says when that is.
#pragma once

#include <string_view>

#include "tenter/core/callback.hpp"
#include "tenter/core/hook.hpp"

namespace tenter {

namespace detail {

template <class Style>
class WithPeriod : public Style {
 public:
  Timing timing() const override { return {.every = every_}; }
  void tick(SessionRunContext<typename Style::BackendType>& context) override = 0;

 protected:
  /// `owner` names the piece in errors.
  explicit WithPeriod(const Every& every, std::string_view owner = "a periodic piece") : every_(every) {
    require_period(every, owner);
  }

 private:
  Every every_;
};

}  // namespace detail

/// Construct it from an `Every`, and override `tick`. The engine starts, saves and counts the period, so no other
/// override need call this class's.
template <class B = Graph>
class PeriodicHook : public detail::WithPeriod<SessionRunHook<B>> {
 protected:
  using detail::WithPeriod<SessionRunHook<B>>::WithPeriod;
};

/// The same as a callback. `trigger` ticks too.
template <class B = Graph>
class TriggeredCallback : public detail::WithPeriod<Callback<B>> {
 protected:
  using detail::WithPeriod<Callback<B>>::WithPeriod;
};

}  // namespace tenter
