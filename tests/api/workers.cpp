// Shares of a batch, work in common, and state that is one worker's own. This file must keep compiling unedited.
#include <tenter/tenter.hpp>

namespace api_workers {
using namespace tenter;

struct Transport : Workers {
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void average(std::span<float>) override {}
  void average(std::span<double>) override {}
  void broadcast(std::string&, int) override {}
  void vote(std::span<std::int64_t> values, std::optional<Seconds>) override { values[0] = exit_code(); }
  bool allows_threads() const override { return false; }
};

struct OwnInput : SessionRunHook<> {
  bool helps_chief() const override { return true; }
  void begin(SessionRunContext<>& context) override { context.will_use_threads(); }
  SessionRunArgs<> before_run(SessionRunContext<>& context) override {
    return context.weigh_share(1), SessionRunArgs<>();
  }
  void after_step(SessionRunContext<>& context) override {
    if (context.on_all_workers()) place = context.gather({{"place", place + 1}})[0].at("place").scalar();
  }
  void state(State& state) override {
    state.per_worker("place", place);
    for (const ShareOut way : {ShareOut::refuse, ShareOut::chief, ShareOut::mean, ShareOut::restart}) {
      state.per_worker("span", std::span(&place, 1), way);
    }
  }
  double place = 0;
};

/// Gives 3.
double train(Graph& graph, Node op, const InferenceInput<>& input) {
  const auto workers = std::make_shared<Transport>();
  const SessionOptions options{.threads = 1,
                               .optimize = true,
                               .initialize = true,
                               .max_recoveries = 1,
                               .is_chief = true,
                               .clock = {},
                               .log = {},
                               .workers = workers,
                               .apply_settings = false,
                               .lift_stop = false,
                               .worker_patience = std::chrono::minutes(2)};
  Trainer trainer(graph, op, {.max_epoch = 1, .steps_per_epoch = 3, .session = options});
  OwnInput& own = trainer.add(OwnInput());
  trainer.add<InferenceRunner>(InferenceRunnerOptions<>{.input = input,
                                                        .names = {"a"},
                                                        .every = {.steps = 1},
                                                        .prefix = "",
                                                        .at_end = true,
                                                        .scores = {},
                                                        .split = false});
  trainer.train();
  float single = 1;
  workers->weighted_average(std::span(&single, 1));
  workers->weighted_average(std::span(&own.place, 1));
  return own.place * single * workers->take_weight();
}

}  // namespace api_workers
