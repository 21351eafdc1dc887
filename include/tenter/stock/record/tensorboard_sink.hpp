// Writes the run's scalars, histograms, text and images, its graph and its hyperparameters, for TensorBoard.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tenter/io/event_encoder.hpp"
#include "tenter/stock/record/hparams.hpp"
#include "tenter/stock/sink.hpp"

namespace tenter {

struct TensorBoardSinkOptions {
  std::filesystem::path logdir{};
  /// The run's row in the HParams table, as in `{{"rate", 0.01}, {"optimizer", "adam"}}`.
  /// The table keeps the values of the first launch; a relaunch with others says so.
  std::vector<HParam> hparams{};
};

/// The file is `events.out.tfevents.SECONDS.tenter`. Scalars are stored as float. A histogram has 30 buckets of equal
/// width, without the samples that are not finite. Images are uncompressed PNG.
///
/// A TensorBoard that is running follows a resume, with either of its loaders. It never goes back in a file, so a
/// resume that drops records goes on in a copy under a later name, and leaves the old file empty until the next such
/// resume. Other writers' event files are never touched.
template <class B = Graph>
class TensorBoardSink : public Sink<B> {
 public:
  using Options = TensorBoardSinkOptions;
  explicit TensorBoardSink(const Options& options)
      : Sink<B>({options.logdir, "events.out.tfevents.*.tenter"}, "TensorBoardSink"), hparams_(options.hparams) {
    for (const HParam& each : hparams_) {
      if (each.name().empty()) throw ValueError("TensorBoardSink: a hyperparameter has no name");
      for (const HParam* earlier = hparams_.data(); earlier != &each; ++earlier) {
        if (earlier->name() == each.name())
          throw ValueError("TensorBoardSink: '{}' is in 'hparams' twice", each.name());
      }
    }
  }

  void state(State& state) override {
    for (const HParam& each : hparams_) state.setting("hparams/" + each.name(), each.text());
  }

  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "tensorboard");
    declarations.nothing_else(*this);
  }

 private:
  std::string header(SessionRunContext<B>& context) override {
    return detail::first_events(context.clock().wall_time(), context.backend().describe(),
                                recorded_hparams(context, hparams_));
  }

  void encode(SessionRunContext<B>& context, const MetricRecord& record, std::string& out) override {
    detail::append_event(out, context.clock().wall_time(), record);
  }

  std::vector<HParam> hparams_;
};

}  // namespace tenter
