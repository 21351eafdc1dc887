#include <cmath>

#include "support/allocations.hpp"
#include "support/scores.hpp"
#include "tenter/stock/save/model_saver.hpp"
#include "tenter/stock/schedule/human_hyper_param_setter.hpp"
#include "tenter/stock/schedule/hyper_param_setter_with_func.hpp"
#include "tenter/stock/schedule/scheduled_hyper_param_setter.hpp"
#include "tenter/stock/schedule/stat_monitor_param_setter.hpp"

namespace param_setters_test {
using namespace tenter;
using namespace support;
using Rates = std::vector<double>;

/// A "learning_rate" from 1. On a Loop it is not part of the checkpoint.
template <class B>
struct Launch : Rig<B> {
  Launch(std::int64_t max_epoch, std::int64_t steps_per_epoch)
      : trainer(this->backend, "train", this->epochs(max_epoch, steps_per_epoch)) {
    if constexpr (std::is_same_v<B, Graph>) {
      this->backend.variable("learning_rate", 1.0, {.is_weight = false});
    } else {
      this->backend.add_parameter(
          "learning_rate", [this] { return rate; }, [this](double value) { rate = value; });
    }
    this->during_train = [this] { used.push_back(this->backend.parameter("learning_rate")); };
  }

  /// The rate of each update.
  Rates train() {
    trainer.train();
    return used;
  }

