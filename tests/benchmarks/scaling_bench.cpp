// The cost of one hook, node, slice or update as their numbers or sizes grow. Linear growth shows as a level column.
#include <chrono>
#include <string>

#include "fetch_hook.hpp"
#include "measure.hpp"
#include "tenter/core/monitored_session.hpp"
#include "tenter/graph.hpp"

namespace {

using namespace tenter;

template <class Work>
double microseconds_once(Work work) {
  const Seconds start = Clock().now();
  work();
  return (Clock().now() - start).count() * 1e6;
}

void time_hooks(int count) {
  Graph graph;
  const Node increment = assign_add(graph.global_step(), 1);
  MonitoredSession session(graph);
  for (int i = 0; i < count; ++i) session.add(bench::FetchHook(graph.variable("scalar" + std::to_string(i), 1.0F)));
  fmt::print("| {} | {:.1f} |\n", count, bench::time_and_close(session, [&] { session.run(increment); }) * 1e3 / count);
}

void time_chain(int count) {
  Graph graph;
  const Node x = graph.variable("x", 1.0F);
  const Node one = graph.constant(1.0F);
  Node y = x;
  Node gradient;
  const double build = microseconds_once([&] {
    for (int i = 0; i < count; ++i) y = y * one;
  });
  const double differentiate = microseconds_once([&] { gradient = gradients(y, {x})[0]; });
  Session session(graph);
  const auto run = [&] { session.run({y, gradient}); };
  const double first = microseconds_once(run);
  fmt::print("| {} | {:.2f} | {:.2f} | {:.2f} | {:.3f} |\n", count, build / count, differentiate / count, first / count,
             bench::microseconds_per(run) / count);
}

void time_slices(std::int64_t count) {
  Graph graph;
  const Node x = graph.variable("x", Tensor(DType::float32, {32, count, 128}));
  Node total = graph.constant(0.0F);
  for (std::int64_t t = 0; t < count; ++t) total = total + sum(square(slice(x, {0, t, 0}, {-1, 1, -1})));
  const Node gradient = gradients(total, {x})[0];
  Session session(graph);
  fmt::print("| {} | {:.1f} |\n", count,
             bench::microseconds_per([&] { session.run(gradient); }) / static_cast<double>(count));
}

template <class Optimizer>
double time_lookups(std::int64_t rows) {
  Graph graph;
  Tensor tokens(DType::int64, {64});
  for (std::int64_t i = 0; i < 64; ++i) tokens.mutable_values<std::int64_t>()[i] = i * (rows / 64);
  const Node train = Optimizer().minimize(mean(square(embedding(graph.constant(tokens), rows, 32, "table") - 1)));
  Session session(graph);
  return bench::microseconds_per([&] { session.run(train); });
}

}  // namespace

int main() {
  fmt::print("| Hooks | ns a hook and step |\n|---|---|\n");
  for (const int count : {10, 100, 1000}) time_hooks(count);
  fmt::print(
      "\n| Nodes in a chain | Build, us a node | Differentiate | First run | Later runs |\n|---|---|---|---|---|\n");
  for (const int count : {1000, 10'000, 100'000}) time_chain(count);
  fmt::print("\n| Slices of [32, T, 128] | us a slice, with its gradient |\n|---|---|\n");
  for (const int count : {64, 256}) time_slices(count);
  fmt::print("\n| Rows of a table | SGD on 64 of them, us | Adam |\n|---|---|---|\n");
  for (const int rows : {1000, 500'000})
    fmt::print("| {} | {:.1f} | {:.1f} |\n", rows, time_lookups<Sgd>(rows), time_lookups<Adam>(rows));
}
