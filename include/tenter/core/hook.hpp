// `SessionRunHook`: TensorFlow's way to extend a training loop.
#pragma once

#include "tenter/core/hook_base.hpp"

namespace tenter {

/// Override what you need, here and in core/hook_base.hpp. Events come in this order:
///
///   begin, restore, after_create_session,
///   { before_epoch, { { before_run, after_run }, after_step }, after_epoch, trigger_epoch },
///   end or suspend, after_last_save, cleanup
///
/// `tick` comes as core/timing.hpp says. `write`, `may_save`, `sync` and `save` follow the last event of a step, the
/// epoch's closing ones included.
template <class B = Graph>
class SessionRunHook : public detail::HookBase<B> {
 public:
  bool chief_only() const override { return false; }

  /// Once a session, while nodes can still be added. Look names up here, and reset what an earlier session left.
  virtual void begin(SessionRunContext<B>& /*context*/) {}
  /// Once the variables are initialized or restored, and again after each recovery.
  virtual void after_create_session(SessionRunContext<B>& /*context*/) {}
  /// After a step: one `run`, or all the runs of one step function.
  virtual void after_step(SessionRunContext<B>& /*context*/) {}

  /// Under a `Trainer` only. A resume within an epoch does not repeat `before_epoch`.
  virtual void before_epoch(SessionRunContext<B>& /*context*/) {}
  virtual void after_epoch(SessionRunContext<B>& /*context*/) {}
  virtual void trigger_epoch(SessionRunContext<B>& /*context*/) {}

 private:
  void route_own_event(detail::Phase event, SessionRunContext<B>& context) final {
    using detail::Phase;
    if (event == Phase::after_step) return after_step(context);
    if (event == Phase::begin) return begin(context);
    if (event == Phase::after_create_session) return after_create_session(context);
    if (event == Phase::before_epoch) return before_epoch(context);
    if (event == Phase::after_epoch) return after_epoch(context);
    if (event == Phase::trigger_epoch) return trigger_epoch(context);
  }
};

}  // namespace tenter
