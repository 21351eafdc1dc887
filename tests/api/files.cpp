// Sinks, savers and signals. This file must keep compiling unedited.
#include <tenter/tenter.hpp>

namespace api_files {
using namespace tenter;

struct TsvSink : Sink<> {
  explicit TsvSink(const std::filesystem::path& logdir)
      : Sink(SinkOptions{.logdir = logdir, .filename = "metrics.tsv"}, "TsvSink") {}
  std::string header(SessionRunContext<>&) override { return "step\ttag\n"; }
  void encode(SessionRunContext<>&, const MetricRecord& record, std::string& out) override { out += record.tag; }
};

void records(Trainer<>& trainer, const Tensor& pixels) {
  const HParam rate("rate", 0.1);
  fmt::print("{} {}", rate.name(), rate.text());
  trainer.add(TensorBoardSink(TensorBoardSinkOptions{.logdir = "runs", .hparams = {rate, {"a", "b"}, {"c", true}}}));
  trainer.metrics().image("samples", pixels);
  trainer.metrics().summary("pixels", pixels);
  fmt::print("{}", trainer.metrics().pending()[0].kind == MetricKind::image);
}

void savers(Trainer<>& trainer) {
  trainer.add(MinSaver(BestSaverOptions{
      .logdir = "runs", .metric = "loss", .filename = "", .every = {}, .keep = 3, .background = true}));
  trainer.add(ModelSaver(ModelSaverOptions{.logdir = "runs", .every = {.epochs = 1}, .keep = 1, .background = true}));
  trainer.add(CheckpointSaverHook<>(CheckpointSaverHookOptions<>{
      .logdir = "runs", .every = {.steps = 1}, .keep = 1, .listeners = {}, .background = true}));
  add_defaults(trainer, DefaultsOptions{.logdir = "runs",
                                        .names = {},
                                        .summary_every = {.steps = 1},
                                        .checkpoint_every = {},
                                        .keep = 1,
                                        .signals = {},
                                        .rollbacks = 0,
                                        .background = true});
}

int sweep(Trainer<>& trainer) {
  const SignalScope signals({.signals = {SIGTERM}});
  trainer.add(TsvSink("runs"));
  return signals.caught();
}

}  // namespace api_files
