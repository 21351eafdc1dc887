#include <limits>
#include <set>

#include "debug/planted_nan.hpp"
#include "support/temp_dir.hpp"
#include "tenter/debug/check_numerics.hpp"
#include "tenter/debug/dumping_debug_hook.hpp"

namespace numerics_and_dumps_test {
using namespace tenter;
using support::has;
using support::PlantedNan;
using support::TempDir;
using Names = std::vector<std::string>;

Names dumps_in(const TempDir& dir) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(dir.path())) {
    if (entry.path().extension() == ".safetensors") names.insert(entry.path().stem());
  }
  return {names.begin(), names.end()};
}

std::uintmax_t bytes_in(const TempDir& dir) {
  std::uintmax_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(dir.path())) bytes += entry.file_size();
  return bytes;
}

SafetensorsReader newest(const TempDir& dir) {
  return SafetensorsReader(dir / (dumps_in(dir).back() + ".safetensors"));
}

TEST_CASE("log(0) is named with its step and inputs, and dumped within the size limit") {
  const TempDir dir;
  PlantedNan model;
  model.session.add<CheckNumerics>();
  model.session.add<DumpingDebugHook>({.logdir = dir.path(), .max_bytes = 1500});
  CHECK_ERROR(model.session.run_scope([&] { model.train(5); }), NanLossError,
              "CheckNumerics: 'log' (log) is the first node that is not finite in step 3\n"
              "  value: float32 [2]: min 0, max 0, mean 0, std 0, 1 zero, 1 -inf (at [1])\n"
              "  input 'sub': float32 [2]: min 0, max 1, mean 0.5, std 0.5, 1 zero");
  CHECK(model.session.outcome().reason == Reason::diverged);
  CHECK(model.weight() == 1);
  CHECK(bytes_in(dir) <= 1500);
  CHECK(dumps_in(dir).back() == "dump-000003-step-3");
  CHECK(newest(dir).read("sub") == Tensor::of<float>({2}, {1, 0}));
  CHECK_THAT(newest(dir).metadata().at("order"), Catch::Matchers::EndsWith("sub\nlog\n"));
}

TEST_CASE("CheckNumerics passes over the nodes that it is told to ignore") {
  PlantedNan model;
  model.session.add<CheckNumerics>({.ignore = {"lo?"}});
  CHECK_ERROR(model.train(5), NanLossError, "'sum' (sum) is the first");
}

BACKEND_TEST("CheckNumerics also checks the nodes that it is given", "[debug]") {
  support::Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.template add<CheckNumerics>({.names = {"twice_x"}});
  session.run("train", {{"x", 1.0}});
  CHECK_ERROR(session.run("train", {{"x", std::numeric_limits<double>::max()}}), NanLossError,
              "in step 2\n  value: float64 []: inf");
}

TEST_CASE("a dump holds the tensors that the patterns and the watch function choose") {
  const auto chosen = [](DumpingDebugHookOptions options) {
    const TempDir dir;
    options.logdir = dir.path();
    PlantedNan model;
    model.session.add<DumpingDebugHook>(std::move(options));
    model.train(3);
    return std::pair(dumps_in(dir).size(), newest(dir).names());
  };
  CHECK(chosen({.pattern = "su*"}) == std::pair(std::size_t{3}, Names{"sub", "sub_1", "sum"}));
  CHECK(chosen({.pattern = "su*", .op_pattern = "su[m]"}).second == Names{"sum"});
  CHECK(chosen({.filter = has_inf_or_nan}) == std::pair(std::size_t{1}, Names{"log", "sum"}));
}

BACKEND_TEST("dumps are made on due steps, and a later session numbers on", "[debug]") {
  const TempDir dir;
  for (int launch = 0; launch < 2; ++launch) {
    support::Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(1, 5));
    trainer.template add<DumpingDebugHook>({.logdir = dir.path(), .every = {.steps = 2}, .names = {"counted"}});
    trainer.train();
    CHECK(rig.evaluations == 2);
  }
  CHECK(dumps_in(dir) == Names{"dump-000001-step-2", "dump-000002-step-4", "dump-000003-step-2", "dump-000004-step-4"});
  CHECK(newest(dir).read("counted") == Tensor(7.0));
}

TEST_CASE("old dumps make room, a tensor over the limit is left out, and other files stay") {
  const TempDir dir;
  support::write_file(dir / "dump-notes.txt", "");
  support::Rig<Loop<>> rig;
  rig.backend.output("large", [] { return Tensor(DType::uint8, {3000}); });
  MonitoredSession session(rig.backend, rig.options());
  session.add<DumpingDebugHook>({.logdir = dir.path(), .max_bytes = 2000, .names = {"large", "w"}});
  for (int i = 0; i < 30; ++i) {
    session.run("train");
    CHECK(bytes_in(dir) <= 2000);
  }
  CHECK(dumps_in(dir).size() > 5);
  CHECK(newest(dir).read("w") == Tensor(30.0));
  CHECK(newest(dir).metadata().at("left_out") == "1");
  CHECK(rig.log->text() ==
        "warning: DumpingDebugHook: 1 tensors of step 1 do not fit in max_bytes (2000), and are left out\n");
  CHECK(std::filesystem::exists(dir / "dump-notes.txt"));
}

TEST_CASE("the dumper's mistakes surface before step one", "[promise8]") {
  const TempDir dir;
  CHECK_ERROR(DumpingDebugHook<>({}), ValueError, "give it a logdir");
  CHECK_ERROR(DumpingDebugHook<>({.logdir = "x", .max_bytes = 1}), ValueError, "at least 1024");
  PlantedNan model;
  model.session.add<DumpingDebugHook>({.logdir = dir.path(), .pattern = "fc1/*"});
  model.train(1);
  CHECK_THAT(model.log->text(), has("no node has a name like 'fc1/*'"));
}

}  // namespace numerics_and_dumps_test
