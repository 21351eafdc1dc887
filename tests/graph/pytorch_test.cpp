#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "graph/helpers.hpp"

namespace pytorch_test {
using namespace graph_helpers;
using Nodes = const std::vector<Node>&;

Tensor tensor_of(const nlohmann::json& record) {
  const Shape shape(record.at("shape").get<std::vector<std::int64_t>>());
  if (record.at("integers")) return Tensor::of(shape, record.at("values").get<std::vector<std::int64_t>>());
  return Tensor::of(shape, record.at("values").get<std::vector<double>>());
}

const std::map<std::string, Node (*)(Nodes)> ops = {
    {"sin", [](Nodes x) { return sin(x[0]); }},
    {"cos", [](Nodes x) { return cos(x[0]); }},
    {"softplus", [](Nodes x) { return softplus(x[0]); }},
    {"gelu", [](Nodes x) { return gelu(x[0]); }},
    {"tanh_gelu", [](Nodes x) { return gelu(x[0], {.approximate = true}); }},
    {"clip", [](Nodes x) { return clip(x[0], -0.5, 1); }},
    {"cube", [](Nodes x) { return pow(x[0], 3); }},
    {"pow", [](Nodes x) { return pow(x[0], x[1]); }},
    {"huber", [](Nodes x) { return huber(x[0], x[1], 0.5); }},
    {"one_hot", [](Nodes x) { return x[0] * one_hot(x[1], 3, x[0].dtype()); }},
    {"take_along", [](Nodes x) { return take_along(x[0], x[1], 0); }},
    {"take_one", [](Nodes x) { return take_along(x[0], x[1]); }},
    {"pad",
     [](Nodes x) {
       return pad(x[0], {{1, 0}, {0, 2}}, 7);
     }},
    {"matmul", [](Nodes x) { return matmul(x[0], x[1]); }},
    {"layer_norm", [](Nodes x) { return layer_norm(x[0], x[1], x[2]); }},
    {"attention", [](Nodes x) { return attention(x[0], x[1], x[2], {.heads = 2}); }},
    {"causal", [](Nodes x) { return attention(x[0], {.heads = 2, .causal = true}); }},
    {"masked", [](Nodes x) { return attention(x[0], x[1], x[2], {.heads = 2, .mask = greater(x[3], 0)}); }},
    {"masked_causal", [](Nodes x) { return attention(x[0], {.heads = 2, .causal = true, .mask = greater(x[1], 0)}); }},
    {"ignore", [](Nodes x) { return softmax_cross_entropy(x[0], x[1], {.ignore = -100}); }},
    {"ignore_mean",
     [](Nodes x) { return weighted_mean(softmax_cross_entropy(x[0], x[1], {.ignore = -100}), not_equal(x[1], -100)); }},
    {"weighted_mean", [](Nodes x) { return weighted_mean(x[0], x[1], {1}); }},
    {"where", [](Nodes x) { return where(greater(x[0], 0), x[1], x[2]); }},
    {"unit_axes", [](Nodes x) { return expand_dims(squeeze(x[0], 1), -1); }},
    {"slice",
     [](Nodes x) {
       return slice(x[0], {-1, 0, -3}, {1, -2, 2});
     }},
    {"nearest",
     [](Nodes x) {
       return upsample(x[0], {.factors = {2, 3}});
     }},
    {"bilinear",
     [](Nodes x) {
       return upsample(x[0], {.factors = {3, 2}, .bilinear = true});
     }},
    {"tied", [](Nodes x) {
       const Node labels = gather(x[1], x[1].graph().constant(ints({3}, {2, 1, 0})));
       return softmax_cross_entropy(matmul(gather(x[0], x[1]), x[0], {.transpose_b = true}), labels);
     }}};

TEST_CASE("values and gradients equal those recorded from PyTorch, on every kernel set") {
  const auto cases =
      nlohmann::json::parse(std::ifstream(TENTER_SOURCE_DIR "/tests/graph/data/pytorch.json")).at("cases");
  REQUIRE(cases.size() == ops.size());
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const double tolerance = dtype == DType::float32 ? 2e-5 : 1e-9;
  for (const auto& [name, op] : ops) {
    const nlohmann::json& recorded = cases.at(name);
    Graph graph;
    std::vector<Node> inputs;
    std::vector<Node> floating;
    for (const auto& input : recorded.at("inputs")) {
      const Node node = graph.constant(tensor_of(input));
      inputs.push_back(input.at("integers") ? node : floating.emplace_back(cast(node, dtype)));
    }
    const Node result = op(inputs);
    Tensor weights(DType::float64, result.shape());
    for (std::int64_t i = 0; i < weights.size(); ++i) weights.mutable_values<double>()[i] = static_cast<double>(i + 1);
    const std::vector<Node> slopes = gradients(mean(result * cast(graph.constant(weights), dtype)), floating);
    for (const auto set : usable_kernel_sets()) {
      INFO(name << " on " << name_of(set));
      detail::notes(graph).kernels = set;
      CHECK(largest_difference(evaluate(result), tensor_of(recorded.at("result"))) < tolerance);
      for (std::size_t i = 0; i < slopes.size(); ++i) {
        CHECK(largest_difference(evaluate(slopes[i]), tensor_of(recorded.at("gradients").at(i))) < tolerance);
      }
    }
  }
}

}  // namespace pytorch_test
