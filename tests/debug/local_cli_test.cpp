#include <unistd.h>

#include <sstream>

#include "debug/planted_nan.hpp"
#include "tenter/debug/local_cli_debug_callback.hpp"

namespace local_cli_test {
using namespace tenter;
using support::has;

struct Script {
  explicit Script(const std::string& commands) : input(commands) {}
  LocalCLIDebugHookOptions streams() { return {.input = &input, .output = &output}; }
  std::string text() const { return output.str(); }
  std::istringstream input;
  std::ostringstream output;
};

struct Debugging : Script, support::PlantedNan {
  explicit Debugging(const std::string& commands) : Script(commands) {}
  LocalCLIDebugHook<>& debugger = session.add<LocalCLIDebugHook>(streams());
};

std::string transcript(const std::string& commands, int runs = 5) {
  Debugging model(commands);
  model.train(runs);
  model.session.close();
  return model.text();
}

BACKEND_TEST("the debugger runs once, n times and to the next prompt, and quits", "[debug]") {
  support::Rig<TestType> rig;
  Script script("run\nrun 2\nrun -t 3\nnext\nnext\nquit\n");
  Trainer trainer(rig.backend, "train", rig.epochs(5, 5));
  trainer.template add<LocalCLIDebugCallback>(script.streams());
  const Outcome outcome = trainer.train();
  CHECK(script.text() ==
        "-- before run 1, at step 0: fetches train; feeds nothing\ndebug> run\n"
        "-- after run 1, at step 1: fetches train; feeds nothing\ndebug> run 2\n"
        "-- after run 3, at step 3: fetches train; feeds nothing\ndebug> run -t 3\n"
        "-- after run 6, at step 6: fetches train; feeds nothing\ndebug> next\n"
        "-- before run 7, at step 6: fetches train; feeds nothing\ndebug> next\n"
        "-- after run 7, at step 7: fetches train; feeds nothing\ndebug> quit\n");
  CHECK(to_string(outcome) == "stopped at step 7 (requested) by LocalCLIDebugCallback: quit at the prompt");
}

TEST_CASE("the debugger runs until a filter matches, and names the first such node") {
  CHECK_THAT(transcript("run -f has_inf_or_nan\nlist -f has_inf_or_nan\n"),
             has("-- after run 3, at step 3: fetches train; feeds x\n"
                 "has_inf_or_nan first matches 'log' (log) in step 3\n"
                 "  value: float32 [2]: min 0, max 0, mean 0, std 0, 1 zero, 1 -inf (at [1])\n"
                 "  input 'sub': float32 [2]: min 0, max 1, mean 0.5, std 0.5, 1 zero\n"
                 "debug> list -f has_inf_or_nan\n"
                 "  log  log  float32 [2]\n"
                 "  sum  sum  float32 []\n2 of "));
  CHECK_THAT(transcript("run -f has_inf_or_nan\n", 2), has("'has_inf_or_nan' never matched"));
  CHECK_THAT(transcript("run 2 -f has_inf_or_nan\n"), has("after run 2") && !has("matches"));
}

TEST_CASE("the debugger takes a user's own filter") {
  Debugging model("run -f two\n");
  model.debugger.add_tensor_filter("two", [](auto& node, auto& value) { return node.name == "w" && value.at(0) == 2; });
  model.train(3);
  CHECK_THAT(model.text(), has("two first matches 'w' (variable) in step 2"));
  CHECK_ERROR(model.debugger.add_tensor_filter("none", nullptr), ValueError, "needs a name and a function");
}

TEST_CASE("the debugger lists, prints and describes a run's nodes") {
  const std::string text =
      transcript("run\nlist s* -o s*m\npt sub:0\nprint sub[-1]\nstats sub\ninfo sub\nvars w\np unused\n");
  CHECK_THAT(text, has("-o s*m\n  sum  sum  float32 []\n1 of "));
  CHECK_THAT(text, has("sub:0: float32 [2]\n[3 2]\n") && has("sub[-1]: float32 []\n2\n"));
  CHECK_THAT(text, has("sub: float32 [2]: min 2, max 3, mean 2.5, std 0.5\n"));
  CHECK_THAT(text,
             has("float32 [?]\n  input     'w' (variable)\n  input     'x' (placeholder)\n  consumer  'log' (log)"));
  CHECK_THAT(text, has("vars w\n  w: float32 []: 2\n"));
  CHECK_THAT(text, has("'unused' was not part of the run; this is its value now\nunused: float32 [2]\n[4 2]"));
}

TEST_CASE("a mistyped command gets a hint and loses nothing") {
  const std::string text = transcript(
      "list\nrun\n\nlsit\nprint sbu\nprint\nrun -f has_nan_or_inf\nrun 0\nquit now\nprint sub[7]\nprint sub[\nhelp\np "
      "sub\n");
  CHECK_THAT(text, has("nothing has been computed yet") && has("did you mean 'list'?") && has("did you mean 'sub'?"));
  CHECK_THAT(text, has("the name is missing; usage: print NAME[SLICE] [-a]") && has("no filter 'has_nan_or_inf'"));
  CHECK_THAT(text, has("at least 1, not 0") && has("did not expect 'now'") && has("outside an axis of size 2"));
  CHECK_THAT(text, has("a closing ] is missing") && has("run until a filter matches (r)"));
  CHECK_THAT(text, has("p sub\nsub: float32 [2]\n[3 2]\n") && !has("run 2"));
}

BACKEND_TEST("looking and stepping leave the training as it would have been", "[promise5]") {
  support::Rig<TestType> rig;
  Script script("print train\nprint counted\nstep\ncontinue\nvars w\nleave\nrun\nstep\nleave\nstep\n");
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  trainer.template add<LocalCLIDebugHook>(script.streams());
  CHECK(trainer.train().step == 3);
  CHECK(rig.weight() == 3);
  CHECK_THAT(script.text(), has("'train' is an update, which has no value") && has("counted: float64 []\n7\n"));
  CHECK_THAT(script.text(), has("vars w\n  w: float64 []: 1\n") && has("no more commands; training goes on"));
}

TEST_CASE("the stepper goes node by node, or up to a named one") {
  const std::string text = transcript("step\nuntil sub\nprint log\nstep\nuntil sub\nuntil unused\nstep\nleave\n");
  CHECK_THAT(text,
             has("until sub\n'sub' (sub)\n  value: float32 [2]: min 2, max 3") && has("  input 'w': float32 []: 3"));
  CHECK_THAT(text, has("'log' has not been computed; try 'until log'") && has("stepper> step\n'log' (log)\n"));
  CHECK_THAT(text, has("'sub' has been computed already") && has("'unused' is not part of this run"));
  CHECK_THAT(text, has("step\nthe run is over; 'inject'") && has("left the stepper"));
}

TEST_CASE("a value can be injected at, ahead of and behind the stepper") {
  const auto sum_after = [](const std::string& commands) {
    Debugging model("step\n" + commands + "continue\nprint sum\nleave\n");
    model.train(1);
    CHECK(model.weight() == 2);
    return model.text();
  };
  CHECK_THAT(sum_after("until log\ninject log [1, 2]\n"), has("sum: float32 []\n3\n"));
  CHECK_THAT(sum_after("inject log 4\n"), has("when the run gets there") && has("sum: float32 []\n8\n"));
  CHECK_THAT(sum_after("until sum\ninject sub 1\n"), has("new 'sub'\n'sum' (sum)") && has("sum: float32 []\n0\n"));
  CHECK_THAT(sum_after("inject log [1, 2, 3]\ncontinue\n"), has("dropped the injection into 'log': 3 numbers"));
}

TEST_CASE("after a run, the stepper repeats it from the state that it started in") {
  Debugging model("run 3\nstep\ncontinue\nprint sum\ninject x 0\nprint sum\nleave\nprint sum\nquit\n");
  model.train(5);
  CHECK_THAT(model.text(), has("stepper> print sum\nsum: float32 []\n-inf\nstepper> inject x 0"));
  CHECK_THAT(model.text(), has("sum: float32 []\n0\nstepper> leave") && has("debug> print sum\nsum: float32 []\n-inf"));
  CHECK(model.weight() == 0);
  CHECK(model.graph.step() == 3);
}

TEST_CASE("a run that fails in the stepper can still be inspected") {
  support::Rig<Loop<>> rig;
  rig.during_train = [first = true]() mutable {
    if (std::exchange(first, false)) throw std::runtime_error("a bad label");
  };
  Script script("step\ncontinue\nprint x\nleave\n");
  MonitoredSession session(rig.backend, rig.options());
  session.add<LocalCLIDebugHook>(script.streams());
  session.run("train_x", {{"x", 5.0}});
  CHECK_THAT(script.text(), has("the run failed: a bad label\nstepper> print x\nx: float64 []\n5\n"));
  CHECK(rig.weight() == 5);
  CHECK_FALSE(rig.backend.tainted());
}

TEST_CASE("with no terminal the debugger never waits, and logs the first match") {
  int silent[2];
  REQUIRE(pipe(silent) == 0);
  const int usual = dup(STDIN_FILENO);
  dup2(silent[0], STDIN_FILENO);
  support::PlantedNan model;
  model.session.add<LocalCLIDebugCallback>().add_tensor_filter("bad", has_inf_or_nan);
  model.train(5);
  dup2(usual, STDIN_FILENO);
  for (const int descriptor : {usual, silent[0], silent[1]}) close(descriptor);
  CHECK_THAT(model.log->text(), has("there is no terminal") && has("warning: bad first matches 'log' (log) in step 3"));
  CHECK_THAT(model.log->text(), !has("step 4"));
}

TEST_CASE("the debugger's callback form runs on the chief alone") {
  support::Rig<Loop<>> rig;
  Script script("quit\n");
  Trainer trainer(rig.backend, "train", {.max_epoch = 1, .steps_per_epoch = 2, .session = {.is_chief = false}});
  trainer.add<LocalCLIDebugCallback>(script.streams());
  CHECK(trainer.train().step == 2);
  CHECK(script.text().empty());
}

}  // namespace local_cli_test
