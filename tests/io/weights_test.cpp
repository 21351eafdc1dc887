#include "tenter/io/weights.hpp"

#include <Eigen/Core>
#include <numeric>

#include "support/scores.hpp"
#include "tenter/graph/layers/dense.hpp"
#include "tenter/stock/save/model_saver.hpp"

namespace weights_test {
using namespace tenter;
using namespace support;
using Names = std::vector<std::string>;

/// One layer "fc" from 2 inputs to `units`.
struct Model {
  explicit Model(std::int64_t units) : y(dense(graph.placeholder<float>("x", {-1, 2}), units, "fc")) {}
  Tensor predict() { return Session(graph).run(y, {{"x", Tensor::of<float>({1, 2}, {1, 10})}}).tensor(); }

  Graph graph;
  Node y;
};

BACKEND_TEST("weights alone start at step 0, from their own file or a checkpoint, and a checkpoint outranks them", "") {
  const TempDir dir;
  const auto train = [&](Rig<TestType>& rig, const char* logdir, std::int64_t max_epoch) {
    Trainer trainer(rig.backend, "train", rig.epochs(max_epoch, 5));
    trainer.template add<ModelSaver>({.logdir = dir / logdir});
    return trainer.train().step;
  };
  Rig<TestType> first;
  train(first, "first", 2);
  save_weights(first.backend, dir / "new/weights.safetensors");
  CHECK(read_safetensors(dir / "new/weights.safetensors") == StateDict{{"w", 10.0}});

  Rig<TestType> warm;
  const auto source = dir / GENERATE("new/weights.safetensors", "first/checkpoints/step-10.safetensors");
  const WeightsReport report = load_weights(warm.backend, source);
  CHECK(report.loaded == Names{"w"});
  CHECK(report.unused.empty());
  CHECK(train(warm, "second", 1) == 5);
  CHECK(warm.weight() == 15);

  Rig<TestType> resumed;
  load_weights(resumed.backend, source);
  train(resumed, "second", 2);
  CHECK(resumed.weight() == 20);
}

TEST_CASE("a square PyTorch weight loads only once its layout is stated") {
  const TempDir dir;
  write_safetensors(dir / "torch", {{"fc.weight", Tensor::of<double>({2, 2}, {1, 2, 3, 4})},
                                    {"fc.bias", Tensor::of<float>({2}, {100, 200})}});
  LoadWeightsOptions options{.rename = {{"*.weight", "*/weights"}, {"*.*", "*/*"}}};
  Model model(2);
  CHECK_ERROR(load_weights(model.graph, dir / "torch", options), ValueError, "'fc.weight' is square");
  options.transpose = {"*.weight"};
  load_weights(model.graph, dir / "torch", options);
  CHECK(model.predict() == Tensor::of<float>({1, 2}, {121, 243}));
  options.keep_layout = {"fc.weight"};
  load_weights(model.graph, dir / "torch", options);
  CHECK(model.predict() == Tensor::of<float>({1, 2}, {131, 242}));
}

TEST_CASE("a PyTorch filter is transposed to height, width, in and out") {
  const TempDir dir;
  Tensor filter(DType::float64, {2, 3, 4, 5});
  std::iota(filter.mutable_values<double>().begin(), filter.mutable_values<double>().end(), 0.0);
  write_safetensors(dir / "torch", {{"conv.weight", filter}});
  Graph graph;
  const Node weights = graph.variable("conv/weights", Tensor(DType::float64, {4, 5, 3, 2}));
  LoadWeightsOptions options{.rename = {{"*.weight", "*/weights"}}};
  CHECK_ERROR(load_weights(graph, dir / "torch", options), ValueError, "see the option 'transpose'");
  options.transpose = {"*.weight"};
  load_weights(graph, dir / "torch", options);
  std::vector<double> expected;
  for (int tap = 0; tap < 20; ++tap) {
    for (const int first : {0, 60, 20, 80, 40, 100}) expected.push_back(first + tap);
  }
  CHECK(graph.value(weights) == Tensor::of({4, 5, 3, 2}, expected));
}

TEST_CASE("a PyTorch filter that fits either way loads only once its layout is stated") {
  const TempDir dir;
  const Tensor filter(DType::float32, {3, 3, 3, 3});
  write_safetensors(dir / "torch", {{"conv.weight", filter}});
  Graph graph;
  graph.variable("conv/weights", filter);
  CHECK_ERROR(load_weights(graph, dir / "torch", {.rename = {{"*.weight", "*/weights"}}}), ValueError, "is square");
}

TEST_CASE("a Loop's matrix takes a transposed PyTorch weight") {
  const TempDir dir;
  write_safetensors(dir / "torch", {{"fc.weight", Tensor::of<float>({3, 2}, {1, 2, 3, 4, 5, 6})}});
  Loop loop;
  Eigen::MatrixXd weights(2, 3);
  weights.setZero();
  track(loop, "w", weights);
  CHECK_ERROR(load_weights(loop, dir / "torch", {.rename = {{"fc.weight", "w"}}}), ValueError,
              "'fc.weight' gives float64 [3, 2], but 'w' is float64 [2, 3]; see the option 'transpose'");
  load_weights(loop, dir / "torch", {.rename = {{"fc.weight", "w"}}, .transpose = {"*"}});
  CHECK(Tensor(weights) == Tensor::of<double>({2, 3}, {1, 3, 5, 2, 4, 6}));
}

TEST_CASE("unmatched names are reported, and an error leaves the model as it was") {
  const TempDir dir;
  const auto file = dir / "weights";
  write_safetensors(file, {{"fc/bias", Tensor::of<float>({1}, {5})}, {"fc/weight", 1.0F}, {"head/w", 1.0F}});
  Model model(1);
  const Tensor before = model.predict();
  CHECK_ERROR(load_weights(model.graph, file), NotFoundError, "first 'fc/weights' (did you mean 'fc/weight'?)");
  CHECK_ERROR(load_weights(model.graph, file, {.skip = {"haed/*"}}), NotFoundError, "'haed/*' matches nothing");
  CHECK_ERROR(load_weights(model.graph, file, {.rename = {{"head/w", "*"}}}), ValueError, "more stars");
  CHECK_ERROR(load_weights(model.graph, file, {.rename = {{"head/w", "fc/bias"}}}), ValueError, "both 'fc/bias' and");
  CHECK_ERROR(load_weights(model.graph, file, {.rename = {{"head/w", "fc/weights"}}}), ValueError, "float32 []");
  CHECK(model.predict() == before);

  const WeightsReport report = load_weights(model.graph, file, {.skip = {"head/*"}, .allow_missing = true});
  CHECK(report.loaded == Names{"fc/bias"});
  CHECK(report.missing == Names{"fc/weights"});
  CHECK(report.unused == Names{"fc/weight"});
  CHECK(model.predict().scalar() == Approx(before.scalar() + 5));
  CHECK_ERROR(load_weights(model.graph, file, {.skip = {"fc/*"}}), ValueError, "no place for 'head/w'");
  CHECK(load_weights(model.graph, file, {.skip = {"fc/*"}, .allow_unused = true}).loaded.empty());
}

TEST_CASE("weights are not taken from a damaged checkpoint, nor saved from a model that has none") {
  const TempDir dir;
  detail::write_checkpoint(dir / "checkpoint", {{"w", 1.0}});
  std::string contents = read_file(dir / "checkpoint");
  contents[contents.size() - 6] ^= 1;
  write_file(dir / "checkpoint", contents);
  Rig<Loop<>> rig;
  CHECK_ERROR(load_weights(rig.backend, dir / "checkpoint"), DataLossError, "checksum");
  CHECK_ERROR(save_weights(Loop(), dir / "weights"), ValueError, "the model has no weights");
}

}  // namespace weights_test
