// The templates that `tenter::graph`, `tenter::loop` and `tenter::torch` compile once, each for its backend: the
// engine, what `add_defaults` adds, and a few pieces that most programs have. Part of tenter.hpp.
// Any other piece is compiled by the program that names it.
#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENTER_INSTANCES(TEMPLATE, B)                               \
  TEMPLATE class detail::HookBase<B>;                               \
  TEMPLATE class SessionRunHook<B>;                                 \
  TEMPLATE class Callback<B>;                                       \
  TEMPLATE class SessionRunContext<B>;                              \
  TEMPLATE class detail::MergedRun<B>;                              \
  TEMPLATE class Session<B>;                                        \
  TEMPLATE class detail::Binding<B>;                                \
  TEMPLATE class HookHost<B>;                                       \
  TEMPLATE class detail::Forwarder<SessionRunHook<B>, Callback<B>>; \
  TEMPLATE class detail::Forwarder<Callback<B>, SessionRunHook<B>>; \
  TEMPLATE class detail::Forwarder<Callback<B>, Callback<B>>;       \
  TEMPLATE class detail::WithPeriod<SessionRunHook<B>>;             \
  TEMPLATE class detail::WithPeriod<Callback<B>>;                   \
  TEMPLATE class CallbackToHook<B>;                                 \
  TEMPLATE class HookToCallback<B>;                                 \
  TEMPLATE class PeriodicHook<B>;                                   \
  TEMPLATE class TriggeredCallback<B>;                              \
  TEMPLATE class detail::NodeReadings<B>;                           \
  TEMPLATE class detail::ReadingCollector<B>;                       \
  TEMPLATE class detail::FetchingHook<B>;                           \
  TEMPLATE class detail::ScheduleSetter<B>;                         \
  TEMPLATE class Batches<B>;                                        \
  TEMPLATE class InferenceRunner<B>;                                \
  TEMPLATE class ProgressBar<B>;                                    \
  TEMPLATE class MetricTable<B>;                                    \
  TEMPLATE class SummarySaverHook<B>;                               \
  TEMPLATE class Sink<B>;                                           \
  TEMPLATE class TensorBoardSink<B>;                                \
  TEMPLATE class JsonLinesSink<B>;                                  \
  TEMPLATE class CsvSink<B>;                                        \
  TEMPLATE class CheckpointSaverHook<B>;                            \
  TEMPLATE class SignalHook<B>;                                     \
  TEMPLATE class HyperParamSetterWithFunc<B>;                       \
  TEMPLATE class NonFiniteGuard<B>;                                 \
  TEMPLATE void add_defaults(HookHost<B>&, const DefaultsOptions&);
// NOLINTEND(bugprone-macro-parentheses)

namespace tenter {

#if defined(TENTER_GRAPH_INSTANCES)
TENTER_INSTANCES(template, Graph)
#elif defined(TENTER_COMPILED)
TENTER_INSTANCES(extern template, Graph)
#endif

#if defined(TENTER_LOOP_INSTANCES)
TENTER_INSTANCES(template, Loop<>)
#elif defined(TENTER_COMPILED)
TENTER_INSTANCES(extern template, Loop<>)
#endif

}  // namespace tenter