  double rate = 1;
  Rates used;
  Trainer<B> trainer;
};

BACKEND_TEST("a point of a schedule takes effect once its epoch has finished", "") {
  Launch<TestType> launch(4, 1);
  launch.trainer.template add<ScheduledHyperParamSetter>({.schedule = {{3, 0}, {1, 0.5}}});
  CHECK(launch.train() == Rates{1, 0.5, 0.5, 0});
  CHECK_THAT(launch.log->text(), has("learning_rate = 0.5 from step 1"));
}

BACKEND_TEST("schedules for different stretches of a run share a parameter", "") {
  Launch<TestType> launch(3, 3);
  launch.trainer.template add<ScheduledHyperParamSetter>({.schedule = {{2, 0.25}}});
  launch.trainer.template add<ScheduledHyperParamSetter>(
      {.schedule = {{0, 0}, {4, 2}}, .linear = true, .step_based = true});
  CHECK(launch.train() == Rates{0, 0.5, 1, 1.5, 2, 2, 0.25, 0.25, 0.25});
}

BACKEND_TEST("the first update after a resume uses the scheduled rate, even of a changed schedule", "") {
  const TempDir dir;
  const auto first_rate = [&](std::int64_t max_epoch, double late_rate) {
    Launch<TestType> launch(max_epoch, 100);
    launch.trainer.template add<ModelSaver>({.logdir = dir.path()});
    launch.trainer.template add<ScheduledHyperParamSetter>(
        {.schedule = {{0, 0.01}, {120, late_rate}}, .step_based = true});
    return launch.train().front();
  };
  CHECK(first_rate(2, 0.001) == 0.01);
  CHECK(first_rate(3, 0.001) == 0.001);
  CHECK(first_rate(4, 0.002) == 0.002);
}

BACKEND_TEST("a schedule, a warm-up and a plateau multiply in either order, wherever the run resumes", "") {
  const bool plateau_first = GENERATE(true, false);
  for (std::int64_t stop = 1; stop <= 10; ++stop) {
    const TempDir dir;
    Rates joined;
    for (const std::int64_t preempt_at : {stop, std::int64_t{-1}}) {
      Launch<TestType> launch(5, 2);
      auto& trainer = launch.trainer;
      const StatMonitorParamSetterOptions plateau{.metric = "loss", .multiply_by = 0.5, .last_k = 2, .min_factor = 0.3};
      if (plateau_first) trainer.template add<StatMonitorParamSetter>(plateau);
      trainer.template add<ScheduledHyperParamSetter>({.schedule = {{3, 8}}});
      trainer.template add<HyperParamSetterWithFunc>({.factor = warm_up(4)});
      if (!plateau_first) trainer.template add<StatMonitorParamSetter>(plateau);
      trainer.add(scores<TestType>("loss", {1, 1, 1, 1}));
      trainer.template add<ModelSaver>({.logdir = dir.path(), .every = {.epochs = 100}});
      trainer.add(after_step<TestType>(preempt_at, [](auto& context) { context.stop_handle().preempt(); }));
      for (const double rate : launch.train()) joined.push_back(rate);
    }
    CHECK(joined == Rates{0.25, 0.5, 0.75, 1, 0.5, 0.5, 4, 4, 2.4, 2.4});
  }
}

TEST_CASE("warm-up and cosine decay meet at 1, and end at the floor") {
  const Schedule factor = warm_up_cosine(4, 12, 0.1);
  CHECK(factor(0) == 0.25);
  CHECK(factor(3) == 1);
  CHECK(factor(4) == 1);
  CHECK(factor(6) == Approx(0.1 + 0.9 * (1 + std::sqrt(0.5)) / 2));
  CHECK(factor(12) == Approx(0.1));
  CHECK(factor(100) == Approx(0.1));
  CHECK(warm_up(0)(0) == 1);
}

TEST_CASE("a schedule drives any setter, under a bare session, without allocating") {
  Rig<Loop<>> rig;
  double momentum = 0;
  MonitoredSession session(rig.backend, rig.options());
  session.add<HyperParamSetterWithFunc>(
      {.param = {"momentum", [&](double value) { momentum = value; }, 0.8}, .factor = warm_up(8)});
  session.run("train");
  CHECK(momentum == 0.2);
  CHECK(allocations_in([&] { session.run("train"); }) == 0);
  session.close();
}

BACKEND_TEST("a setter's mistakes surface before step one", "[promise8]") {
  Launch<TestType> launch(1, 1);
  SECTION("name") {
    launch.trainer.template add<HyperParamSetterWithFunc>({.param = "learning_rat", .factor = warm_up(2)});
    CHECK_ERROR(launch.train(), NotFoundError, "did you mean 'learning_rate'?");
  }
  SECTION("nothing to multiply") {
    launch.trainer.template add<HyperParamSetterWithFunc>({.param = {"decay", [](double) {}}, .factor = warm_up(2)});
    CHECK_ERROR(launch.train(), ValueError, "'decay' has no value for a factor to multiply");
  }
  SECTION("NaN") {
    launch.trainer.template add<HyperParamSetterWithFunc>({.value = [](std::int64_t) { return std::nan(""); }});
    CHECK_ERROR(launch.train(), ValueError, "gives nan at 0");
  }
  CHECK(launch.used.empty());
}

TEST_CASE("setters refuse options that make no sense") {
  CHECK_ERROR(ScheduledHyperParamSetter({.linear = true}), ValueError, "the schedule is empty");
  CHECK_ERROR(ScheduledHyperParamSetter({.schedule = {{1, 1}, {1, 2}}}), ValueError, "two points at 1");
  CHECK_ERROR(ScheduledHyperParamSetter({.schedule = {{-1, 1}}}), ValueError, "(-1, 1)");
  CHECK_ERROR(HyperParamSetterWithFunc({.step_based = false}), ValueError, "exactly one of");
  CHECK_ERROR(StatMonitorParamSetter({.metric = "loss", .last_k = 1}), ValueError, "at least 2");
  CHECK_ERROR(StatMonitorParamSetter({.metric = "loss", .multiply_by = -1}), ValueError, "0 or more");
  CHECK_ERROR(warm_up_cosine(5, 5), ValueError, "must exceed the warm-up");
  CHECK_ERROR(cosine_decay(5, 2), ValueError, "from 0 to 1");
}

BACKEND_TEST("a typed value stands in for the schedule while its line is there, across a resume", "") {
  const TempDir dir;
  const auto file = dir / "hyper.txt";
  const std::map<double, std::string> edits{
      {1, "learning_rate: 0.5\n"}, {2, "learning_rate: fast\nlerning_rate: 3\n"}, {5, "# learning_rate: 0.5\n"}};
  Rates joined;
  std::string log;
  for (const std::int64_t max_epoch : {4, 7}) {
    Launch<TestType> launch(max_epoch, 1);
    launch.trainer.template add<HumanHyperParamSetter>({.file = file, .every = {.steps = 1}});
    launch.trainer.template add<ScheduledHyperParamSetter>({.schedule = {{3, 4}}});
    launch.trainer.template add<ScheduledHyperParamSetter>({.schedule = {{4, 0.5}}, .as_factor = true});
    launch.trainer.template add<ModelSaver>({.logdir = dir.path()});
    launch.trainer.add(Recorder<TestType>([&](const std::string& event, auto&) {
      if (event == "before_run" && edits.contains(launch.weight())) write_file(file, edits.at(launch.weight()));
    }));
    for (const double rate : launch.train()) joined.push_back(rate);
    log += launch.log->text();
  }
  CHECK(joined == Rates{1, 1, 0.5, 0.5, 0.25, 0.25, 2});
  CHECK_THAT(log, has("line 1: 'learning_rate: fast' is ignored: the value is not a finite number"));
  CHECK_THAT(log, has("line 2: 'lerning_rate: 3' is ignored: no such parameter; did you mean 'learning_rate'?"));
}

TEST_CASE("a hyperparameter file that cannot be read is one warning, and training goes on") {
  const TempDir dir;
  Launch<Loop<>> launch(3, 1);
  write_file(dir / "hyper.txt", std::string(100000, '#'));
  launch.trainer.add<HumanHyperParamSetter>({.file = dir / "hyper.txt", .every = {.epochs = 1}});
  CHECK(launch.train() == Rates{1, 1, 1});
  CHECK(launch.log->text() ==
        "warning: '" + (dir / "hyper.txt").generic_string() + "' is not read: it has over 65536 bytes\n");
}

TEST_CASE("a hyperparameter file in another encoding is one warning that asks for UTF-8") {
  using namespace std::string_literals;
  const TempDir dir;
  Launch<Loop<>> launch(3, 1);
  write_file(dir / "hyper.txt", GENERATE("\xFF\xFEl\0r\0"s, "l\0r\0"s, "learning_rate: 2 # gr\xF6\xDF"s));
  launch.trainer.add<HumanHyperParamSetter>({.file = dir / "hyper.txt", .every = {.epochs = 1}});
  CHECK(launch.train() == Rates{1, 1, 1});
  CHECK(launch.log->text() == "warning: '" + (dir / "hyper.txt").generic_string() +
                                  "' is not read: it is not UTF-8 text; save it as UTF-8\n");
}

TEST_CASE("a setting is read as people type it") {
  using namespace std::string_literals;
  for (const std::string& text :
       {"lr:-0.001"s, "```yaml\n---\nlr: -0.001\n```"s, "\xEF\xBB\xBFlr : -1e-3\r\n"s,
        "\r\r# note\r\tLR = -.001 # lower\r"s, "{\"lr\": \"-1E-03\",\n}"s, "lr:\u00A0\u22120,001;"s}) {
    INFO(text);
    const auto lines = detail::parse_settings(text);
    REQUIRE(lines.size() == 1);
    CHECK(detail::folded_name(lines[0].name) == "lr");
    CHECK(lines[0].value == -0.001);
  }
  for (const char* text : {"lr", "lr:", "lr:,", "lr: 1,000", "lr: 1 000", "lr: 1e", "lr: nan", "lr: 1e999", "lr: 5%",
                           "lr: 0.1, 0.2", "lr: 0x10", "lr: 1.2.3", ":"}) {
    INFO(text);
    const auto lines = detail::parse_settings(text);
    REQUIRE(lines.size() == 1);
    CHECK((!lines[0].value && !lines[0].fault.empty()));
  }
}

}  // namespace param_setters_test
