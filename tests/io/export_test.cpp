// What `export_onnx` and `save_weights` refuse, and which weights they write. integration/onnx_test.py runs the models.
#include "graph/helpers.hpp"
#include "support/temp_dir.hpp"
#include "tenter/tenter.hpp"

namespace export_test {
using namespace graph_helpers;
using namespace support;

TEST_CASE("a model that cannot be exported is named, and leaves no file") {
  const TempDir dir;
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, 2});
  const auto write = [&](const std::vector<Node>& outputs) {
    export_onnx(dir / "new/model.onnx", {.inputs = {x}, .outputs = outputs});
  };
  CHECK_ERROR(write({}), ValueError, "'outputs' is empty");
  CHECK_ERROR(write({x + graph.placeholder<float>("y")}), ValueError, "need the placeholder 'y'");
  CHECK_ERROR(write({relu(graph.add(Custom({}), {x}, "mine"))}), ValueError, "'mine' (custom) has no ONNX form");
  CHECK_ERROR(write({elementwise("twice", x, [](auto v) { return 2 * v; })}), ValueError, "'twice' (twice) has no");
  CHECK_ERROR(write({x + random_normal(x, {-1, 2})}), ValueError, "use it only in where(graph.training(), ...)");
  CHECK_ERROR(write({x, x}), ValueError, "'outputs' lists 'x' twice");
  CHECK_ERROR(write({group({x})}), ValueError, "is an update");
  Graph other;
  CHECK_ERROR(write({x, other.constant(2)}), ValueError, "another graph");
  CHECK_ERROR(write({graph.training()}), ValueError, "the training flag");
  const Node images = graph.placeholder<float>("images", {-1, -1, -1, 1});
  CHECK_ERROR(write({max_pool(images, {.strides = {4, 4}, .padding = Padding::same})}), ValueError,
              "'max_pool' (max_pool): with Padding::same and a stride");
  const auto itself = [](OnnxBuilder& onnx, auto, Node out) { return onnx.add("Neg", {out}); };
  CHECK_ERROR(write({elementwise("loop", x, std::negate(), {}, itself)}), ValueError, "none of its inputs");

  const Node w = graph.variable("w", 1.0F);
  for (const float value : {NAN, INFINITY}) {
    graph.set_value(w, value);
    CHECK_ERROR(write({x * w}), ValueError, "'w' is not finite");
  }
  const Tensor part(DType::uint8, {1 << 24});
  std::vector<Node> parts(128);
  for (Node& each : parts) each = graph.constant(part);
  CHECK_ERROR(write({concat(parts)}), ValueError, "holds under 2 GB");
  CHECK(std::filesystem::is_empty(dir.path()));

  write({x + graph.variable("mask", floats({2}, {0, -INFINITY}))});
  CHECK(std::filesystem::exists(dir / "new/model.onnx"));
}

TEST_CASE("a very deep model is exported") {
  const TempDir dir;
  Graph graph;
  const Node x = graph.placeholder<float>("x");
  Node y = x;
  for (int i = 0; i < 20'000; ++i) y = tanh(y);
  export_onnx(dir / "model.onnx", {.inputs = {x}, .outputs = {y}});
  CHECK_THAT(read_file(dir / "model.onnx"), has(y.name()));
}

TEST_CASE("an export holds the weights that are scored") {
  const TempDir dir;
  Graph graph;
  const Node w = graph.variable("w", 0.0F);
  const Node y = square(w - 8);
  const auto exported = [&] {
    export_onnx(dir / "model.onnx", {.outputs = {y}});
    return read_file(dir / "model.onnx");
  };
  std::string amid;
  Trainer trainer(graph, Sgd({.learning_rate = 0.25}).minimize(y), {.max_steps = 2});
  trainer.add(WeightAverage({.equal_weight = true}));
  trainer.add(AtEndHook<>({.function = [&](auto& context) {
    const auto scope = context.evaluation_scope();
    amid = exported();
  }}));
  trainer.train();
  const std::string after = exported();
  graph.set_value(w, 5);  // the mean of 4 and 6
  CHECK(after == exported());
  CHECK(amid == after);
  graph.set_value(w, 6);
  CHECK(after != exported());
}

TEST_CASE("save_weights undoes the renames and transposes of load_weights") {
  const TempDir dir;
  const auto build = [](Graph& graph) {
    dense(dense(conv2d(graph.placeholder<float>("x", {-1, 5, 5, 4}), 5, "conv", {.window = {2, 3}}), 5, "square"), 2,
          "head");
  };
  Graph graph({.seed = 1});
  build(graph);
  const auto path = dir / "w.safetensors";
  save_weights(graph, path,
               {.rename = {{"*/weights", "*.weight"}, {"*/bias", "*.bias"}},
                .transpose = {"*/weights"},
                .metadata = {{"by", "me"}}});
  CHECK(SafetensorsReader(path).read("conv.weight").shape() == Shape{5, 4, 2, 3});
  CHECK(SafetensorsReader(path).metadata().at("by") == "me");
  Graph other({.seed = 2});
  build(other);
  load_weights(other, path, {.rename = {{"*.weight", "*/weights"}, {"*.bias", "*/bias"}}, .transpose = {"*.weight"}});
  CHECK(state_of(other) == state_of(graph));

  save_weights(graph, path, {.skip = {"conv*", "*/bias"}, .transpose = {"*"}, .keep_layout = {"head/*"}});
  CHECK(SafetensorsReader(path).names().size() == 2);
  CHECK(SafetensorsReader(path).read("head/weights").shape() == Shape{5, 2});
  save_weights(graph, path, {.metadata = {{"format", "mlx"}}});
  CHECK(SafetensorsReader(path).metadata().at("format") == "mlx");

  const auto refused = dir / "refused";
  CHECK_ERROR(save_weights(graph, refused, {.rename = {{"*/weights", "*.weight"}}}), ValueError,
              "'square/weights' is square");
  CHECK_ERROR(save_weights(graph, refused, {.rename = {{"*/bias", "bias"}}}), ValueError, "would be saved as 'bias'");
  CHECK_ERROR(save_weights(graph, refused, {.transpose = {"*.weight"}}), NotFoundError, "matches nothing");
  CHECK_ERROR(save_weights(graph, refused, {.skip = {"*"}}), ValueError, "leaves no weight");
  CHECK(!std::filesystem::exists(refused));
}

}  // namespace export_test
