// For onnx_test.py: exports small models, and says what tenter computes for them and for the examples' models.
//
//   onnx_driver ops FOLDER               writes NAME.onnx and NAME.SIZE.safetensors, which holds inputs and outputs
//   onnx_driver MODEL WEIGHTS IN OUT     the logits of mlp, cnn, gpt or text for the tensor "input" of the file IN
#include <random>
#include <tenter/tenter.hpp>

#include "../../examples/fashion_mnist/model.hpp"
#include "../../examples/language_model/model.hpp"
#include "../../examples/text_classifier/model.hpp"

using namespace tenter;

namespace {

using Nodes = std::vector<Node>;

/// Floats lie in (-2, 2), integers are 0 to 2, and each open size is `open`, or one more with each further axis.
Tensor noise(Node node, std::int64_t open, std::mt19937& random) {
  Shape shape = node.shape();
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 0) shape[axis] = open + static_cast<std::int64_t>(axis);
  }
  Tensor tensor(node.dtype(), shape);
  dispatch(node.dtype(), [&]<class T>(T) {
    for (T& value : tensor.mutable_values<T>()) {
      value = std::is_floating_point_v<T> ? static_cast<T>(static_cast<double>(random()) * 0x1p-30 - 2)
                                          : static_cast<T>(random() % 3);
    }
  });
  return tensor;
}

struct Case {
  Node input(const Shape& shape, DType dtype = DType::float32) {
    return inputs.emplace_back(graph.placeholder("in" + std::to_string(inputs.size()), dtype, shape));
  }
  Feeds<> feeds(std::int64_t open, StateDict& fed) {
    Feeds<> all;
    for (const Node node : inputs) all.add(node, fed[node.name()] = noise(node, open, random));
    return all;
  }
  /// Moves weights and running statistics off their starting values.
  void train(Node y) {
    const Node op = Adam({.learning_rate = 0.05}).minimize(mean(square(y - 1)));
    StateDict fed;
    for (int step = 0; step < 3; ++step) Session(graph).run(op, feeds(4, fed));
  }

  Graph graph;
  Nodes inputs;
  std::mt19937 random{1};
};

struct Cube final : Op {
  Shape shape(std::span<const Shape> in) const override { return in[0]; }
  void compute(const Inputs& in, Tensor& out) const override {
    for (std::int64_t i = 0; i < out.size(); ++i)
      out.mutable_values<float>()[i] = std::pow(in[0].values<float>()[i], 3.0F);
  }
  OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx.add("Pow", {in[0], onnx.constant(3.0F)});
  }
};

Nodes functions(Case& c) {
  const Node x = c.input({-1, 3});
  const Node y = c.input({3});
  const Node positive = abs(x) + 0.1;
  return {x + y,
          x - y,
          -x,
          x * y,
          y / positive,
          relu(x),
          sigmoid(x * 20),
          tanh(x),
          softplus(x * 60),
          exp(x),
          log(positive),
          sqrt(positive),
          square(x),
          gelu(x),
          gelu(x, {.approximate = true}),
          sin(x),
          cos(x),
          pow(positive, y),
          pow(x, 3),
          maximum(x, y),
          minimum(x, 0.5),
          clip(x, -1, 0.5),
          huber(x, y, 0.7)};
}

Nodes dtypes(Case& c) {
  Nodes out;
  const Node condition = c.input({-1, 1}, DType::boolean);
  constexpr DType all[] = {DType::float32, DType::float64, DType::int64, DType::uint8, DType::boolean};
  for (const DType dtype : all) {
    const Node a = c.input({-1, 4}, dtype);
    const Node b = c.input({4}, dtype);
    out.insert(out.end(), {equal(a, b), not_equal(a, b), less(a, b), less_equal(a, b), greater(a, b),
                           greater_equal(a, b), where(condition, a, b), max(a, {1}), argmax(a), argmax(a, 0),
                           pad(a, {{1, 0}, {0, 2}}, 1), concat({a, a}, 1), transpose(a)});
    for (const DType other : all) out.push_back(named(cast(a, other), fmt::format("cast{}", out.size())));
    if (dtype == DType::int64 || dtype == DType::float64) out.insert(out.end(), {a * b - a + 2, sum(a, {0})});
  }
  const Node wild = c.inputs[1] * 300 + c.graph.constant(Tensor::of<float>({4}, {0, NAN, INFINITY, -INFINITY}));
  out.insert(out.end(), {cast<std::uint8_t>(wild), cast<float>(cast<std::int64_t>(wild))});
  return out;
}

