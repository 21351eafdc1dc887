// Padded sequences: nothing depends on the padding, nor on how the examples are split.
#include <set>

#include "graph/helpers.hpp"
#include "support/thread_workers.hpp"
#include "tenter/tenter.hpp"

namespace padding_test {
using namespace graph_helpers;

/// Texts of 0 to 66 tokens, so that some take more than one band of queries.
Example text(ExampleRequest request) {
  constexpr std::int64_t lengths[] = {3, 66, 1, 0, 7, 2, 50, 5};
  std::vector<std::int64_t> tokens(lengths[request.index]);
  std::vector<std::int64_t> labels(tokens.size());
  ExampleRandom random(request.index);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    tokens[i] = 1 + random.below(5);
    labels[i] = random.below(3);
  }
  return {{"tokens", Tensor::of({std::ssize(tokens)}, tokens)}, {"labels", Tensor::of({std::ssize(labels)}, labels)}};
}

LoaderOptions texts(std::int64_t size, double filler = 0) {
  return {.example = text, .examples = 8, .size = size, .pad = {{"tokens", filler}, {"labels", -100}}};
}

struct Tagger {
  Graph graph;
  Node tokens = graph.placeholder<std::int64_t>("tokens", {-1, -1});
  Node labels = graph.placeholder<std::int64_t>("labels", {-1, -1});
  Node real = not_equal(labels, -100);
  Node h = embedding(tokens, 6, 4, "table", {.initializer = Initializer::lecun_normal, .dtype = DType::float64});
  Node logits = dense(h + attention(dense(h, 12, "qkv"), {.heads = 2, .mask = real}), 3, "tags");
  Node loss = named(weighted_mean(softmax_cross_entropy(logits, labels, {.ignore = -100}), real), "loss");
  Node right = named(accuracy(logits, labels, {.ignore = -100}), "accuracy");
};

/// The weights after one update on all texts.
StateDict updated(std::int64_t size, double filler, const std::shared_ptr<Workers>& workers = {}) {
  Tagger model;
  const Node op =
      Sgd({.learning_rate = 1}).minimize(model.loss, {.accumulate = 8 / size, .transform = average_gradients(workers)});
  Trainer trainer(model.graph, op, {.max_epoch = 1, .session = {.workers = workers}});
  trainer.add(Loader(texts(size, filler)));
  trainer.train();
  return state_of(model.graph, StateScope::weights);
}

TEST_CASE("an update depends neither on the padding nor on batches and workers", "[threads]") {
  const StateDict whole = updated(8, 0);
  CHECK(largest_difference(whole.at("qkv/weights"), state_of(Tagger().graph).at("qkv/weights")) > 1e-4);
  std::vector<StateDict> others = support::on_workers(3, [](const auto& workers) { return updated(4, 0, workers); });
  others.insert(others.end(), {updated(8, 5), updated(2, 0), updated(1, 0)});
  for (const StateDict& other : others) {
    for (const char* name : {"table/weights", "qkv/weights", "qkv/bias", "tags/weights", "tags/bias"}) {
      CAPTURE(name);
      CHECK(largest_difference(other.at(name), whole.at(name)) < 1e-12);
    }
  }
}

std::vector<double> evaluated(std::int64_t size, double filler) {
  Tagger model;
  const ClassScoreOptions options{.scores = model.logits, .labels = model.labels, .ignore = -100};
  ClassScoreOptions pooled = options;
  pooled.average = Average::micro;
  Trainer trainer(model.graph, Sgd({.learning_rate = 0.1}).minimize(model.loss), {.max_epoch = 1});
  trainer.add(Loader(texts(8)));
  trainer.add(InferenceRunner({.input = texts(size, filler),
                               .names = {"loss", "accuracy"},
                               .scores = {Recall(pooled), F1(options), RocAuc(options)}}));
  trainer.train();
  std::vector<double> results;
  for (const std::string name : {"accuracy", "recall", "loss", "f1", "auc"})
    results.push_back(trainer.metrics().latest("validation/" + name).value().value);
  return results;
}

