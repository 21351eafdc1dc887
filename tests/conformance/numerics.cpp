#include "numerics.hpp"

#include <array>
#include <cmath>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "tenter/core/session.hpp"
#include "tenter/graph.hpp"

namespace conformance {
namespace numerics {

using namespace tenter;
using nlohmann::json;
using Nodes = std::map<std::string, Node>;

Shape shape_of(const json& sizes) { return Shape(sizes.get<std::vector<std::int64_t>>()); }

Tensor tensor_of(const json& spec) {
  const Shape shape = shape_of(spec.at("shape"));
  if (spec.value("dtype", "") == "int") return Tensor::of(shape, spec.at("data").get<std::vector<std::int64_t>>());
  return Tensor::of(shape, spec.at("data").get<std::vector<double>>());
}

/// `want` is a tensor, or a number or flat list whose shape was not recorded.
void compare(const std::string& what, const Tensor& got, const json& want, double tolerance) {
  if (want.is_object() && got.shape() != shape_of(want.at("shape"))) {
    throw std::runtime_error(
        fmt::format("{}: got the shape {}, want {}", what, to_string(got.shape()), want.at("shape").dump()));
  }
  const json numbers = want.is_object() ? want.at("data") : want.is_array() ? want : json::array({want});
  if (got.size() != std::ssize(numbers)) {
    throw std::runtime_error(fmt::format("{}: got {} numbers, want {}", what, got.size(), numbers.size()));
  }
  for (std::int64_t i = 0; i < got.size(); ++i) {
    const double number = numbers[i];
    if (std::abs(got.at(i) - number) <= tolerance * (1 + std::abs(number))) continue;
    throw std::runtime_error(fmt::format("{}[{}]: got {}, want {}", what, i, got.at(i), number));
  }
}

Node build_op(const std::string& op, const json& attrs, const Nodes& in) {
  const auto pair = [&](const char* key) { return attrs.at(key).get<std::array<std::int64_t, 2>>(); };
  const auto padding = [&] { return attrs.at("padding") == "SAME" ? Padding::same : Padding::valid; };
  const auto list = [&](const char* key) { return attrs.at(key).get<std::vector<int>>(); };
  if (op == "matmul") return matmul(in.at("a"), in.at("b"), {attrs.at("transpose_a"), attrs.at("transpose_b")});
  if (op == "add") return in.at("a") + in.at("b");
  if (op == "sub") return in.at("a") - in.at("b");
  if (op == "mul") return in.at("a") * in.at("b");
  if (op == "div") return in.at("a") / in.at("b");
  if (op == "sparse_softmax_cross_entropy") return softmax_cross_entropy(in.at("logits"), in.at("labels"));
  if (op == "sigmoid_cross_entropy") return sigmoid_cross_entropy(in.at("logits"), in.at("labels"));
  if (op == "concat") {
    std::vector<Node> parts;
    for (std::size_t i = 0; i < in.size(); ++i) parts.push_back(in.at("x" + std::to_string(i)));
    return tenter::concat(parts, attrs.at("axis"));
  }
  const Node x = in.at("x");
  if (op == "relu") return relu(x);
  if (op == "sigmoid") return sigmoid(x);
  if (op == "tanh") return tanh(x);
  if (op == "gelu") return gelu(x, {.approximate = attrs.at("approximate")});
  if (op == "exp") return exp(x);
  if (op == "square") return square(x);
  if (op == "log") return log(x);
  if (op == "sqrt") return sqrt(x);
  if (op == "reduce_sum") return sum(x, list("axes"), {.keep_dims = attrs.at("keepdims")});
  if (op == "reduce_mean") return mean(x, list("axes"), {.keep_dims = attrs.at("keepdims")});
  if (op == "reduce_max") return max(x, list("axes"), {.keep_dims = attrs.at("keepdims")});
  if (op == "softmax") return softmax(x);
  if (op == "log_softmax") return log_softmax(x);
  if (op == "reshape") return reshape(x, shape_of(attrs.at("shape")));
  if (op == "transpose") return transpose(x, list("perm"));
  if (op == "slice") return slice(x, shape_of(attrs.at("begin")), shape_of(attrs.at("size")));
  if (op == "gather") return gather(x, in.at("indices"), attrs.at("axis"));
  if (op == "conv2d") return conv2d(x, in.at("filter"), {pair("strides"), padding()});
  if (op == "max_pool") return max_pool(x, {pair("window"), pair("strides"), padding()});
  if (op == "avg_pool") return avg_pool(x, {pair("window"), pair("strides"), padding()});
  if (op == "layer_norm") return layer_norm(x, in.at("gamma"), in.at("beta"), {.epsilon = attrs.at("epsilon")});
  if (op == "batch_norm") return batch_norm(x, in.at("gamma"), in.at("beta"), {.epsilon = attrs.at("epsilon")});
  throw std::runtime_error("unknown op '" + op + "'");
}

void replay_op(const json& test_case, Graph& graph, const Nodes& in, double tolerance) {
  Session session(graph);
  const auto check = [&](const std::string& what, Node node, const json& want) {
    compare(what, session.run(node)[0], want, tolerance);
  };
  const Node output = build_op(test_case.at("op"), test_case.at("attrs"), in);
  check("output", output, test_case.at("output"));
  const Node objective = sum(output * graph.constant(tensor_of(test_case.at("cotangent"))));
  for (const auto& grad : test_case.at("grads").items()) {
    check("the gradient of " + grad.key(), gradients(objective, {in.at(grad.key())})[0], grad.value());
  }
  if (test_case.contains("batch_mean")) {
    const Moments moments = batch_moments(in.at("x"));
    check("batch_mean", moments.mean, test_case.at("batch_mean"));
    check("batch_variance", moments.variance, test_case.at("batch_variance"));
  }
}

Node build_update(const std::string& name, const json& attrs, Node loss, const MinimizeOptions& options) {
  const double rate = attrs.at("learning_rate");
  if (name == "sgd") return Sgd({rate}).minimize(loss, options);
  if (name == "momentum" || name == "nesterov") {
    return Momentum({rate, attrs.at("momentum"), name == "nesterov"}).minimize(loss, options);
  }
  if (name == "rmsprop") {
    return RmsProp({rate, attrs.at("decay"), attrs.at("momentum"), attrs.at("epsilon")}).minimize(loss, options);
  }
  if (name == "adam")
    return Adam({rate, attrs.at("beta1"), attrs.at("beta2"), attrs.at("epsilon")}).minimize(loss, options);
  throw std::runtime_error("unknown optimizer '" + name + "'");
}

void replay_optimizer(const json& test_case, Graph& graph, const Nodes& in, double tolerance) {
  const json& attrs = test_case.at("attrs");
  const std::vector<Node> variables{in.at("w"), in.at("b")};
  const Node loss = mean(square(matmul(in.at("x"), in.at("w")) + in.at("b") - in.at("y")));
  const std::vector<Node> grads = gradients(loss, variables);
  const Node norm = sqrt(sum(square(grads[0])) + sum(square(grads[1])));
  const Node update = build_update(test_case.at("optimizer"), attrs, loss,
                                   {.variables = variables, .clip_norm = attrs.value("clip_norm", 0.0)});
  Session session(graph);
  for (const json& step : test_case.at("steps")) {
    const std::string at = fmt::format("step {}: ", graph.step() + 1);
    const auto values = session.run({loss, norm, update});
    compare(at + "loss", values[0], step.at("loss"), tolerance);
    if (step.contains("grad_norm")) compare(at + "grad_norm", values[1], step.at("grad_norm"), tolerance);
    for (const Node variable : variables) {
      compare(at + variable.name(), graph.value(variable), step.at(variable.name()), tolerance);
    }
  }
}

}  // namespace numerics

void replay_numerics_case(const nlohmann::json& test_case, double default_tolerance) {
  const double tolerance = test_case.value("tolerance", default_tolerance);
  tenter::Graph graph;
  numerics::Nodes inputs;
  for (const auto& input : test_case.at("inputs").items()) {
    inputs[input.key()] = graph.variable(input.key(), numerics::tensor_of(input.value()));
  }
  const std::string kind = test_case.at("kind");
  if (kind == "op") return numerics::replay_op(test_case, graph, inputs, tolerance);
  if (kind == "optimizer") return numerics::replay_optimizer(test_case, graph, inputs, tolerance);
  throw std::runtime_error("unknown kind '" + kind + "'");
}

}  // namespace conformance
