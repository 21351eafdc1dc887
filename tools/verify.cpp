// `tenter verify`: runs a program twice unbroken and once with several resumes, and compares their traces.
#include <algorithm>
#include <deque>
#include <fstream>
#include <set>
#include <tenter/core/errors.hpp>
#include <tenter/os/path.hpp>
#include <tenter/os/rehearsal.hpp>

#include "commands.hpp"
#include "comparison.hpp"
#include "system.hpp"
#include "text.hpp"
#include "trace.hpp"

namespace tool {
namespace {

enum Verdict { exact = 0, resume_differs = 1, unbroken_runs_differ = 2 };

/// Starts the program, with its files in a scratch folder.
class Rehearser {
  using Plan = tenter::detail::RehearsalPlan;

 public:
  explicit Rehearser(const VerifyOptions& options) : options_(options) {}

  /// One run from the start, which is preempted and launched again after each of these hooked runs. It ends early if a
  /// launch fails, or finds no checkpoint.
  Trace rehearse(const std::set<std::int64_t>& pauses) {
    remove(Plan::files_name);
    Trace trace;
    for (const std::int64_t pause : pauses) {
      launch(pause, trace);
      const bool has_lost_its_past = pause != *pauses.begin() && !trace.was_restored;
      if (trace.ending != Trace::Ending::paused || has_lost_its_past) return trace;
    }
    launch(0, trace);
    return trace;
  }

  /// Why the newest launch has not come to its end, with the last lines that it has printed.
  void explain_failure(const std::string& heading, const Trace& trace) const {
    std::string why = fmt::format("the program {} amid the rehearsal", ending_);
    if (!trace.has_started) why = fmt::format("the program {} before any trainer or session began to train", ending_);
    if (trace.ending == Trace::Ending::paused) why = "the program was preempted, by a signal or its time limit";
    if (trace.ending == Trace::Ending::refused) why = trace.refusal;
    say(fmt::format("{}: {}", heading, why));
    if (trace.ending == Trace::Ending::refused) return;
    std::deque<std::string> lines;
    std::ifstream output(tenter::detail::path_from(path_of("output")));
    for (std::string line; std::getline(output, line);) {
      lines.push_back(line.substr(0, 500));
      if (lines.size() > 10) lines.pop_front();
    }
    for (const std::string& line : lines) say("  | " + line);
  }

 private:
  std::string path_of(const char* name) const { return scratch_.path() + "/" + name; }

  void remove(const char* name) const {
    if (!remove_with_contents(path_of(name))) throw tenter::IoError("cannot remove '{}'", path_of(name));
  }

  void launch(std::int64_t pause, Trace& trace) {
    remove(Plan::trace_name);
    ending_ = run_program(options_.command,
                          {{Plan::folder_variable, scratch_.path()},
                           {Plan::steps_variable, std::to_string(options_.steps)},
                           {Plan::pause_variable, std::to_string(pause)}},
                          path_of("output"));
    trace.add_launch(path_of(Plan::trace_name));
  }

