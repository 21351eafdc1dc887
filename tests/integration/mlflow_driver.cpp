// The training that mlflow_test.py launches: mlflow_driver LOGDIR STEPS [NAME=NUMBER]...
// The names are rate, live, close_timeout, odd_names, and the steps kill_at, preempt_at and roll_back_at.
#include <csignal>
#include <cstdio>
#include <limits>
#include <map>
#include <random>
#include <string>

#include "tenter/mlflow.hpp"
#include "tenter/tenter.hpp"

using namespace tenter;

int main(int argc, char** argv) try {
  if (argc < 3) throw ValueError("usage: mlflow_driver LOGDIR STEPS [NAME=NUMBER]...");
  std::map<std::string, double> given{{"rate", 0.1}, {"close_timeout", 600}};
  for (const std::string word : std::span(argv, static_cast<std::size_t>(argc)).subspan(3)) {
    given[word.substr(0, word.find('='))] = std::stod(word.substr(word.find('=') + 1));
  }

  Loop loop;
  double weight = 0;
  track(loop, "weight", weight, StateScope::weights);
  Trainer trainer(loop, {.max_steps = std::stoll(argv[2])});
  trainer.add<MlflowSink>({.run_name = "driver",
                           .params = {{"rate", given["rate"]}, {"optimizer", "adam"}, {"empty", ""}},
                           .tags = {{"owner", "ann"}},
                           .live = given["live"] != 0,
                           .close_timeout = Seconds(given["close_timeout"])});
  add_defaults(trainer, {.logdir = argv[1], .checkpoint_every = {.steps = 50}, .background = true, .quiet = true});
  trainer.add(CallbackFactory<Loop<>>({.trigger_step = [&](SessionRunContext<Loop<>>& context) {
    if (static_cast<double>(context.step()) != given["roll_back_at"]) return;
    given["roll_back_at"] = 0;
    context.request_rollback();
  }}));

  using Limits = std::numeric_limits<double>;
  const double odd[] = {
      Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), Limits::denorm_min(), 1e300, -0.0};
  std::random_device luck;
  for (const std::int64_t step : trainer.steps()) {
    weight += 1;
    trainer.metrics().scalar("loss", 1 / weight);
    trainer.metrics().scalar("luck", luck());  // tells a step that was done again from the first time
    for (int twice = 0; twice < 2; ++twice) trainer.metrics().scalar("odd values", odd[step % 6]);
    if (given["odd_names"] != 0) {
      for (const char* name : {"loss/peak", "top@1", "../a//°C/", "größe/λ/損失"}) trainer.metrics().scalar(name, 1);
    }
    if (static_cast<double>(step) == given["kill_at"]) std::raise(SIGKILL);
    if (static_cast<double>(step) == given["preempt_at"]) std::raise(SIGTERM);
  }
  return trainer.close().exit_code();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
