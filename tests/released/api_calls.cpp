// Runs the programs of tests/api/. They were written to name everything, so many come to a call that is not valid:
// those must get as far as they did in the release, and end in the same error.
#include <random>
#include <sstream>
#include <tenter/tenter.hpp>

#include "support/either_host.hpp"
#include "support/temp_dir.hpp"

// The programs have no headers. In a unity build these declarations repeat theirs.
// NOLINTBEGIN(readability-redundant-declaration)
namespace api_by_steps {
tenter::Outcome own_loop(const std::shared_ptr<tenter::Log>&);
const tenter::StateDict& pieces(tenter::HookHost<>&, const std::filesystem::path&);
std::vector<tenter::Schedule> schedules();
}  // namespace api_by_steps
namespace api_core {
void tensors();
void errors(tenter::Error&);
void time(std::condition_variable&, std::unique_lock<std::mutex>&);
void either_host(tenter::HookHost<>&);
tenter::Outcome sessions(tenter::Graph&, tenter::Node);
}  // namespace api_core
namespace api_debug {
void debugging(tenter::HookHost<>&, std::istream&, std::ostream&);
}
namespace api_graph {
void building();
std::vector<tenter::Node> ops(tenter::Node);
std::vector<tenter::Node> layers(tenter::Node);
std::vector<tenter::Node> optimizers(tenter::Node, tenter::Node, const std::shared_ptr<tenter::Workers>&);
}  // namespace api_graph
namespace api_workers {
double train(tenter::Graph&, tenter::Node, const tenter::InferenceInput<>&);
}
namespace api_io {
void files(tenter::Graph&, const std::filesystem::path&);
}
namespace api_loop {
void own_value_type();
void declaring(tenter::Loop<>&);
void tracking(tenter::Loop<>&, Eigen::MatrixXd&, std::mt19937&, double&, std::vector<int>&);
tenter::Outcome own_loop(tenter::Loop<>&, const std::vector<double>&);
}  // namespace api_loop
namespace api_stock {
void input(tenter::HookHost<>&, const tenter::Tensor&);
void evaluating(tenter::HookHost<>&, const tenter::Batches<>&);
void printing(tenter::HookHost<>&);
void metrics(tenter::HookHost<>&);
void stopping(tenter::HookHost<>&);
void running(tenter::HookHost<>&);
void wrappers(tenter::HookHost<>&);
void saving(tenter::HookHost<>&);
void hyperparameters(tenter::HookHost<>&);
}  // namespace api_stock
// NOLINTEND(readability-redundant-declaration)

namespace api_calls {
using namespace tenter;
using support::has;

/// The nodes that the programs name, and a scratch folder as the working directory for the files that they write.
struct Scene : support::Rig<Graph> {
  Scene() {
    for (const char* name : {"a", "b", "loss", "cost", "accuracy"}) named(w + 1, name);
    std::filesystem::current_path(folder.path());
  }
  ~Scene() { std::filesystem::current_path(home); }

