// The training that commit db04b37 began and reported to MLflow. As in later_runs.hpp, what it trains must not change.
#pragma once

#include <nlohmann/json.hpp>

#include "mlflow/fake_server.hpp"
#include "stored/later_runs.hpp"
#include "support/temp_dir.hpp"

namespace stored {

/// The fake server's runs outlast a launch in this file of the log directory.
inline constexpr const char* server_file = "server.json";

inline std::vector<fake_mlflow::Run> read_server_runs(const std::filesystem::path& logdir) {
  std::vector<fake_mlflow::Run> runs;
  if (!std::filesystem::exists(logdir / server_file)) return runs;
  for (const nlohmann::json& saved : nlohmann::json::parse(support::read_file(logdir / server_file))) {
    fake_mlflow::Run& run = runs.emplace_back();
    saved.at("experiment").get_to(run.experiment);
    saved.at("status").get_to(run.status);
    saved.at("params").get_to(run.params);
    saved.at("tags").get_to(run.tags);
    run.points.assign(saved.at("points").begin(), saved.at("points").end());
  }
  return runs;
}

inline void write_server_runs(const std::filesystem::path& logdir, const std::vector<fake_mlflow::Run>& runs) {
  nlohmann::json saved = nlohmann::json::array();
  for (const fake_mlflow::Run& run : runs) {
    saved.push_back({{"experiment", run.experiment},
                     {"status", run.status},
                     {"params", run.params},
                     {"tags", run.tags},
                     {"points", run.points}});
  }
  support::write_file(logdir / server_file, saved.dump() + "\n");
}

inline tenter::Outcome train_with_mlflow(const Launch& launch, const Choices& choices) {
  using namespace tenter;
  const fake_mlflow::Variables no_variables;
  const auto server = std::make_shared<fake_mlflow::FakeServer>();
  server->runs = read_server_runs(launch.logdir);

  Graph graph({.seed = 5});
  Trainer trainer(graph, Sgd({.learning_rate = 0.1}).minimize(linear_loss(graph)), five_epochs(launch, choices));
  trainer.add(Batches(examples(20)));
  add_common_pieces(trainer, launch, choices);
  trainer.add(MlflowSink<Graph>(
      {.uri = "http://fake.invalid", .run_name = "stored", .params = {{"rate", 0.1}}, .close_timeout = Seconds(300)},
      server));
  Outcome outcome = trainer.train();
  write_server_runs(launch.logdir, server->runs);
  return outcome;
}

}  // namespace stored
