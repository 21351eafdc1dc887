// `start_from` and `evaluate()`.
#include "support/fit.hpp"

namespace branch_test {
using namespace tenter;
using namespace support;

struct Source {
  Source() : weights(Fit({}, dir.path()).train()), files(files_in(dir)) {}
  std::filesystem::path checkpoint(int step) const {
    return dir / fmt::format("checkpoints/step-{}.safetensors", step);
  }

  TempDir dir;
  Tensor weights;
  std::map<std::string, std::string> files;
  TempDir branch;
};

TEST_CASE_METHOD(Source, "an unedited branch from an earlier checkpoint repeats the run, with its curves",
                 "[promise12]") {
  CHECK(Fit({.start_from = checkpoint(5)}, branch.path()).train() == weights);
  CHECK(read_file(branch / "metrics.jsonl") == read_file(dir / "metrics.jsonl"));
  CHECK(saved_steps(branch).front() == 5);
  CHECK((files_in(dir) == files));
}

TEST_CASE_METHOD(Source, "a branch takes other data and another model, and resumes as a run of its own",
                 "[promise12]") {
  Recipe edited{.seed = 2, .slope = -1, .held_out_slope = 50, .rows = 21, .batch = 3, .epochs = 6, .has_adam = true};
  edited.width = GENERATE(4, 6);
  edited.start_from = GENERATE(false, true) ? dir.path() : checkpoint(10);
  const TempDir whole;
  Fit unbroken(edited, whole.path());
  const Tensor expected = unbroken.train();
  CHECK_THAT(unbroken.log->text(),
             has("the graph's seed is 2 in the program and 1") && has("the data of Batches") && !has("warning"));
  CHECK((unbroken.log->text().find("'fc1/weights' starts from the program's value") != std::string::npos) ==
        (edited.width == 6));
  // Its scores are far worse than the source's, and still the best of its own contest.
  CHECK(std::stod(SafetensorsReader(whole / "min-validation-loss.safetensors").metadata().at("score")) > 100);

  edited.preempt_at = 19;
  Fit(edited, branch.path()).train();
  edited.preempt_at = -1;
  CHECK(Fit(edited, branch.path()).train() == expected);
  CHECK((files_in(dir) == files));
}

TEST_CASE_METHOD(Source, "start_from names what is wrong with it", "[promise8]") {
  CHECK_ERROR(Fit({.start_from = dir / "typo"}, branch.path()).train(), NotFoundError, "does not exist");
  CHECK_ERROR(Fit({.start_from = dir / "min-validation-loss.safetensors"}, branch.path()).train(), ValueError,
              "load_weights");
  CHECK_ERROR(Fit({.slope = 3, .start_from = dir.path()}, branch.path()).train(), ValueError, "Raise its limit");
  CHECK(files_in(branch).empty());
  CHECK_ERROR(Fit({.start_from = checkpoint(5)}, dir.path()).train(), ValueError, "started from scratch");
  Fit({.start_from = checkpoint(5)}, branch.path()).train();
  CHECK_ERROR(Fit({.start_from = checkpoint(10)}, branch.path()).train(), ValueError, "give the branch a new logdir");
}

TEST_CASE("a branch of the user's own loop keeps the data and the seed that the program has changed", "[promise12]") {
  const TempDir dir;
  const auto launch = [&](const char* folder, std::vector<double> data, std::int64_t epochs,
                          const std::filesystem::path& from) {
    const Surroundings around;
    double sum = 0;
    Loop loop;
    track(loop, "sum", sum, StateScope::weights);
    track(loop, "data", data, StateScope::random);
    Trainer trainer(loop, around.epochs(epochs, {}));
    add_defaults(trainer, {.logdir = dir / folder, .quiet = true, .start_from = from});
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for (const double value : trainer.steps(data)) sum += value;
    }
    trainer.close();
    return sum;
  };
  CHECK(launch("a", {1, 2}, 1, "") == 3);
  CHECK(launch("b", {10, 20}, 2, dir / "a") == 33);
  CHECK(launch("c", {10, 20, 30}, 2, dir / "a") == 63);
}

TEST_CASE_METHOD(Source, "evaluate scores the newest checkpoint on any data, and writes nothing") {
  Fit same({}, dir.path());
  CHECK(same.trainer->evaluate().exit_code() == 0);
  CHECK(same.weights() == weights);
  const double score = same.trainer->metrics().latest("validation/loss")->value;
  CHECK_THAT(read_file(dir / "metrics.jsonl"), has(fmt::format("{}", score)));
  CHECK_THAT(same.log->text(), has(fmt::format("validation/loss at step 16: {:.6g}", score)));

  Fit other({.seed = 7, .held_out_slope = 9, .rows = 3, .rate = 1}, dir.path());
  other.trainer->evaluate();
  CHECK(other.trainer->metrics().latest("validation/loss")->value > 2 * score);
  CHECK_ERROR(Fit({.has_tanh = true}, dir.path()).trainer->evaluate(), ValueError, "another model");
  CHECK((files_in(dir) == files));
  CHECK_ERROR(Fit({}, branch.path()).trainer->evaluate(), NotFoundError, "no checkpoint");
  CHECK(files_in(branch).empty());
}

TEST_CASE("evaluate knows an evaluator whose role has a kind") {
  struct Benchmark : PeriodicHook<> {
    Benchmark() : PeriodicHook({.steps = 5}) {}
    void declare(Declarations& declarations) override { declarations.role(Role::evaluator, "benchmark"); }
    void tick(SessionRunContext<>& context) override { context.metrics().scalar("score", 7); }
  };
  Graph graph;
  const Surroundings around;
  Trainer trainer(graph, Sgd({.learning_rate = 0.1}).minimize(graph.variable("w", 1.0)), around.epochs(1, 1));
  trainer.add(Benchmark());
  CHECK(trainer.evaluate().ok());
  CHECK(trainer.metrics().latest("score").value().value == 7);
}

}  // namespace branch_test
