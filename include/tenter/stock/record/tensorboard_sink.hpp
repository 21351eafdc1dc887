// Writes the run's scalars, histograms and text, and its graph, as an event file for TensorBoard.
#pragma once

#include <filesystem>
#include <string>

#include "tenter/io/event_encoder.hpp"
#include "tenter/stock/sink.hpp"

namespace tenter {

struct TensorBoardSinkOptions {
  std::filesystem::path logdir{};
};

template <class B = Graph>
class TensorBoardSink : public Sink<B> {
 public:
  using Options = TensorBoardSinkOptions;
  explicit TensorBoardSink(const Options& options)
      : Sink<B>({options.logdir, "events.out.tfevents.*.tenter"}, "TensorBoardSink") {}

  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "tensorboard");
    declarations.nothing_else(*this);
  }

 private:
  std::string header(SessionRunContext<B>& context) override {
    return detail::first_events(context.clock().wall_time(), context.backend().describe());
  }

  void encode(SessionRunContext<B>& context, const MetricRecord& record, std::string& out) override {
    detail::append_event(out, context.clock().wall_time(), record);
  }
};

}  // namespace tenter
