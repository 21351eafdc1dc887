// Resumes the run of tests/stored/ that reports to MLflow.
#include <set>
#include <tuple>

#include "stored/compare.hpp"
#include "stored/mlflow_run.hpp"
#include "support/catch.hpp"

namespace stored_identity_test {
using namespace stored;

TEST_CASE("a training that the release began goes on in the same MLflow run", "[promise7][threads]") {
  const support::TempDir folder;
  const Launch launch{.logdir = folder / "run"};
  copy_stopped("mlflow", launch.logdir);
  const fake_mlflow::Run before = read_server_runs(launch.logdir).at(0);
  CHECK(before.status == "KILLED");

  CHECK(train_with_mlflow(launch, {}).step == 25);
  const Differences differences = differences_from_release("mlflow", launch);
  CAPTURE(differences);
  CHECK(differences.empty());

  const std::vector<fake_mlflow::Run> runs = read_server_runs(launch.logdir);
  REQUIRE(runs.size() == 1);
  CHECK(runs[0].tags.at("tenter.run") == before.tags.at("tenter.run"));
  CHECK(runs[0].status == "FINISHED");

  // No point is missing or doubled.
  using Points = std::multiset<std::tuple<std::int64_t, std::string, double>>;
  Points in_file;
  for (const Record& record : json_records(launch.logdir)) in_file.emplace(record.step, record.tag, record.value);
  Points on_server;
  for (const auto& point : runs[0].points) {
    on_server.emplace(point["step"].get<std::int64_t>(), point["key"].get<std::string>(), point["value"].get<double>());
  }
  CHECK(on_server == in_file);
}

}  // namespace stored_identity_test
