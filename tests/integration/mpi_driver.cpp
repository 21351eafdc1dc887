// A short data-parallel training for mpi_test.py: mpi_driver LOGDIR SCENE. In most scenes something befalls the last
// worker at step 37. Each worker prints how it ended.
#include <csignal>
#include <tenter/mpi.hpp>
#include <tenter/tenter.hpp>
#include <thread>

#include "stored/compare.hpp"

namespace {

using namespace tenter;

/// Passes its input on, after calling a function: a way to fail in the middle of a run.
struct Tripwire final : Op {
  explicit Tripwire(std::function<void()> trip) : trip(std::move(trip)) {}
  Shape shape(std::span<const Shape> in) const override { return in[0]; }
  void compute(const Inputs& in, Tensor& out) const override {
    trip();
    out = in[0];
  }
  std::function<void()> trip;
};

/// The last batch has five rows, which no number of workers here divides.
BatchesOptions examples() {
  constexpr std::int64_t rows = 309;
  Tensor x(DType::float32, {rows, 4});
  Tensor y(DType::int64, {rows});
  for (std::int64_t i = 0; i < x.size(); ++i) x.mutable_values<float>()[i] = std::sin(static_cast<float>(i * i % 997));
  for (std::int64_t i = 0; i < rows; ++i) y.mutable_values<std::int64_t>()[i] = x.at(4 * i) > x.at(4 * i + 1) ? 1 : 0;
  return {.data = {{"x", x}, {"y", y}}, .size = 16, .shuffle = true};
}

int train(const std::filesystem::path& logdir, const std::string& scene) {
  const auto workers = std::make_shared<MpiWorkers>();
  const std::vector<int> preempting{SIGTERM, SIGUSR1};
  const SignalScope signals({.signals = preempting});
  Graph graph({.seed = static_cast<std::uint64_t>(workers->rank())});
  const auto befalls = [&](const char* what) {
    return scene == what && workers->rank() == workers->size() - 1 && graph.step() == 37;
  };

  const Node x = graph.add(Tripwire([&] {
                             if (befalls("fail-in-run")) throw Error("planted");
                             if (befalls("diverge-in-run")) throw NanLossError("planted");
                             if (befalls("slow") || befalls("await-signal")) {
                               fmt::print("awaiting a signal\n");
                               std::fflush(stdout);
                               while (signals.caught() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
                             }
                             if (befalls("slow")) std::this_thread::sleep_for(std::chrono::seconds(3));
                           }),
                           {graph.placeholder<float>("x", {-1, 4})});
  Node hidden = tanh(dense(x, 8, "fc1"));
  if (scene == "dropout") hidden = batch_norm(dropout(hidden, 0.2), "norm");
  const Node logits = dense(hidden, 2, "fc2");
  const Node loss = named(mean(softmax_cross_entropy(logits, graph.placeholder<std::int64_t>("y", {-1}))), "loss");
  const Node train_op = Momentum({.learning_rate = 0.05}).minimize(loss, {.transform = average_gradients(workers)});

  const Seconds patience(scene.ends_with("-in-run") ? 0.5 : 60);
  Trainer trainer(graph, train_op, {.max_epoch = 5, .session = {.workers = workers, .worker_patience = patience}});
  trainer.add(Batches(examples()));
  trainer.add<InferenceRunner>(
      {.input = examples(), .names = {"loss"}, .scores = {RocAuc({.scores = logits, .labels = "y"})}});
  trainer.add<CallbackFactory>({.trigger_step =
                                    [&](SessionRunContext<>& context) {
                                      if (befalls("stop")) context.request_stop("planted");
                                      if (befalls("signal")) std::raise(SIGTERM);
                                      if (befalls("fail")) throw Error("planted");
                                      if (scene == "dropout") context.clock().sleep_for(std::chrono::milliseconds(10));
                                    },
                                .chief_only = false});
  std::int64_t sent = 0;
  trainer.add<CallbackFactory>({.trigger_step = [&] {
    for (int i = 0; i < 1000 && graph.step() == 1 && scene == "tags"; ++i)
      trainer.metrics().scalar(fmt::format("once/{}", i), i);
    const std::int64_t before = std::exchange(sent, workers->bytes_sent());
    if (graph.step() == 3) fmt::print("a plain step sent {} bytes\n", sent - before);
  }});
  add_defaults(
      trainer,
      {.logdir = logdir, .summary_every = {.steps = 5}, .checkpoint_every = {.steps = 7}, .signals = preempting});

  const auto report = [&] {
    fmt::print("worker {} ended: {} at step {}\n", workers->rank(), to_string(trainer.outcome().reason),
               trainer.outcome().step);
    std::fflush(stdout);
    // The first worker to exit with an error has mpirun kill the others.
    std::string nothing;
    for (int from = 0; from < workers->size(); ++from) workers->broadcast(nothing, from);
  };
  try {
    trainer.train();
  } catch (const Error& error) {
    fmt::print("error: {}\n", error.what());
  }
  report();
  if (trainer.outcome().ok() && workers->rank() == 0) save_weights(graph, logdir / "final.safetensors");
  return trainer.outcome().exit_code();
}

/// `logdir` is a copy of the run that the release stopped.
int resume_stored(const std::filesystem::path& logdir) {
  const stored::Launch launch{.logdir = logdir, .workers = std::make_shared<MpiWorkers>()};
  if (!stored::train_on_workers(launch).ok()) return 1;
  if (launch.workers->rank() != 0) return 0;
  const stored::Differences differences = stored::differences_from_release("mpi", launch);
  for (const std::string& difference : differences) fmt::print("{}\n", difference);
  fmt::print("{} differences from the release\n", differences.size());
  return 0;
}

/// MPI is started as a program without threads would, and is then misused.
int misuse() {
  MPI_Init(nullptr, nullptr);
  {
    MpiWorkers workers;
    const auto say = [&](const char* what, const std::function<void()>& call) {
      try {
        call();
      } catch (const Error& error) {
        if (workers.rank() == 0) fmt::print("{}: {}\n", what, error.what());
      }
    };
    std::string bytes;
    say("no such worker", [&] { workers.broadcast(bytes, 99); });
    say("no communicator", [] { MpiWorkers(MPI_Comm{MPI_COMM_NULL}).size(); });
    std::thread([&] { say("second thread", [&] { workers.broadcast(bytes, 0); }); }).join();
    Graph graph;
    MonitoredSession(graph, {.threads = 2, .workers = {&workers, [](Workers*) {}}}).close();
  }
  return MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  if (std::string(argv[2]) == "misuse") return misuse();
  return std::string(argv[2]) == "stored" ? resume_stored(argv[1]) : train(argv[1], argv[2]);
} catch (const tenter::Error& error) {
  fmt::print("error: {}\n", error.what());
  return 1;
}
