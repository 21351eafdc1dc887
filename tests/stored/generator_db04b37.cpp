// Writes each run of later_runs.hpp, later_torch_runs.hpp and mlflow_run.hpp that the working directory lacks.
// `generate` builds it.
#include <map>

#include "stored/later_torch_runs.hpp"
#include "stored/mlflow_run.hpp"

namespace {
using namespace stored;
namespace fs = std::filesystem;

struct Plan {
  Training train;
  /// The launch that writes stopped/.
  Choices first;
  /// Each resumes a copy of stopped/, in a folder of that name.
  std::map<std::string, Choices> endings{{"finished", {}}};
};

void launch(Training train, const Choices& choices, const fs::path& logdir) {
  const Launch launch{.logdir = logdir};
  fmt::print("{}: {}\n", logdir.string(), to_string(train(launch, choices)));
  for (const std::string& line : launch.log->lines) fmt::print("  warning: {}\n", line);
  for (const char* needless : {".lock", "graph.json"}) fs::remove(logdir / needless);
}

}  // namespace

int main() {
  const std::map<std::string, Choices> lifted{{"lifted", {.lift_stop = true}}};
  const std::map<std::string, Choices> edited_or_not{{"finished", {}}, {"edited", {.edit_rate = true}}};
  const std::map<std::string, Choices> worker_counts{
      {"finished", {}}, {"one_worker", {.workers = 1}}, {"three_workers", {.workers = 3}}};
  const std::map<std::string, Plan> plans{{"mlflow", {train_with_mlflow, {.preempt_at = 13}}},
                                          {"libtorch_modes", {train_with_switched_modes, {.preempt_at = 13}}},
                                          {"libtorch_groups", {train_with_thawed_groups, {.preempt_at = 13}}},
                                          {"workers", {train_on_threads, {.preempt_at = 13}, worker_counts}},
                                          {"early_stop", {train_until_early_stop, {}, lifted}},
                                          {"convergence", {train_until_convergence, {}, lifted}},
                                          {"rate_of_program", {train_with_setters, {.preempt_at = 7}, edited_or_not}},
                                          {"rate_typed", {train_with_setters, {.preempt_at = 13}}}};
  for (const auto& [name, plan] : plans) {
    const fs::path run = name;
    if (fs::exists(run)) continue;
    launch(plan.train, plan.first, run / "stopped");
    for (const auto& [ending, choices] : plan.endings) {
      fs::copy(run / "stopped", run / ending, fs::copy_options::recursive);
      launch(plan.train, choices, run / ending);
    }
  }
}
