// Writes each run in checkpoint format 2 that the working directory lacks. `generate` builds it.
#include <sys/wait.h>
#include <unistd.h>

#include "stored/format_2_runs.hpp"
#include "stored/later_runs.hpp"

namespace {
using namespace stored;
namespace fs = std::filesystem;
using Train = std::function<tenter::Outcome(const Launch&)>;

/// In a process of its own, which `Cut::killed` ends.
void launch(const Train& train, const Launch& launch) {
  std::fflush(stdout);
  if (fork() == 0) {
    fmt::print("{}: {}\n", launch.logdir.string(), to_string(train(launch)));
    for (const std::string& line : launch.log->lines) fmt::print("  warning: {}\n", line);
    std::fflush(stdout);
    std::_Exit(0);
  }
  int status = 0;
  wait(&status);
  if (!WIFEXITED(status) || WEXITSTATUS(status) != (launch.cut == Cut::killed ? killed_exit_code : 0)) {
    throw tenter::Error("the launch in {} has failed", launch.logdir.string());
  }
  for (const char* needless : {"scratch", ".lock"}) fs::remove_all(launch.logdir / needless);
}

void write_run(const fs::path& run, const Train& first, Cut cut, const Train& second) {
  if (fs::exists(run)) return;
  launch(first, {.logdir = run / "stopped", .cut = cut});
  fs::copy(run / "stopped", run / "finished", fs::copy_options::recursive);
  launch(second, {.logdir = run / "finished"});
}

void write_preempted_run(const fs::path& run, Training train) {
  const auto with = [train](const Choices& choices) {
    return [=](const Launch& launch) { return train(launch, choices); };
  };
  write_run(run, with({.preempt_at = 13}), Cut::never, with({}));
}

}  // namespace

int main() {
  for (const auto& [name, train] : killed_trainings()) write_run(name, train, Cut::killed, train);
  write_preempted_run("rate_typed", train_with_setters);
  write_preempted_run("workers", train_on_threads);
}
