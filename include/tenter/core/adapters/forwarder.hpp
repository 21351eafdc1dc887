// Passes every common property and event on to a wrapped piece: the base of all adapters and proxies.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "tenter/core/hook_base.hpp"

namespace tenter::detail {

template <class Base, class Inner>
class Forwarder : public Base {
  using B = typename Base::BackendType;

 public:
  explicit Forwarder(std::shared_ptr<Inner> inner) : inner_(std::move(inner)) {}

  Inner& inner() const { return *inner_; }

  std::string name() const override { return inner_->name(); }
  std::string state_key() const override { return inner_->state_key(); }
  Stage stage() const override { return inner_->stage(); }
  bool chief_only() const override { return inner_->chief_only(); }
  bool needs_steps() const override { return inner_->needs_steps(); }
  bool needs_epochs() const override { return inner_->needs_epochs(); }
  void state(State& state) override { inner_->state(state); }
  AnyHook* base_part() override { return inner_->base_part(); }
  Timing timing() const override { return inner_->timing(); }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override { return inner_->before_run(context); }
  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    inner_->after_run(context, values);
  }
  void tick(SessionRunContext<B>& context) override { inner_->tick(context); }
  std::optional<StateDict> restore(SessionRunContext<B>& context) override { return inner_->restore(context); }
  void write(SessionRunContext<B>& context, std::span<const MetricRecord> records) override {
    inner_->write(context, records);
  }
  bool may_save(SessionRunContext<B>& context) override { return inner_->may_save(context); }
  void sync(SessionRunContext<B>& context) override { inner_->sync(context); }
  void save(SessionRunContext<B>& context, const StateDict& snapshot) override { inner_->save(context, snapshot); }
  void after_save(SessionRunContext<B>& context, const SavedCheckpoint& checkpoint) override {
    inner_->after_save(context, checkpoint);
  }
  void after_loop(SessionRunContext<B>& context) override { inner_->after_loop(context); }
  void end(SessionRunContext<B>& context) override { inner_->end(context); }
  void suspend(SessionRunContext<B>& context) override { inner_->suspend(context); }
  void after_last_save(SessionRunContext<B>& context) override { inner_->after_last_save(context); }
  void cleanup(const Outcome& outcome) override { inner_->cleanup(outcome); }

 private:
  std::shared_ptr<Inner> inner_;
};

}  // namespace tenter::detail
