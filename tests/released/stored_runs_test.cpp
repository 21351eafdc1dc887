#include <fmt/ranges.h>

#include "released/compare.hpp"
#include "support/catch.hpp"

namespace stored_runs_test {
using namespace released;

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
