// One launch of a run of runs.hpp or torch_run.hpp: generator RUN stopped|finished LOGDIR. `generate` builds it.
#include <map>
#include <tenter/mpi.hpp>

#include "stored/runs.hpp"
#include "stored/torch_run.hpp"

int main(int argc, char** argv) {
  using namespace stored;
  if (argc != 4) return 2;
  const std::map<std::string, std::pair<tenter::Outcome (*)(const Launch&), Cut>> runs{
      {"graph_preempted", {train_graph, Cut::preempted}},
      {"graph_crashed", {train_graph, Cut::crashed}},
      {"graph_in_evaluation", {train_graph, Cut::in_evaluation}},
      {"own_loop", {train_own_loop, Cut::preempted}},
      {"libtorch", {train_libtorch, Cut::preempted}},
      {"mpi", {train_on_workers, Cut::preempted}}};
  const auto [train, cut] = runs.at(argv[1]);
  Launch launch{.logdir = argv[3], .cut = std::string(argv[2]) == "stopped" ? cut : Cut::never};
  if (train == train_on_workers) launch.workers = std::make_shared<tenter::MpiWorkers>();
  try {
    fmt::print("{} {}: {}\n", argv[1], argv[2], to_string(train(launch)));
  } catch (const tenter::Error& error) {
    fmt::print("{} {}: {}\n", argv[1], argv[2], error.what());
    if (launch.cut != Cut::crashed) return 1;
  }
  for (const std::string& line : launch.log->lines) fmt::print("  warning: {}\n", line);
  return 0;
}