Nodes reductions(Case& c) {
  const Node x = c.input({-1, -1, 3});
  const Node mask = c.input({-1, -1}, DType::boolean);
  const auto [center, variance] = batch_moments(x);
  return {sum(x),
          sum(x, {0, 2}, {.keep_dims = true}),
          mean(x),
          mean(x, {-2}),
          sum(sum(x)),
          max(x),
          max(x, {1}, {.keep_dims = true}),
          softmax(x),
          log_softmax(x),
          center,
          variance,
          weighted_mean(x, expand_dims(mask, -1), {1}),
          weighted_mean(sum(x, {2}), mask),
          layer_norm(x, c.input({3}), c.input({3}), {.epsilon = 0.1}),
          batch_norm(x, c.input({3}), c.input({3}))};
}

Nodes shapes(Case& c) {
  const Node x = c.input({-1, -1, 4});
  const Node indices = c.input({-1, -1}, DType::uint8);
  return {reshape(x, {-1, 2}),
          flatten(c.input({-1, 2, 3})),
          expand_dims(x, 0),
          squeeze(expand_dims(x, -2), 2),
          transpose(x, {1, 2, 0}),
          transpose(sum(x)),
          slice(x, {0, 1, 1}, {-1, -1, 2}),
          slice(x, {-1, -2, -3}, {1, 1, -2}),
          slice(x, {0, 0, 0}, {1, -2, 0}),
          slice(x, {0, 0, 0}, {-1, -2, -1}),
          concat({x, x * 2, x}, 1),
          gather(c.input({3, 2}), indices),
          gather(x, c.input({2}, DType::int64), 2),
          take_along(x, indices),
          take_along(x, c.input({-1, -1, 2}, DType::int64)),
          one_hot(indices, 3),
          one_hot(indices, 5, DType::boolean),
          stop_gradient(x),
          histogram_summary("h", x),
          x,
          c.graph.constant(1.5),
          c.graph.variable("kept", 3)};
}

Nodes products(Case& c) {
  const Node x = c.input({-1, 3, 3});
  const Node w = c.input({3, 3});
  return {matmul(x, w), matmul(w, x, {.transpose_a = true}), matmul(x, x, {.transpose_b = true}),
          matmul(w, w, {.transpose_a = true, .transpose_b = true})};
}

Nodes attentions(Case& c) {
  const Node together = c.input({-1, -1, 12});
  const Node mask = c.input({-1, -1}, DType::boolean);
  const Node keys = c.input({-1, -1, 4});
  const Node queries = c.input({-1, 2, 4});
  Nodes out;
  for (const bool causal : {false, true}) {
    for (const Node each : {Node(), mask, less(sum(keys, {2}), -2)}) {
      const AttentionOptions options{.heads = 2, .causal = causal, .mask = each};
      out.insert(out.end(), {attention(together, options), attention(queries, keys, keys * 2, options)});
    }
  }
  return out;
}

Nodes windows(Case& c) {
  const Node open = pad(c.input({-1, -1, -1, 2}), {{0, 0}, {1, 1}, {0, 0}, {0, 0}}, -1);
  const Node fixed = c.input({-1, 8, 7, 2});
  Nodes out{upsample(open), upsample(open, {.factors = {3, 1}}), upsample(open, {.factors = {2, 3}, .bilinear = true})};
  const auto add = [&](Node x, std::array<std::int64_t, 2> window, std::array<std::int64_t, 2> strides) {
    for (const Padding padding : {Padding::valid, Padding::same}) {
      out.insert(out.end(), {conv2d(x, c.input({window[0], window[1], 2, 3}), {strides, padding}),
                             max_pool(x, {window, strides, padding}), avg_pool(x, {window, strides, padding})});
    }
  };
  for (const Node x : {open, fixed}) {
    add(x, {3, 3}, {1, 1});
    add(x, {2, 3}, {1, 2});
    add(x, {2, 2}, {2, 2});
    add(x, {1, 1}, {3, 2});
  }
  add(fixed, {2, 2}, {4, 3});
  return out;
}

