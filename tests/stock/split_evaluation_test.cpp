// `InferenceRunner` among several workers: each runs some of the batches, and the results are one process's.
#include <atomic>

#include "support/classifier_job.hpp"

namespace split_evaluation_test {
using namespace tenter;
using support::ClassifierJob;
using support::has;
using support::labelled_points;
using support::ThreadWorkers;

InferenceInput<> eleven_points(const std::string& kind, std::int64_t first = 0) {
  if (kind == "Batches") return labelled_points(11 + first, 3);
  if (kind == "stream") return LoaderOptions{.stream = std::make_shared<support::PointStream>(11), .size = 3};
  if (kind == "Loader") {
    return LoaderOptions{.example = [](ExampleRequest request) { return support::labelled_point(request.index); },
                         .examples = 11,
                         .size = 3,
                         .threads = 2};
  }
  // It keeps its own place, as a function over an iterator does.
  return [first, next = std::int64_t{0}](std::int64_t batch) mutable {
    if (batch == 0) next = 0;
    if (next == 11) throw OutOfRangeError("no more");
    const Example point = support::labelled_point(first + next++);
    return std::optional(Feeds<>{{"x", point[0].second.reshaped({1, 3})}, {"y", point[1].second.reshaped({1})}});
  };
}

/// `condensed` counts this worker's batches.
InferenceRunnerOptions<> evaluation(InferenceInput<> input, int& condensed) {
  const Score order(
      {.name = "order",
       .inputs = {"logits"},
       .function = [](std::span<const Tensor> whole) { return whole[0]; },
       .condense = [&](std::span<const Tensor> batch) { return ++condensed, std::vector{Tensor(batch[0].at(0))}; },
       .several_values = true});
  const ClassScoreOptions classes{.scores = "logits", .labels = "y"};
  return {.input = std::move(input),
          .names = {"loss"},
          .every = {.epochs = 4},
          .scores = {RocAuc(classes), F1(classes), order}};
}

struct Scene {
  using Add = std::function<void(Trainer<>&, InferenceRunnerOptions<>&&, int rank)>;

  /// Trains with batch norm, whose statistics differ between workers, and evaluates once.
  std::vector<ClassifierJob::Result> launch(int size, const Add& add) {
    batches.assign(size, 0);
    return ClassifierJob{.normalizes = true}.launch(size, [&](Trainer<>& trainer, ThreadWorkers& workers) {
      trainer.add(Batches(labelled_points(36, 12)));
      add(trainer, evaluation(eleven_points(kind), batches[workers.rank()]), workers.rank());
    });
  }
  std::vector<ClassifierJob::Result> on_the_chief(int size) {
    return launch(size, [](Trainer<>& trainer, InferenceRunnerOptions<>&& options, int) {
      options.split = false;
      trainer.add(InferenceRunner(std::move(options)));
    });
  }

  std::string kind = "Batches";
  std::vector<int> batches;
};

TEST_CASE_METHOD(Scene, "workers take turns, and give the bits that the chief alone would", "[threads]") {
  kind = GENERATE("Batches", "Loader", "stream", "function");
  const int size = GENERATE(2, 3, 6);
  CAPTURE(kind, size);
  const auto expected = on_the_chief(size);
  const int all = batches[0];
  CHECK(all == (kind == "function" ? 11 : 4));
  const auto results = launch(size, [](Trainer<>& trainer, InferenceRunnerOptions<>&& options, int) {
    trainer.add(InferenceRunner(std::move(options)));
  });
  CHECK(results[0].curves.size() == 3U + all);
  CHECK(results[0].curves == expected[0].curves);
  CHECK(results[0].log.empty());
  CHECK(results[1].weights.at("norm/mean") != results[0].weights.at("norm/mean"));
  for (int rank = 0; rank < size; ++rank) {
    CHECK(batches[rank] == (all + size - 1 - rank) / size);
    CHECK(results[rank].weights == expected[rank].weights);
  }
}

TEST_CASE_METHOD(Scene, "the chief evaluates alone where the others cannot help", "[threads]") {
  struct Subclass : InferenceRunner<> {
    using InferenceRunner::InferenceRunner;
  };
  const std::string reason = GENERATE("only the chief adds it", "a subclass", "a condition", "other data");
  kind = GENERATE("Batches", "function");
  CAPTURE(reason, kind);
  const auto expected = on_the_chief(2);
  const auto results = launch(2, [&](Trainer<>& trainer, InferenceRunnerOptions<>&& options, int rank) {
    if (reason == "other data") options.input = eleven_points(kind, rank);
    if (reason == "a subclass") return void(trainer.add(Subclass(std::move(options))));
    if (reason == "a condition") {
      return void(trainer.add(
          EnableCallbackIf(InferenceRunner(std::move(options)), {.predicate = [rank](auto&) { return rank == 0; }})));
    }
    if (reason == "other data" || rank == 0) trainer.add(InferenceRunner(std::move(options)));
  });
  CHECK(results[0].error.empty());
  CHECK(results[0].curves == expected[0].curves);
  if (reason == "other data") CHECK_THAT(results[0].log, has("do not read the same batches"));
}

TEST_CASE_METHOD(Scene, "an evaluation within a periodic wrapper is split too", "[threads]") {
  const auto expected = on_the_chief(2);
  const auto results = launch(2, [](Trainer<>& trainer, InferenceRunnerOptions<>&& options, int) {
    trainer.add(PeriodicTrigger(InferenceRunner(std::move(options)), {.every = {.steps = 12}}));
  });
  CHECK(results[0].curves == expected[0].curves);
  CHECK(batches == std::vector{2, 2});
}

TEST_CASE("a process that is no chief and has no workers evaluates nothing") {
  support::Rig<Graph> rig;
  TrainerOptions options = rig.epochs(1, 1);
  options.session.is_chief = false;
  Trainer trainer(rig.backend, "train", options);
  trainer.add(
      InferenceRunner({.input = [](std::int64_t batch) { return batch == 0 ? std::optional(Feeds<>()) : std::nullopt; },
                       .names = {"counted"}}));
  trainer.train();
  CHECK(rig.evaluations == 0);
}

TEST_CASE_METHOD(Scene, "an error in one worker's batches fails all", "[threads]") {
  const auto results = launch(3, [](Trainer<>& trainer, InferenceRunnerOptions<>&& options, int) {
    const auto read = [](ExampleRequest request) {
      return request.index == 4 ? throw IoError("unreadable") : support::labelled_point(request.index);
    };
    options.input = LoaderOptions{.example = read, .examples = 11, .size = 3};
    trainer.add(InferenceRunner(std::move(options)));
  });
  for (const auto& result : results) CHECK_THAT(result.error, has("unreadable"));
  CHECK_THAT(results[0].error, has("on worker 1"));
}

}  // namespace split_evaluation_test
