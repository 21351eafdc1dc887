// Now and then runs an evaluation that the user writes.
#pragma once

#include <memory>
#include <utility>
#include "tenter/stock/run/interruptor_hook.hpp"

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
class PeriodicEvalHook : public InterruptorHook<B> {
 public:
  using Options = PeriodicEvalHookOptions<B>;

  explicit PeriodicEvalHook(const Options& options)
      : InterruptorHook<B>({evaluation(options), options.every, options.at_end}, "PeriodicEvalHook"),
        writer_(options.writer) {}

  void declare(Declarations& declarations) override { declarations.role(Role::evaluator); }
  bool chief_only() const override { return true; }

  void begin(SessionRunContext<B>& context) override {
    if (writer_) writer_->begin(context);
  }

 private:
  static EventFunction<B> evaluation(const Options& options) {
    if (static_cast<bool>(options.function) == (options.writer != nullptr)) {
      throw ValueError("PeriodicEvalHook: give exactly one of 'function' and 'writer'");
    }
    return [options](SessionRunContext<B>& context) {
      const auto scope = context.evaluation_scope();
      try {
        options.function(context);
        if (options.writer) options.writer->write(context);
      } catch (const OutOfRangeError&) {  // ends the evaluation, not the training
      }
    };
  }

  std::shared_ptr<EvalWriter<B>> writer_;
};

}  // namespace tenter
