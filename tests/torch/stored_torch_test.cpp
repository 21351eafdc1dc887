// Resumes the libtorch runs of tests/stored/.
#include "stored/compare.hpp"
#include "stored/later_torch_runs.hpp"
#include "stored/torch_run.hpp"
#include "support/catch.hpp"

namespace stored_torch_test {
using namespace stored;

TEST_CASE("a libtorch loop that the release began goes on as it did there", "[promise7]") {
  const support::TempDir folder;
  const Launch launch{.logdir = folder / "run"};
  copy_stopped("libtorch", launch.logdir);
  CHECK(train_libtorch(launch).step == 25);
  const Differences differences = differences_from_release("libtorch", launch);
  CAPTURE(differences);
  CHECK(differences.empty());
}

void check_resume(const std::string& run, Training train) {
  const support::TempDir folder;
  const Launch launch{.logdir = folder / "run"};
  copy_stopped(run, launch.logdir);
  CHECK(train(launch, {}).step == 25);
  const Differences differences = differences_from_release(run, launch);
  CAPTURE(differences);
  CHECK(differences.empty());
}

TEST_CASE("parts that were switched with train() and eval() under the release keep their modes", "[promise7]") {
  check_resume("libtorch_modes", train_with_switched_modes);
}

TEST_CASE("parameters that were thawed and groups that were added under the release go on training", "[promise7]") {
  check_resume("libtorch_groups", train_with_thawed_groups);
}

}  // namespace stored_torch_test