  const VerifyOptions& options_;
  ScratchFolder scratch_;
  std::string ending_;
};

bool ends_epoch(const Trace& trace, std::int64_t run) {
  const auto next = trace.runs.find(run + 1);
  return next != trace.runs.end() && next->second.epoch != trace.runs.at(run).epoch;
}

/// Early, late, amid an epoch, at the end of one, amid the next, and amid accumulation, as far as the run has these.
/// The shares are odd, so that a counter which starts again from zero does not stay in step by chance.
std::set<std::int64_t> choose_pauses(const Trace& trace) {
  std::vector<std::int64_t> places;
  for (const auto& [number, run] : trace.runs) {
    if (run.ends_pass && number < trace.last_run()) places.push_back(number);
  }
  std::set<std::int64_t> pauses;
  const auto add_first = [&](std::int64_t from, auto is_fit) {
    const auto found = std::find_if(std::lower_bound(places.begin(), places.end(), from), places.end(), is_fit);
    if (found != places.end()) pauses.insert(*found);
    return found != places.end() ? *found : trace.last_run();
  };
  const auto at_share = [&](double share) {
    return static_cast<std::int64_t>(share * static_cast<double>(trace.last_run()));
  };
  const auto is_amid_epoch = [&](std::int64_t run) {
    return trace.runs.at(run).made_update && !ends_epoch(trace, run);
  };

  add_first(std::min<std::int64_t>(3, at_share(0.185)), [](std::int64_t) { return true; });
  add_first(at_share(0.185), is_amid_epoch);
  add_first(at_share(0.865), is_amid_epoch);
  const std::int64_t epoch_end = add_first(1, [&](std::int64_t run) { return ends_epoch(trace, run); });
  add_first(epoch_end + 1 + std::min<std::int64_t>(6, epoch_end / 3), is_amid_epoch);
  add_first(at_share(0.3), [&](std::int64_t run) { return !trace.runs.at(run).made_update; });
  return pauses;
}

/// As in "after step 40 (the end of epoch 1)".
std::string place_of(const Trace& trace, std::int64_t number) {
  if (!trace.runs.contains(number)) return "past the end of the unbroken run";
  const TracedRun& run = trace.runs.at(number);
  std::string place = run.made_update ? fmt::format("after step {}", run.step)
                                      : fmt::format("amid the accumulation of step {}", run.step + 1);
  return ends_epoch(trace, number) ? fmt::format("{} (the end of epoch {})", place, run.epoch) : place;
}

std::int64_t step_of(const Trace& trace, std::int64_t run) {
  return run <= trace.last_run() ? trace.runs.lower_bound(run)->second.step_in_work()
                                 : trace.runs.rbegin()->second.step + 1;
}

std::int64_t steps_in(const Trace& trace) {
  return trace.runs.rbegin()->second.step - trace.runs.begin()->second.step_in_work() + 1;
}

/// Returns whether the difference is small enough to be rounding.
bool report_control(const Control& control, const Trace& first) {
  const std::optional<Difference>& difference = control.own_difference();
  if (!difference) {
    say(fmt::format("two unbroken runs agree for {} steps", steps_in(first)));
    std::vector<std::string> names;
    for (const EntryName& name : control.unrepeatable()) names.push_back(name.second);
    if (!names.empty()) say(fmt::format("  but for {}, which no step depends on", format_names(names, 5)));
    return true;
  }
  const std::int64_t step = step_of(first, difference->run);
  if (difference->typical_distance() < 1e-3) {
    say(fmt::format("two unbroken runs differ from step {} on, by rounding (a share of {:.0e})", step,
                    difference->typical_distance()));
    return true;
  }
  std::string what = "in where they end";
  if (!difference->entries.empty()) {
    const auto& [kind, name] = difference->entries.begin()->first;
    what = kind == Kind::batch ? "in the batch" : fmt::format("in '{}'", name);
  }
  say(fmt::format("two unbroken runs differ at step {}, {}, so no resume can be compared", step, what));
  say("  seed every generator (libtorch's with torch::manual_seed), and let no step depend on the clock or on threads");
  return false;
}

void report_difference(const Difference& difference, const Trace& unbroken, const Trace& resumed) {
  // A metric that follows a run may be written only after the resume.
  std::string since = "in a run that was yet to be resumed";
  for (const std::int64_t run : resumed.resumes) {
    const bool has_state = !difference.entries.empty() && difference.entries.begin()->first.first != Kind::metric;
    if (run < difference.run || (run == difference.run && !has_state)) since = "resumed " + place_of(unbroken, run);
  }
  say(fmt::format("{}: step {} differs", since, step_of(unbroken, difference.run)));
  for (const std::string& line : diagnosis(difference, unbroken, resumed)) say("  " + line);
}

void report_resumes(const Trace& unbroken, const Trace& resumed, const char* result) {
  for (const std::int64_t run : resumed.resumes) say(fmt::format("resumed {}: {}", place_of(unbroken, run), result));
}

/// What changes once an epoch, as many schedulers do, shows only after a few of them.
void report_what_was_not_tried(const Trace& trace, std::int64_t most_steps) {
  constexpr std::int64_t enough_epochs = 4;
  const TracedRun& last = trace.runs.rbegin()->second;
  const std::int64_t epochs = last.epoch - trace.runs.begin()->second.epoch;
  if (last.epoch == 0 || epochs >= enough_epochs || steps_in(trace) < most_steps) return;
  const std::string remedy =
      last.steps_per_epoch > 0
          ? fmt::format("--steps {} covers {} epochs", enough_epochs * last.steps_per_epoch + 10, enough_epochs)
          : "more --steps cover more";
  say(fmt::format("note: {} ended within these steps, and a scheduler may act only after several; {}",
                  epochs == 0 ? "no epoch" : fmt::format("only {} epoch{}", epochs, epochs == 1 ? "" : "s"), remedy));
}

}  // namespace

int verify(const VerifyOptions& options) {
  Rehearser rehearser(options);
  Trace unbroken[2];
  for (Trace& trace : unbroken) {
    trace = rehearser.rehearse({});
    if (trace.ending == Trace::Ending::ended) continue;
    rehearser.explain_failure("could not try", trace);
    return could_not_try;
  }
  const Trace& first = unbroken[0];
  const std::set<std::int64_t> pauses = choose_pauses(first);
  if (pauses.empty()) {
    say("could not try: the program makes fewer than two steps");
    return could_not_try;
  }
  const Control control(first, unbroken[1]);
  if (!report_control(control, first)) return unbroken_runs_differ;

  const Trace resumed = rehearser.rehearse(pauses);
  if (resumed.has_started && !resumed.was_restored && resumed.runs.contains(*pauses.begin() + 1)) {
    say("the relaunch found no checkpoint, and started afresh: the logdir must be the same in every launch");
    return resume_differs;
  }
  std::optional<Difference> difference = control.find_difference(resumed);
  const bool has_failed = resumed.ending != Trace::Ending::ended;
  if (has_failed && (!difference || difference->entries.empty())) {
    const bool has_resumed = resumed.runs.contains(*pauses.begin());
    rehearser.explain_failure(has_resumed ? "resumed " + place_of(first, resumed.last_run()) : "could not try",
                              resumed);
    return has_resumed ? resume_differs : could_not_try;
  }
  if (difference && control.own_difference()) {
    // Rounding that has leapt by chance does not leap at the same place again.
    const std::optional<Difference> again = control.find_difference(rehearser.rehearse(pauses));
    if (!again || std::abs(again->run - difference->run) > 3) difference.reset();
  }
  if (difference) {
    report_difference(*difference, first, resumed);
    return resume_differs;
  }

  report_resumes(first, resumed, control.own_difference() ? "within that rounding" : "exact");
  report_what_was_not_tried(first, options.steps);
  if (!control.own_difference()) return exact;
  say("no resume differs by far more than rounding; only deterministic steps can show that it is exact");
  return unbroken_runs_differ;
}

}  // namespace tool
