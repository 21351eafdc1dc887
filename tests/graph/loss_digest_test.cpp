// Which edits of a program make it another one.
#include <cmath>
#include <set>

#include "graph/helpers.hpp"

namespace loss_digest_test {
using namespace graph_helpers;

std::string digest_with(const std::string& edit) {
  Graph graph({.seed = edit == "seed" ? 1U : 0U});
  const Node x = graph.placeholder<float>(edit == "input" ? "z" : "x", {-1, 4, 4, 1});
  const Node y = graph.placeholder<std::int64_t>("y", {-1});
  if (edit == "metric") streaming_mean(relu(dropout(x, 0.5)), "level");
  Node h = conv2d(x, 2, "conv", {.strides = {1, edit == "stride" ? 2 : 1}});
  h = flatten(max_pool(batch_norm(h, "norm")));
  h = edit == "activation" ? tanh(h) : gelu(h, {.approximate = edit == "option"});
  if (edit == "summary") h = histogram_summary("h", named(h, "hidden"));
  h = dense(dropout(h, edit == "dropout" ? 0.2 : 0.1), edit == "width" ? 4 : 3, edit == "name" ? "out" : "fc");
  const float scale = edit == "constant" ? 0.301F : edit == "last bit" ? std::nextafter(0.3F, 1.0F) : 0.3F;
  const Node each = softmax_cross_entropy(h * scale, y);
  const Node loss = edit == "loss" ? sum(each) : mean(each);
  if (edit == "optimizer") {
    Sgd().minimize(loss, {.clip_norm = 1, .accumulate = 2});
  } else {
    Adam().minimize(loss);
  }
  return detail::loss_digest(graph);
}

TEST_CASE("the digest of a loss is the same on every platform and in every release") {
  CHECK(digest_with("") == "6388e0462978fde6");
  CHECK(detail::loss_digest(Graph()).empty());
}

TEST_CASE("what does not change the loss keeps its digest") {
  for (const char* edit : {"seed", "metric", "summary", "last bit", "optimizer"}) {
    CAPTURE(edit);
    CHECK(digest_with(edit) == digest_with(""));
  }
}

TEST_CASE("each edit of the loss gives another digest") {
  std::set<std::string> digests;
  for (const char* edit :
       {"", "input", "stride", "activation", "option", "dropout", "width", "name", "constant", "loss"}) {
    CAPTURE(edit);
    CHECK(digests.insert(digest_with(edit)).second);
  }
}

TEST_CASE("a layer and a gradient count as the calls that they are, not as the ops that they are made of") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, 2});
  const Node y = dense(x, 1, "fc");
  CHECK(std::string(detail::data(y).written->name) == "dense");
  const Node total = sum(y);
  CHECK((detail::data(gradients(total, {x})[0]).written->arguments == std::vector{total, x}));
}

}  // namespace loss_digest_test