Nodes losses(Case& c) {
  const Node logits = c.input({-1, -1, 3});
  const Node labels = c.input({-1, -1}, DType::int64);
  const Node chances = softmax(c.input({-1, -1, 3}));
  return {softmax_cross_entropy(logits, labels),
          softmax_cross_entropy(logits, chances),
          softmax_cross_entropy(logits, where(equal(labels, 1), -100, labels), {.ignore = -100}),
          sigmoid_cross_entropy(logits * 30, chances),
          accuracy(logits, labels),
          accuracy(logits, labels, {.ignore = 2})};
}

Nodes u_net(Case& c) {
  const Node x = upsample(c.input({-1, -1, -1, 1}));
  const Node high = relu(batch_norm(conv2d(x, 4, "down"), "norm"));
  const Node low = dropout(conv2d(max_pool(high), 4, "bottom"), 0.5);
  const Node noisy = where(c.graph.training(), low + random_normal(low, {-1, -1, -1, 4}), low);
  const Node y = squeeze(conv2d(concat({high, upsample(noisy)}, -1), 1, "up"), -1);
  c.train(y);
  return {y, high};
}

Nodes own_ops(Case& c) {
  const Node x = c.input({-1, 2});
  const auto form = [](OnnxBuilder& onnx, auto in, Node) { return onnx.add("LeakyRelu", {in[0]}, {{"alpha", 0.1}}); };
  // The model starts at a node that has no form of its own.
  const Node drawn = c.inputs.emplace_back(random_normal(x, {-1, 2}));
  return {c.graph.add(Cube(), {x}) + drawn, elementwise(
                                                "leaky", x, [](auto v) { return v < 0 ? v / 10 : v; }, {}, form)};
}

void write_case(const std::filesystem::path& folder, const std::string& name, Nodes (*build)(Case&)) {
  Case c;
  const Nodes outputs = build(c);
  export_onnx(folder / (name + ".onnx"), {.inputs = c.inputs, .outputs = outputs});
  Session session(c.graph);
  for (const std::int64_t open : {1, 2, 6}) {
    StateDict values;
    Fetches<> fetches;
    for (const Node output : outputs) fetches.add(output);
    const auto results = session.run(fetches, c.feeds(open, values));
    for (const Node output : outputs) values[output.name()] = results[output];
    write_safetensors(folder / fmt::format("{}.{}.safetensors", name, open), values);
  }
}

void write_logits(const std::string& model, const char* weights, const char* in, const char* out) {
  const Tensor input = SafetensorsReader(in).read("input");
  Graph graph;
  const Node x = graph.constant(input);
  const Node logits = model == "text"  ? classify_text(x)
                      : model == "gpt" ? gpt(x, SafetensorsReader(weights).read("tokens/weights").shape()[0])
                                       : classify(x, model == "cnn");
  load_weights(graph, weights);
  write_safetensors(out, {{"logits", Session(graph).run(logits)[0]}});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 5) {
    write_logits(argv[1], argv[2], argv[3], argv[4]);
    return 0;
  }
  if (argc != 3) return 2;
  const std::pair<const char*, Nodes (*)(Case&)> cases[] = {
      {"functions", functions}, {"dtypes", dtypes},         {"reductions", reductions}, {"shapes", shapes},
      {"products", products},   {"attentions", attentions}, {"windows", windows},       {"losses", losses},
      {"u_net", u_net},         {"own_ops", own_ops}};
  for (const auto& [name, build] : cases) write_case(argv[2], name, build);
}
