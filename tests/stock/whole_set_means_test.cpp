// What InferenceRunner publishes for a node of a graph does not depend on the size of a batch.
#include <cmath>

#include "support/catch.hpp"
#include "support/rig.hpp"
#include "support/thread_workers.hpp"
#include "tenter/tenter.hpp"

namespace whole_set_means_test {
using namespace tenter;

/// Four texts of two places, where 0 is padding. Their five tokens add up to 20.
const std::vector<double> places{8, 0, 1, 2, 0, 0, 4, 5};

double evaluated(const std::string& name, std::int64_t batch, const std::shared_ptr<Workers>& workers) {
  Graph graph;
  const Node x = graph.placeholder<double>("x", {-1, 2});
  const Node tokens = gather(reshape(x, {-1}), graph.placeholder<std::int64_t>("real", {-1}));
  const Node count = sum(cast<std::int64_t>(greater(x, 0)));
  named(tokens, "tokens");
  named(mean(tokens), "mean of tokens");
  named(sum(x) / cast<double>(count), "ratio");
  named(sum(x) / maximum(cast<double>(count), 1) / 2 + mean(x) - graph.variable("decay", 0.5), "terms");
  named(square(mean(x)) - 2.25, "square");
  streaming_mean(tokens, "streaming");
  const auto input = [&](std::int64_t number) -> std::optional<Feeds<Graph>> {
    const std::int64_t rows = std::min(batch, 4 - number * batch);
    if (rows <= 0) return std::nullopt;
    const std::span part(places.begin() + 2 * number * batch, static_cast<std::size_t>(2 * rows));
    std::vector<std::int64_t> real;
    for (std::int64_t i = 0; i < 2 * rows; ++i) {
      if (part[i] > 0) real.push_back(i);
    }
    return Feeds<Graph>{{x, Tensor::of({rows, 2}, part)}, {"real", Tensor::of({std::ssize(real)}, real)}};
  };
  const support::Surroundings around;
  TrainerOptions options = around.epochs(1, 1);
  options.session.workers = workers;
  Trainer trainer(graph, Sgd().minimize(graph.variable("w", 1.0), {.transform = average_gradients(workers)}), options);
  trainer.add(InferenceRunner({.input = input, .names = {name}}));
  trainer.train();
  const auto reading = trainer.metrics().latest("validation/" + name);
  return reading ? reading->value : 0;
}

TEST_CASE("tokens, ratios, functions of means and streaming metrics are those of the whole set", "[threads]") {
  const std::string name = GENERATE("tokens", "mean of tokens", "ratio", "terms", "square", "streaming");
  const int batch = GENERATE(1, 3, 4);
  const int size = GENERATE(1, 2);
  CAPTURE(name, batch, size);
  const auto work = [&](const std::shared_ptr<Workers>& workers) { return evaluated(name, batch, workers); };
  CHECK(support::on_workers(size, work)[0] == Approx(4));
}

}  // namespace whole_set_means_test
