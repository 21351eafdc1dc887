// Sinks of one's own, and signals between trainers. This file must keep compiling unedited.
#include <tenter/tenter.hpp>

namespace api_files {
using namespace tenter;

struct TsvSink : Sink<> {
  explicit TsvSink(const std::filesystem::path& logdir)
      : Sink(SinkOptions{.logdir = logdir, .filename = "metrics.tsv"}, "TsvSink") {}
  std::string header(SessionRunContext<>&) override { return "step\ttag\n"; }
  void encode(SessionRunContext<>&, const MetricRecord& record, std::string& out) override { out += record.tag; }
};

int sweep(Trainer<>& trainer) {
  const SignalScope signals({.signals = {SIGTERM}});
  trainer.add(TsvSink("runs"));
  return signals.caught();
}

}  // namespace api_files
