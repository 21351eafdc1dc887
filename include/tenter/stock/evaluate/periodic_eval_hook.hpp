// Now and then runs an evaluation that the user writes.
#pragma once

#include <memory>
#include <utility>

#include "tenter/core/adapters/callback_factory.hpp"
#include "tenter/stock/detail/interrupting_hook.hpp"

namespace tenter {

/// An evaluation that needs more than one function.
template <class B = Graph>
class EvalWriter {
 public:
  virtual ~EvalWriter() = default;
  /// Once a session, while nodes can still be added.
  virtual void begin(SessionRunContext<B>& /*context*/) {}
  /// Evaluates, and publishes the results to `context.metrics()` or writes them elsewhere.
  virtual void write(SessionRunContext<B>& context) = 0;
};

/// Give exactly one of `function` and `writer`.
template <class B = Graph>
struct PeriodicEvalHookOptions {
  /// As in `[&](auto& context) { context.metrics().scalar("validation/accuracy", accuracy()); }`.
  EventFunction<B> function{};
  std::shared_ptr<EvalWriter<B>> writer{};
  Every every{.epochs = 1};
  /// Also evaluates when training ends, unless it has at that step.
  bool at_end = true;
};

/// The evaluation runs within `context.evaluation_scope()`. An `OutOfRangeError` ends it, and training goes on.
/// A long one calls `context.check_preemption()` between batches, and publishes only after the last call.
template <class B = Graph>
class PeriodicEvalHook : public detail::InterruptingHook<B> {
 public:
  using Options = PeriodicEvalHookOptions<B>;
  explicit PeriodicEvalHook(Options options)
      : detail::InterruptingHook<B>(options.every, "PeriodicEvalHook", options.at_end), options_(std::move(options)) {
    if (static_cast<bool>(options_.function) == (options_.writer != nullptr)) {
      throw ValueError("PeriodicEvalHook: give exactly one of 'function' and 'writer'");
    }
  }

  bool chief_only() const override { return true; }

  void begin(SessionRunContext<B>& context) override {
    detail::InterruptingHook<B>::begin(context);
    if (options_.writer) options_.writer->begin(context);
  }

 private:
  void tick(SessionRunContext<B>& context) override {
    const auto scope = context.evaluation_scope();
    try {
      options_.function(context);
      if (options_.writer) options_.writer->write(context);
    } catch (const OutOfRangeError&) {  // ends the evaluation, not the training
    }
  }

  Options options_;
};

}  // namespace tenter
