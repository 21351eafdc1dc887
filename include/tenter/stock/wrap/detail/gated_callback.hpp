// The base of wrappers that let another piece's epoch and step events through only at times.
#pragma once

#include <utility>

#include "tenter/core/adapters/proxy_callback.hpp"

namespace tenter::detail {

/// Opening, closing, state, `write` and `save` always pass, and `after_run` passes if its `before_run` did.
template <class B>
class GatedCallback : public ProxyCallback<B> {
 public:
  void before_epoch() override {
    if (enabled(Moment::epoch_start)) this->inner().before_epoch();
  }
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    in_run_ = enabled(Moment::run);
    if (in_run_) return this->inner().before_run(context);
    return {};
  }
  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    if (in_run_) this->inner().after_run(context, values);
  }
  void trigger_step() override {
    if (enabled(Moment::step_end)) this->inner().trigger_step();
  }
  void after_epoch() override {
    if (enabled(Moment::epoch_end)) this->inner().after_epoch();
  }
  void trigger_epoch() override {
    if (enabled(Moment::epoch_end)) this->inner().trigger_epoch();
  }
  void trigger() override {
    if (enabled(Moment::epoch_end)) this->inner().trigger();
  }

 protected:
  enum class Moment { epoch_start, run, step_end, epoch_end };

  template <Piece Given>
  GatedCallback(std::in_place_t, Given&& piece) : ProxyCallback<B>(own<B>(std::forward<Given>(piece))) {}

  virtual bool enabled(Moment moment) = 0;

 private:
  bool in_run_ = false;
};

}  // namespace tenter::detail