TEST_CASE("losses and scores depend neither on the padding nor on the batches") {
  const std::vector<double> whole = evaluated(8, 0);
  CHECK(whole[0] == Approx(whole[1]));
  for (const auto& other : {evaluated(8, 3), evaluated(3, 0), evaluated(1, 0)}) {
    for (std::size_t i = 0; i < whole.size(); ++i) CHECK(other[i] == Approx(whole[i]).epsilon(1e-6));
  }
}

TEST_CASE("a score leaves out the rows of the ignored label") {
  Graph graph;
  graph.placeholder<float>("scores", {-1, 2});
  graph.placeholder<std::int64_t>("labels", {-1, 2});
  Session session(graph);
  const auto confusion = [&](const Tensor& labels, std::optional<bool> multi_label) {
    const ConfusionMatrix score(
        {.scores = "scores", .labels = "labels", .threshold = 0, .multi_label = multi_label, .ignore = -1});
    return score.over(
        session,
        BatchesOptions{.data = {{"scores", floats({3, 2}, {1, -1, 1, 1, NAN, 1})}, {"labels", labels}}, .size = 1});
  };
  const Tensor labels = ints({3, 2}, {1, 0, 0, 1, -1, -1});
  CHECK(confusion(labels, false) == doubles({2, 2}, {1, 1, 0, 2}));
  CHECK_ERROR(confusion(labels, {}), ValueError, "set 'multi_label' to false");
  CHECK_ERROR(confusion(ints({3, 2}, {-1, -1, -1, -1, -1, -1}), false), InvalidArgumentError, "every label is the one");
  CHECK_ERROR(F1({.scores = "a", .labels = "b", .multi_label = true, .ignore = -1}), ValueError,
              "not for 'multi_label'");
}

TEST_CASE("a loader pads every axis at its end", "[threads]") {
  Graph graph;
  const Node x = graph.placeholder<std::uint8_t>("x", {-1, -1, -1});
  Session session(graph);
  const auto example = [](ExampleRequest request) -> Example {
    return {{"x", request.index == 0 ? Tensor::of<std::uint8_t>({2, 2}, {1, 2, 3, 4})
                                     : Tensor::of<std::uint8_t>({1, 3}, {5, 6, 7})}};
  };
  const auto batch = [&](const std::vector<std::pair<NodeName, double>>& pad) {
    return predict(session, LoaderOptions{.example = example, .examples = 2, .threads = 2, .pad = pad}, x);
  };
  CHECK(batch({{x, 9}}) == Tensor::of<std::uint8_t>({2, 2, 3}, {1, 2, 9, 3, 4, 9, 5, 6, 7, 9, 9, 9}));
  CHECK_ERROR(batch({}), InvalidArgumentError, "list the nodes whose sizes vary under 'pad'");
  CHECK_ERROR(batch({{x, -100}}), InvalidArgumentError, "'x' is uint8, which cannot be padded with -100");
  CHECK_ERROR(batch({{"y", 0}}), InvalidArgumentError, "'pad' lists 'y', but example 0 has no such node");
  CHECK_ERROR(batch({{x, 0}, {x, 1}}), ValueError, "'pad' lists 'x' twice");
}

TEST_CASE("a weighted mean passes over what has no weight") {
  Graph graph;
  const Node x = graph.constant(floats({2, 2}, {3, NAN, INFINITY, 1}));
  const Node means = weighted_mean(x, graph.constant(ints({2, 2}, {2, 0, 0, 0})), {1});
  CHECK(evaluate(means) == floats({2}, {3, 0}));
  CHECK(evaluate(gradients(sum(means), {x})[0]) == floats({2, 2}, {1, 0, 0, 0}));
}

