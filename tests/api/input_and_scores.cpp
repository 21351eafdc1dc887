// `Loader`, scores and `predict`, with all their options in order. This file must keep compiling unedited.
#include <random>
#include <tenter/tenter.hpp>

namespace api_input_and_scores {
using namespace tenter;

static_assert(std::uniform_random_bit_generator<ExampleRandom>);

struct Counting : ExampleStream {
  std::optional<Example> next(ExampleRequest) override { return Example{{"x", ++count}}; }
  void state(State& state) override { state("count", count); }
  std::int64_t count = 0;
};

Example read(ExampleRequest request) {
  Example example{{"x", request.index + request.pass + request.random.below(2)}};
  example.add("y", request.random.uniform());
  return example;
}

void loading(HookHost<>& host) {
  const auto& loader = host.add<Loader>(LoaderOptions{.example = read,
                                                      .examples = 10,
                                                      .stream = std::make_shared<Counting>(),
                                                      .transform = [](const Example& it, ExampleRequest) { return it; },
                                                      .size = 2,
                                                      .shuffle = true,
                                                      .seed = 1,
                                                      .drop_last = true,
                                                      .passes = 3,
                                                      .threads = 2,
                                                      .read_ahead = 2});
  fmt::print("{} {}", loader.batches_per_pass(), loader.options().size);
}

std::vector<Tensor> scoring(HookHost<>& host, const Loader<>& loader) {
  ClassScoreOptions classes{.scores = "a", .labels = "b", .average = Average::automatic, .threshold = 0.5, .name = "c"};
  for (const Average each : {Average::binary, Average::macro, Average::weighted, Average::micro, Average::none}) {
    classes.average = each;
  }
  const Score own(ScoreOptions{.name = "own",
                               .inputs = {"a"},
                               .function = [](std::span<const Tensor> whole) { return whole[0]; },
                               .condense = [](std::span<const Tensor> batch) { return std::vector{batch[0]}; },
                               .several_values = true,
                               .settings = "k = 5"});
  host.add<InferenceRunner>(InferenceRunnerOptions<>{
      .input = loader,
      .names = {"a"},
      .every = {.steps = 1},
      .prefix = own.options().name,
      .at_end = true,
      .scores = {own, Precision(classes), Recall(classes), F1(classes), RocAuc(classes), ConfusionMatrix(classes)}});
  return {own.over(host.session(), loader.options()), predict(host.session(), loader, "a"),
          predict(host.session(), loader, {"a", "b"})[1]};
}

}  // namespace api_input_and_scores
