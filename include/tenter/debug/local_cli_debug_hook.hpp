// An interactive debugger: a prompt before and after runs, at which every tensor can be looked at.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/debug/detail/stepper.hpp"
#include "tenter/debug/tensor_filter.hpp"

namespace tenter {

struct LocalCLIDebugHookOptions {
  /// Where commands come from, and where answers go; the terminal if null. Both must outlive the session.
  std::istream* input = nullptr;
  std::ostream* output = nullptr;
};

/// Stops before the first run; type `help` there. At the end of its input it lets the training go on.
/// With no terminal it never stops, and only logs the first run in which a filter that was added matches.
///
/// Patterns are the shell's, and slices NumPy's with positive strides, as in `print x[0, 2:5]`. Quote a name that has a
/// blank. `print` gives the value that the run saw, so a variable's from before the update; a node that was not part of
/// the run is computed on the spot.
///
/// `step` enters the stepper, which goes through the caller's fetches in a side run, or repeats the last run from the
/// state that it started in. What `inject` sets there never reaches the real training. On a `Loop` the stepper calls
/// the update closures and can put back only what is tracked; the body of the user's own loop cannot be stepped
/// through.
///
/// Nothing is fused in a watched run. Time at the prompt counts towards a `SessionRunTimeout`.
template <class B = Graph>
class LocalCLIDebugHook : public SessionRunHook<B> {
 public:
  using Options = LocalCLIDebugHookOptions;
  explicit LocalCLIDebugHook(Options options = {}) : console_(options.input, options.output) {}

  /// Names a filter for `run -f` and `list -f`. `has_inf_or_nan` is always known.
  void add_tensor_filter(const std::string& name, TensorFilter filter) {
    if (name.empty() || !filter) throw ValueError("add_tensor_filter needs a name and a function");
    filters_[name] = std::move(filter);
    added_.push_back(name);
  }

  /// Late, so that the feeds of the other hooks are known at the prompt.
  Stage stage() const override { return Stage::decide; }

  void begin(SessionRunContext<B>& context) override {
    runs_ = 0;
    attended_ = console_.attended();
    console_.reopen();
    goal_ = attended_ ? Goal{.before_run = true} : Goal{.filters = added_};
    if (!attended_) context.log().info("debugger: there is no terminal, so there will be no prompt");
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    ++runs_;
    forget_run();
    if (goal_.before_run) prompt(context, "before");
    watching_ = goal_.runs == 1 || !goal_.filters.empty();
    if (watching_ && attended_ && !context.original_args().fetches.empty()) start_.emplace(context.backend());
    return {.options = {.watcher = watching_ ? &record_ : nullptr}};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    const bool counted_out = goal_.runs > 0 && --goal_.runs == 0;
    if (!watching_) return;
    const std::string match = first_match(context);
    if (attended_ && (counted_out || !match.empty())) {
      prompt(context, "after", match);
    } else if (!match.empty()) {
      context.log().warn("{}", match);
      goal_ = {};
    }
    forget_run();
  }

  void cleanup(const Outcome&) override {
    forget_run();
    if (attended_ && !goal_.filters.empty())
      console_.say("the training is over, and '{}' never matched", goal_.filters[0]);
  }

 private:
  /// Where to stop next; nowhere if empty.
  struct Goal {
    bool before_run = false;
    std::int64_t runs = 0;
    std::vector<std::string> filters{};
  };

  void forget_run() {
    record_.entries.clear();
    start_.reset();
  }

  std::string first_match(SessionRunContext<B>& context) const {
    for (const auto& entry : record_.entries) {
      for (const std::string& name : goal_.filters) {
        if (!entry.passes(filters_.at(name))) continue;
        return fmt::format("{} first matches {} in step {}{}", name, detail::node_text(entry.node), context.step(),
                           record_.evidence(entry));
      }
    }
    return "";
  }

  void prompt(SessionRunContext<B>& context, std::string_view when, const std::string& news = "") {
    if (context.log().columns() > 0) context.log().set_status("");
    console_.say("-- {} run {}, at step {}: {}", when, runs_, context.step(), request_text(context));
    if (!news.empty()) console_.say("{}", news);

    bool done = false;
    const auto resume = [&](detail::CommandLine& line, Goal goal) {
      line.finish();
      goal_ = std::move(goal);
      done = true;
    };
    const auto run = [&](detail::CommandLine& line) { resume(line, parse_run(line)); };
    const auto next = [&](detail::CommandLine& line) {
      resume(line, when == "before" ? Goal{.runs = 1} : Goal{.before_run = true});
    };
    const auto go_on = [&](detail::CommandLine& line) { resume(line, {}); };
    const auto quit = [&](detail::CommandLine& line) {
      resume(line, {});
      context.request_stop("quit at the prompt");
    };
    const detail::Inspector<B> inspector(context, console_, filters_, record_, true);
    const auto commands = inspector.with({
        {{"run", "r"}, "[N] [-f FILTER]", "make one run, or N, or run until a filter matches", run},
        {{"next", "n"}, "", "go to the next prompt, before or after a run", next},
        {{"step", "s"}, "[N]", "go through this run node by node", [&](auto& line) { step(context, line); }},
        {{"continue", "c"}, "", "train on, with no more prompts", go_on},
        {{"quit", "q", "exit"}, "", "stop training after this step", quit},
    });
    if (console_.serve("debug> ", commands, done)) return;
    console_.say("no more commands; training goes on");
    goal_ = {};
  }

  Goal parse_run(detail::CommandLine& line) const {
    const auto filter = line.option("-f");
    auto count = line.option("-t");
    if (!count) count = line.optional_word();
    Goal goal{.runs = count ? detail::parse_count(*count) : filter ? 0 : 1};
    if (filter && detail::filter_named(filters_, *filter)) goal.filters = {*filter};
    return goal;
  }

  /// After a run, the stepper repeats it from the state that it started in.
  void step(SessionRunContext<B>& context, detail::CommandLine& line) {
    const std::int64_t count = detail::parse_count(line.optional_word().value_or("1"));
    line.finish();
    if (context.original_args().fetches.empty()) throw StateError("this run fetches nothing to step through");
    detail::Stepper<B>(context, console_, filters_)
        .drive(start_ ? *start_ : detail::ModelCopy<B>(context.backend()), count);
  }

  static std::string request_text(SessionRunContext<B>& context) {
    const auto names = [](const auto& targets) {
      std::string text;
      for (const auto& target : targets) {
        text += text.empty() ? "" : ", ";
        text += target.name();
      }
      return text.empty() ? "nothing" : text;
    };
    return fmt::format("fetches {}; feeds {}", names(context.original_args().fetches), names(context.feeds()));
  }

  detail::Console console_;
  detail::TensorFilters filters_ = {{"has_inf_or_nan", has_inf_or_nan}};
  std::vector<std::string> added_;
  Goal goal_;
  detail::RunRecord record_;
  std::optional<detail::ModelCopy<B>> start_;
  std::int64_t runs_ = 0;
  bool attended_ = false;
  bool watching_ = false;
};

}  // namespace tenter
