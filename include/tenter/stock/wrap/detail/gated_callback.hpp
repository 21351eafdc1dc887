// The base of wrappers that let another piece's epoch and step events through only at times.
#pragma once

#include <utility>

#include "tenter/core/adapters/proxy_callback.hpp"

namespace tenter::detail {

/// Opening, closing, state, `write` and `save` always pass, and `after_run` passes if its `before_run` did.
template <class B>
class GatedCallback : public ProxyCallback<B> {
 public:
  void before_train() override {
    is_open_ = true;
    this->inner().before_train();
  }
  void after_loop(SessionRunContext<B>& context) override {
    is_open_ = true;
    this->inner().after_loop(context);
  }
  void end(SessionRunContext<B>& context) override {
    is_open_ = true;
    this->inner().end(context);
  }

  /// A tick goes the way of the event that it follows. One that is held back is still due.
  void tick(SessionRunContext<B>& context) override {
    if (!is_open_) return context.postpone_tick();
    this->inner().tick(context);
  }

  void before_epoch() override {
    if (opens(Gate::epoch_start)) this->inner().before_epoch();
  }
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    in_run_ = opens(Gate::run);
    if (in_run_) return this->inner().before_run(context);
    return {};
  }
  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    if (in_run_) this->inner().after_run(context, values);
  }
  void trigger_step() override {
    if (opens(Gate::step_end)) this->inner().trigger_step();
  }
  void after_epoch() override {
    if (opens(Gate::epoch_end)) this->inner().after_epoch();
  }
  void trigger_epoch() override {
    if (opens(Gate::epoch_end)) this->inner().trigger_epoch();
  }
  void trigger() override {
    if (opens(Gate::epoch_end)) this->inner().trigger();
  }

 protected:
  enum class Gate { epoch_start, run, step_end, epoch_end };

  template <Piece Given>
  GatedCallback(std::in_place_t, Given&& piece) : ProxyCallback<B>(own<B>(std::forward<Given>(piece))) {}

  virtual bool enabled(Gate gate) = 0;

 private:
  bool opens(Gate gate) { return is_open_ = enabled(gate); }

  bool in_run_ = false;
  bool is_open_ = true;
};

}  // namespace tenter::detail