TEST_CASE("masked attention has the second derivatives of its first") {
  Graph graph;
  const Node x = graph.placeholder<double>("x", {-1, -1, 6});
  const Node mask = graph.constant(Tensor::of<bool>({2, 3}, {false, true, true, true, false, true}));
  const Node slopes = gradients(sum(square(attention(x, {.causal = true, .mask = mask}))), {x})[0];
  const Node y = sum(square(slopes));
  const Tensor at = noise(DType::float64, {2, 3, 6}, 1);
  const Tensor exact = evaluate(gradients(y, {x})[0], {{x, at}});
  for (std::int64_t i = 0; i < at.size(); ++i) {
    const auto moved = [&](double by) {
      Tensor near = at.clone();
      near.mutable_values<double>()[i] += by;
      return evaluate(y, {{x, near}}).scalar();
    };
    CHECK(exact.at(i) == Approx((moved(1e-6) - moved(-1e-6)) / 2e-6).margin(1e-6));
  }
}

TEST_CASE("a mask and an ignored label are part of a model's digest") {
  const auto digest_with = [](bool masks, const LabelOptions& options) {
    Graph graph;
    const Node labels = graph.placeholder<std::int64_t>("labels", {-1, -1});
    const Node x = dense(graph.placeholder<float>("x", {-1, -1, 2}), 6, "qkv");
    Sgd().minimize(
        sum(softmax_cross_entropy(attention(x, {.mask = masks ? greater(labels, 0) : Node()}), labels, options)));
    return detail::loss_digest(graph);
  };
  const std::set digests{digest_with(false, {}), digest_with(true, {}), digest_with(false, {.ignore = 0}),
                         digest_with(false, {.ignore = -100})};
  CHECK(digests.size() == 4);
}

TEST_CASE("mistakes with masks and open sizes are named") {
  Tagger m;
  const Node qkv = dense(m.h, 6, "other");
  CHECK_ERROR(attention(qkv, {.mask = m.tokens}), ValueError, "the mask must be bool");
  CHECK_ERROR(attention(qkv, {.mask = expand_dims(m.real, 1)}), ValueError, "the mask must be [batch, keys]");
  CHECK_ERROR(mean(softmax_cross_entropy(m.logits, m.labels, {.ignore = -100})), ValueError,
              "use weighted_mean(losses, not_equal(labels, -100))");
  CHECK_ERROR(softmax_cross_entropy(m.logits, m.logits, {.ignore = 0}), ValueError, "one int64 or uint8 class");
  CHECK_ERROR(weighted_mean(m.h, m.real), ValueError, "a weight for each place");
  CHECK_ERROR(weighted_mean(m.h, expand_dims(m.real, -1)), ValueError, "a weight for each place");
  CHECK_ERROR(expand_dims(m.tokens, 3), ValueError, "must be -3 to 2, not 3");
  CHECK_ERROR(squeeze(m.h, -1), ValueError, "the size of axis 2 must be 1");
  CHECK_ERROR(upsample(m.h), ValueError, "[batch, height, width, channels]");
  CHECK_ERROR(upsample(expand_dims(m.h, 1), {.factors = {0, 1}}), ValueError, "the factors must be");
  const Node column = m.graph.placeholder<float>("column", {-1, 1});
  CHECK_ERROR(where(greater(squeeze(column, 1), 0), column, 0), ValueError, "would pair every row");

  const Tensor two = ints({1, 2}, {1, 2});
  CHECK_ERROR(evaluate(squeeze(m.tokens, 1), {{m.tokens, two}}), InvalidArgumentError, "the size of axis 1 must be 1");
  CHECK_ERROR(evaluate(slice(m.tokens, {0, -3}, {-1, 1}), {{m.tokens, two}}), InvalidArgumentError,
              "a block of {-1, 1} at {0, -3} does not lie inside");
  CHECK_ERROR(evaluate(slice(m.tokens, {0, 0}, {-1, -4}), {{m.tokens, two}}), InvalidArgumentError, "not lie inside");
  CHECK_ERROR(evaluate(m.loss, {{m.tokens, two}, {m.labels, ints({1, 2}, {-100, -1})}}), InvalidArgumentError,
              "the label -1 at position 1 is outside");
}

}  // namespace padding_test
