// An update is that of all its examples or tokens, however they are split among runs and workers.
#include "graph/helpers.hpp"
#include "support/thread_workers.hpp"

namespace part_weights_test {
using namespace graph_helpers;

using Rows = std::vector<double>;
const std::vector<Rows> uneven{{1, 2, 0, 4}, {11}, {0, 0}, {3, 0, 5}};
const Rows joined{1, 2, 0, 4, 11, 0, 0, 3, 0, 5};

/// A row of 0 is padding.
Node loss_of(const std::string& form, Node x, Node w) {
  const Node mask = cast<double>(greater(x, 0));
  const Node each = square(w - x);
  if (form == "mean") return mean(each);
  if (form == "two means") return mean(each) + mean(w * x) / 2;
  if (form == "ratio") return named(sum(each * mask) / sum(mask), "loss");
  if (form == "ratio of means") return mean(each * mask) / mean(mask);
  if (form == "guarded ratio") return sum(each * mask) / maximum(sum(mask), 1);
  return -(sum(each * mask) / cast<double>(sum(cast<std::int64_t>(mask)))) * 2 + square(w);
}

struct Model {
  Model(const std::string& form, std::int64_t accumulate, const std::shared_ptr<Workers>& workers = {})
      : op(Sgd({.learning_rate = 1})
               .minimize(loss_of(form, x, w), {.accumulate = accumulate, .transform = average_gradients(workers)})),
        session(graph, {.workers = workers}) {}
  double train(const Rows& rows) {
    session.run(op, {{x, Tensor::of({std::ssize(rows)}, rows)}});
    return graph.value(w).scalar();
  }

  Graph graph;
  Node x = graph.placeholder<double>("x", {-1});
  Node w = graph.variable("w", 0.5);
  Node op;
  Session<> session;
};

TEST_CASE("runs and workers give the update of the joined batch", "[threads]") {
  const std::string form = GENERATE("mean", "two means", "ratio", "ratio of means", "guarded ratio", "with decay");
  const int size = GENERATE(1, 2, 4);
  const bool is_left_over = GENERATE(false, true);
  CAPTURE(form, size, is_left_over);
  const auto results = support::on_workers(size, [&](const std::shared_ptr<Workers>& workers) {
    Model model(form, is_left_over ? 7 : 4 / size, workers);
    for (int i = workers->rank(); i < 4; i += size) model.train(uneven[i]);
    detail::apply_waiting_gradients(model.graph, model.session.options());
    return std::pair(model.graph.parameter("w"), model.graph.step());
  });
  for (const auto& [w, step] : results) {
    CHECK(w == Approx(Model(form, 1).train(joined)).epsilon(1e-12));
    CHECK(step == (is_left_over ? 0 : 1));
  }
}

TEST_CASE("batches of one size give the bits of a plain mean of their gradients") {
  Model model("mean", 3);
  const Node gradient = gradients(loss_of("mean", model.x, model.w), {model.w})[0];
  double total = 0;
  for (const Rows& rows : {Rows{0.1, 0.7, 3}, Rows{1.3, 2, 9}, Rows{0.3, 5, 7}}) {
    total += evaluate(gradient, {{model.x, Tensor::of({3}, rows)}}).scalar();
    model.train(rows);
  }
  const volatile double mean = total * (1.0 / 3);  // or the compiler may fuse it with the subtraction
  CHECK(model.graph.parameter("w") == 0.5 - mean);
}

TEST_CASE("a state that was saved amid an accumulation goes on under the rules that it began with") {
  Model before("mean", 2);
  before.train({1, 1, 1});
  StateDict saved = state_of(before.graph);
  const bool is_old = GENERATE(false, true);
  for (const char* name : {"graph/rules_version", "sgd/unit_size", "sgd/weights_of_runs/accumulated"}) {
    if (is_old) REQUIRE(saved.erase(name) == 1);
  }
  Model after("mean", 2);
  after.graph.load(saved);
  CHECK(after.train({9}) == Approx(Model("mean", 1).train(is_old ? Rows{1, 9} : Rows{1, 1, 1, 9})));
}

TEST_CASE("a run can begin to accumulate, and gain a streaming metric") {
  const Model before("mean", 1);
  Model after("mean", 2);
  streaming_mean(after.x, "level");
  after.graph.load(state_of(before.graph));
  after.train({1, 1, 1});
  CHECK(after.train({9}) == Approx(Model("mean", 1).train({1, 1, 1, 9})));
}

TEST_CASE("gradients stay waiting if their transform needs a batch") {
  Graph graph;
  const Node gain = graph.placeholder<double>("gain");
  const auto amplify = [&](const std::vector<Node>& gradients) { return std::vector{gradients[0] * gain}; };
  evaluate(Sgd().minimize(graph.variable("w", 0.0), {.accumulate = 2, .transform = amplify}), {{gain, 1.0}});
  CHECK_FALSE(detail::apply_waiting_gradients(graph, {}));
}

TEST_CASE("two optimizers in one run make one step") {
  Graph graph;
  const Node w = graph.variable("w", 0.0);
  const Node both = group({Sgd().minimize(w, {.accumulate = 2}), Sgd().minimize(w)});
  for (int run = 0; run < 4; ++run) evaluate(both);
  CHECK(graph.step() == 4);
}

TEST_CASE("the mean of each channel of a tall batch keeps its digits", "[threads]") {
  Graph graph;
  const Node means = batch_moments(graph.constant(detail::filled(DType::float32, {1'000'001, 3}, 0.7))).mean;
  CHECK(Session(graph, {.threads = GENERATE(1, 2)}).run(means)[0].at(2) == Approx(0.7).epsilon(5e-6));
}

TEST_CASE("only a graph's weights and its optimizer's state can diverge") {
  Graph graph;
  const Node w = graph.variable("w", 1.0);
  graph.variable("mask", -HUGE_VAL, {.trainable = false});
  streaming_mean(w, "level");
  Momentum().minimize(w, {.accumulate = 2});
  std::string names;
  for (const auto& [name, value] : graph.trained_state()) names += name + " ";
  CHECK(names == "momentum/w/velocity w ");
}

}  // namespace part_weights_test
