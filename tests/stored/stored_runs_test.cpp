#include <fmt/ranges.h>

#include "stored/compare.hpp"
#include "stored/format_2_runs.hpp"
#include "stored/later_runs.hpp"
#include "support/catch.hpp"

namespace stored_runs_test {
using namespace stored;

void check_resume(const std::string& run, tenter::Outcome (*train)(const Launch&), std::int64_t last_step) {
  const support::TempDir folder;
  const Launch launch{.logdir = folder / "run"};
  copy_stopped(run, launch.logdir);
  const tenter::Outcome outcome = train(launch);
  CHECK(outcome.ok());
  CHECK(outcome.step == last_step);
  const Differences differences = differences_from_release(run, launch);
  CAPTURE(differences);
  CHECK(differences.empty());
}

TEST_CASE("a graph trainer that the release began goes on as it did there", "[promise7]") {
  const std::string run = GENERATE("graph_preempted", "graph_crashed", "graph_in_evaluation");
  CAPTURE(run);
  check_resume(run, train_graph, 28);
}

TEST_CASE("a range-for loop that the release began goes on as it did there", "[promise7]") {
  check_resume("own_loop", train_own_loop, 25);
}

TEST_CASE("a run that was killed in format 2 goes on as it did there", "[promise7]") {
  for (const auto& [name, train] : killed_trainings()) {
    CAPTURE(name);
    check_resume("format_2/" + name, train, name == "every_piece" ? 28 : 25);
  }
}

TEST_CASE("a run that 0.3.0 began goes on in the order that it computed without a table", "[promise7]") {
  check_resume("0.3.0/huge_shuffle", killed_trainings().at("huge_shuffle"), 25);
}

TEST_CASE("a run that finished in format 2 is left as it is", "[promise7]") {
  for (const auto& [name, train] : killed_trainings()) {
    const support::TempDir folder;
    const Launch launch{.logdir = folder / "run"};
    const std::string run = "format_2/" + name;
    std::filesystem::copy(folder_of(run) / "finished", launch.logdir, std::filesystem::copy_options::recursive);
    CHECK(train(launch).ok());
    const Differences differences = differences_from_release(run, launch);
    CAPTURE(name, differences);
    CHECK(differences.empty());
  }
}

/// A copy of a run of later_runs.hpp, as the release left it.
struct Copy {
  explicit Copy(std::string name) : run(std::move(name)) { copy_stopped(run, launch.logdir); }

  void check_equals(const std::string& ending) const {
    // Of the two batches of an update, the release recorded the loss of one, where there is their mean now.
    const Differences differences = differences_from_release(run, launch, ending, run == "workers" ? "loss" : "");
    CAPTURE(run, ending, differences);
    CHECK(differences.empty());
  }
  /// The first value of `tag` that is recorded at `step`.
  double recorded(const std::string& tag, std::int64_t step) const {
    for (const Record& record : json_records(launch.logdir)) {
      if (record.tag == tag && record.step == step) return record.value;
    }
    throw std::runtime_error(fmt::format("no record of '{}' at step {}", tag, step));
  }
  tenter::StateDict weights_in(const std::string& file) const {
    return tenter::SafetensorsReader(launch.logdir / file).read_all();
  }

  std::string run;
  support::TempDir folder;
  Launch launch{.logdir = folder / "run"};
};

TEST_CASE("a run that the release stopped early makes no update, and has its best weights", "[promise7]") {
  const Copy copy("early_stop");
  std::filesystem::remove(copy.launch.logdir / "final.safetensors");
  const tenter::Outcome outcome = train_until_early_stop(copy.launch, {});
  CHECK(outcome.ok());
  CHECK(outcome.step == 6);
  const tenter::Tensor best = copy.weights_in("min-validation-loss.safetensors").at("fc/weights");
  CHECK(copy.weights_in("final.safetensors").at("fc/weights") == best);
  CHECK(copy.weights_in("checkpoints/step-6.safetensors").at("fc/weights") != best);
  copy.check_equals("stopped");
}

TEST_CASE("with lift_stop, a run that the release stopped early gets its full patience again", "[promise7]") {
  const Copy copy("early_stop");
  CHECK(train_until_early_stop(copy.launch, {.lift_stop = true}).step == 9);
  copy.check_equals("lifted");
}

TEST_CASE("a run that converged under the release makes no update", "[promise7]") {
  const Copy copy("convergence");
  const tenter::Outcome outcome = train_until_convergence(copy.launch, {});
  CHECK(outcome.ok());
  CHECK(outcome.step == 10);
  copy.check_equals("stopped");
}

TEST_CASE("with lift_stop, a run that converged under the release trains until it converges again", "[promise7]") {
  const Copy copy("convergence");
  CHECK(train_until_convergence(copy.launch, {.lift_stop = true}).step == 14);
  copy.check_equals("lifted");
}

TEST_CASE("four setters go on with the rate that the release left", "[promise7]") {
  const Copy copy(GENERATE("rate_of_program", "rate_typed", "format_2/rate_typed"));
  CHECK(train_with_setters(copy.launch, {}).step == 25);
  copy.check_equals("finished");
}

TEST_CASE("an edited rate replaces the program's in a stored run, and keeps the factors", "[promise7]") {
  const Copy unedited("rate_of_program");
  train_with_setters(unedited.launch, {});
  const Copy halved("rate_of_program");
  CHECK(train_with_setters(halved.launch, {.edit_rate = true}).step == 25);
  CHECK(halved.recorded("learning_rate", 8) == Approx(unedited.recorded("learning_rate", 8) / 2));
  halved.check_equals("edited");
}

TEST_CASE("an edited rate replaces neither a typed value nor a schedule's in a stored run", "[promise7]") {
  const Copy copy("rate_typed");
  CHECK(train_with_setters(copy.launch, {.edit_rate = true}).step == 25);
  copy.check_equals("finished");
}

TEST_CASE("workers that the release stopped amid an accumulation go on, in any number", "[promise7][threads]") {
  const Copy copy("workers");
  SECTION("on the same number, only the chief has a note") {
    CHECK(train_on_threads(copy.launch, {.workers = 2}).step == 10);
    CHECK(copy.recorded("notes", 10) == 0.5);
    copy.check_equals("finished");
  }
  SECTION("on one") {
    CHECK(train_on_threads(copy.launch, {.workers = 1}).step == 10);
    copy.check_equals("one_worker");
  }
  SECTION("on three") {
    CHECK(train_on_threads(copy.launch, {.workers = 3}).step == 10);
    copy.check_equals("three_workers");
  }
}

TEST_CASE("workers that were stopped amid an accumulation in format 2 go on", "[promise7][threads]") {
  const Copy copy("format_2/workers");
  CHECK(train_on_threads(copy.launch, {.workers = 2}).step == 10);
  copy.check_equals("finished");
}

TEST_CASE("the comparison with the release notices a run that did not go on") {
  const support::TempDir folder;
  const Launch launch{.logdir = folder / "run"};
  copy_stopped("own_loop", launch.logdir);
  const std::string found = fmt::format("{}", fmt::join(differences_from_release("own_loop", launch), "\n"));
  for (const char* part : {"'weights' is", "'tenter/step' is 13, not 25", "metrics.jsonl has the end",
                           "metrics.csv has the end", "TensorBoard has the end", "has another step"}) {
    CHECK_THAT(found, support::has(part));
  }
}

}  // namespace stored_runs_test
