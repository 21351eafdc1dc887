// `Callback`: tensorpack's way to extend a training loop.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tenter/core/hook_base.hpp"
#include "tenter/core/node_name.hpp"

namespace tenter {

/// Override what you need, here and in core/hook_base.hpp. Events come in this order:
///
///   setup_graph, before_train,
///   { before_epoch, { { before_run, after_run }, trigger_step }, after_epoch, trigger_epoch },
///   after_loop, end or suspend, after_last_save, cleanup, after_train
template <class B = Graph>
class Callback : public detail::HookBase<B> {
 public:
  bool chief_only() const override { return true; }
  /// Prefixes the nodes made in `setup_graph`, without its underscores; empty for none.
  virtual std::string name_scope() const { return this->name(); }

  /// Once a session, while nodes can still be added.
  virtual void setup_graph() {}
  /// Once the variables are initialized or restored, and again after each recovery.
  virtual void before_train() {}
  virtual void before_epoch() {}
  /// After a step: one `run`, or all the runs of one step function.
  virtual void trigger_step() {}
  virtual void after_epoch() {}
  /// After every callback's `after_epoch`.
  virtual void trigger_epoch() {
    if (this->timing().every.empty()) trigger();
  }
  /// The work itself, apart from when: after each epoch, unless `timing()` or a `PeriodicTrigger` gives a period.
  virtual void trigger() { this->tick(context()); }

  /// Exactly once, however training ends.
  virtual void after_train() {}

  /// Joins a session and calls `setup_graph` in the name scope. A callback that holds another calls this on it.
  void setup(SessionRunContext<B>& context) {
    context_ = &context;
    lifetime_ = context.lifetime_;
    if constexpr (requires { context.backend().name_scope(""); }) {
      std::string scope = name_scope();
      std::erase(scope, '_');
      if (!scope.empty()) {
        const auto guard = context.backend().name_scope(scope);
        return setup_graph();
      }
    }
    setup_graph();
  }

  SessionRunContext<B>& context() const {
    if (lifetime_.expired()) throw StateError("{} is not part of an open session", this->name());
    return *context_;
  }
  std::int64_t epoch_num() const { return context().epoch_num(); }
  std::int64_t local_step() const { return context().local_step(); }
  std::int64_t global_step() const { return context().step(); }

  /// Each name is looked up in the whole model, and then in its first training tower.
  std::vector<detail::NodeOf<B>> get_tensors_maybe_in_tower(const std::vector<NodeName>& names) const {
    std::vector<detail::NodeOf<B>> nodes;
    nodes.reserve(names.size());
    for (const auto& name : names) nodes.push_back(context().node(name));
    return nodes;
  }

 private:
  void route_own_event(detail::Phase event, SessionRunContext<B>& context) final {
    using detail::Phase;
    if (event == Phase::after_step) return trigger_step();
    if (event == Phase::begin) return setup(context);
    if (event == Phase::after_create_session) return before_train();
    if (event == Phase::before_epoch) return before_epoch();
    if (event == Phase::after_epoch) return after_epoch();
    if (event == Phase::trigger_epoch) return trigger_epoch();
    if (event == Phase::cleanup) return after_train();
  }

  SessionRunContext<B>* context_ = nullptr;
  std::weak_ptr<void> lifetime_;
};

}  // namespace tenter
