// Writes the run's scalars, histograms and text, and its graph, as event files for TensorBoard.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/io/event_encoder.hpp"
#include "tenter/stock/sink.hpp"

namespace tenter {

struct TensorBoardSinkOptions {
  std::filesystem::path logdir{};
};

/// Each resume starts a new file, since a running viewer never goes back in one that it has read.
template <class B = Graph>
class TensorBoardSink : public detail::Sink<B> {
 public:
  using Options = TensorBoardSinkOptions;
  explicit TensorBoardSink(Options options)
      : detail::Sink<B>("TensorBoardSink", std::move(options.logdir), std::string(prefix), std::string(suffix)) {}

  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "tensorboard");
    declarations.nothing_else(*this);
  }

 private:
  static constexpr std::string_view prefix = "events.out.tfevents.";
  static constexpr std::string_view suffix = ".tenter";

  /// Viewers read files in the order of their names, so the stamp must grow even if the clock has not.
  std::string file_name(SessionRunContext<B>& context, const detail::Journal& journal) const override {
    auto stamp = static_cast<std::int64_t>(context.clock().wall_time().count());
    for (const std::string& name : journal.names()) {
      std::int64_t taken = 0;
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(), taken);
      stamp = std::max(stamp, taken + 1);
    }
    return fmt::format("{}{:010}{}", prefix, stamp, suffix);
  }

  void start_file(SessionRunContext<B>& context, std::int64_t from_step, std::string& out) const override {
    detail::EventEncoder events(out, context.clock().wall_time());
    events.version();
    events.start(from_step);
    if (from_step == 0) events.graph(context.backend().describe());
  }

  void encode(SessionRunContext<B>& context, const MetricRecord& record, std::string& out) const override {
    detail::EventEncoder(out, context.clock().wall_time()).metric(record);
  }
};

}  // namespace tenter