  std::filesystem::path home = std::filesystem::current_path();
  support::TempDir folder;
  Trainer<> trainer{backend, "train", epochs(2, 10)};
};

TEST_CASE_METHOD(Scene, "the core's programs") {
  CHECK_NOTHROW(api_core::tensors());
  Error error("first");
  api_core::errors(error);
  CHECK_THAT(error.what(), has("StopTraining"));

  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable condition;
  CHECK_ERROR(api_core::time(condition, lock), ValueError, "exactly one");

  CHECK_ERROR(api_core::either_host(trainer), StateError, "no outcome");
  CHECK(trainer.metrics().latest("label").has_value());
  const Outcome outcome = trainer.train();
  CHECK(outcome.reason == Reason::requested);
  CHECK(outcome.why == "why");
}

TEST_CASE_METHOD(Scene, "the programs on runs by steps") {
  CHECK(api_by_steps::own_loop(log).why == "done");
  backend.variable("target", 0.0);
  const StateDict& average = api_by_steps::pieces(trainer, "runs");
  CHECK(trainer.train().step == 7);
  CHECK(average.at("w").scalar() == Approx(4));
  CHECK(api_by_steps::schedules().at(1)(2) == 0.5);
}

TEST_CASE("the program on sessions runs until it reads a value that it did not fetch") {
  Graph graph;
  graph.placeholder<double>("x");
  const Node loss = named(square(graph.variable("w", 1.0)), "loss");
  named(loss + 1, "cost");
  const Node op = Sgd({.learning_rate = 0.1}).minimize(loss);
  CHECK_ERROR(api_core::sessions(graph, op), NotFoundError, "loss");
}

TEST_CASE_METHOD(Scene, "the debugger's program") {
  std::istringstream input;
  std::ostringstream output;
  CHECK_ERROR(api_debug::debugging(trainer, input, output), ValueError, "max_bytes");
  CHECK(trainer.has("CheckNumerics"));
}

struct OneWorker : Workers {
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void average(std::span<float>) override {}
  void average(std::span<double>) override {}
  void broadcast(std::string&, int) override {}
  void vote(std::span<std::int64_t>, std::optional<Seconds>) override {}
};

TEST_CASE("the graph's programs") {
  CHECK_ERROR(api_graph::building(), NotFoundError, "scope/tower0/w");
  Graph graph;
  // No one input suits every op: this one gets as far as the first that wants indices.
  CHECK_ERROR(api_graph::ops(graph.placeholder<float>("square", {2, 2})), ValueError, "where");

  const std::vector<Node> layers = api_graph::layers(graph.constant(Tensor(DType::float32, {1, 3, 3, 2})));
  const Node w = graph.variable("w", 3.0);
  const std::vector<Node> optimizers = api_graph::optimizers(square(w), w, std::make_shared<OneWorker>());
  Session session(graph);
  CHECK(session.run(layers[0]).tensor(0) == Tensor(DType::float32, {1, 3, 3, 2}));
  CHECK(session.run(optimizers[0]).scalar() == 6);
  session.run(optimizers[1]);
  session.run(optimizers[1]);
  CHECK(graph.value(w).scalar() == Approx(2.9));
}

TEST_CASE_METHOD(Scene, "the program on files reads a safetensors file, which is then no IDX file") {
  write_safetensors("file", {{"a", Tensor(1.0)}});
  CHECK_ERROR(api_io::files(backend, "file"), DataLossError, "IDX");
}

TEST_CASE("the programs on Loop") {
  CHECK_NOTHROW(api_loop::own_value_type());
  Loop declared;
  api_loop::declaring(declared);
  CHECK(declared.tainted());
  CHECK(declared.find("x/scale").has_value());

  Loop loop;
  Eigen::MatrixXd weights = Eigen::MatrixXd::Ones(1, 2);
  std::mt19937 random;
  double rate = 0.5;
  std::vector<int> order{1, 0};
  api_loop::tracking(loop, weights, random, rate, order);
  CHECK(loop.parameter("rate") == 0.5);
  const Outcome outcome = api_loop::own_loop(loop, {1, 2, 3});
  CHECK(outcome.reason == Reason::finished);
  CHECK(outcome.step == 3);
}

TEST_CASE_METHOD(Scene, "the stock programs that train") {
  api_stock::printing(trainer);
  api_stock::metrics(trainer);
  api_stock::wrappers(trainer);
  CHECK(trainer.train().step == 20);
  CHECK_THAT(log->text(), has("a = 20"));
  CHECK_THAT(support::read_file("runs/metrics.csv"), has("20,\"a\",20"));
}

TEST_CASE_METHOD(Scene, "the stock program on input feeds one node twice") {
  api_stock::input(trainer, support::counting(4));
  CHECK_ERROR(trainer.train(), StateError, "'x'");
}

TEST_CASE_METHOD(Scene, "the stock program on running waits for a step that nobody makes") {
  api_stock::running(trainer);
  trainer.add(SessionRunTimeout({.timeout = Seconds(5)}));
  CHECK_THROWS_AS(trainer.train(), DeadlineExceededError);
}

TEST_CASE_METHOD(Scene, "the stock program on saving adds its savers, and then the defaults") {
  api_stock::saving(trainer);
  for (const char* name : {"CheckpointSaverHook", "ModelSaver", "MinSaver", "MaxSaver", "CsvSink", "SignalHook"}) {
    CHECK(trainer.has(name));
  }
}

TEST_CASE_METHOD(Scene, "the stock programs with options that exclude each other") {
  const Batches batches({.data = {{"x", support::counting(4)}}});
  CHECK_ERROR(api_stock::evaluating(trainer, batches), ValueError, "PeriodicEvalHook");
  CHECK_ERROR(api_stock::stopping(trainer), ValueError, "StopAtStepHook");
  CHECK_ERROR(api_stock::hyperparameters(trainer), ValueError, "HyperParamSetterWithFunc");
}

TEST_CASE("the program on workers trains") {
  Graph graph;
  named(mean(graph.placeholder<double>("x", {-1})), "a");
  const BatchesOptions rows{.data = {{"x", Tensor::of<double>({2}, {1, 2})}}};
  CHECK(api_workers::train(graph, assign_add(graph.global_step(), graph.constant(1)), rows) == 3);
}

}  // namespace api_calls
