// Would it pay to exchange each layer's gradient while the backward pass goes on? Run it with `mpirun -np 2`.
// A layer's backward pass is its two products. The ways take turns, so that a drift in speed meets them alike.
#include <algorithm>
#include <tenter/core/session.hpp>
#include <tenter/graph.hpp>
#include <tenter/mpi.hpp>
#include <vector>

namespace {

using namespace tenter;

enum Way { no_exchange, at_the_end, in_buckets, way_count };

void compare(const MpiWorkers& workers, std::int64_t width, std::int64_t batch) {
  constexpr int layers = 8;
  constexpr int rounds = 31;
  Graph graph;
  const Node x = graph.variable("x", Tensor(DType::float32, {batch, width}));
  const Node w = graph.variable("w", Tensor(DType::float32, {width, width}));
  const std::vector<Node> backward = gradients(sum(matmul(x, w)), {w, x});
  Session session(graph);

  const auto size = static_cast<int>(width * width);
  std::vector<float> all(static_cast<std::size_t>(layers) * size);
  const auto step = [&](int way) {
    std::vector<MPI_Request> requests(layers, MPI_REQUEST_NULL);
    for (int layer = 0, done = 0; layer < layers; ++layer) {
      float* bucket = all.data() + static_cast<std::ptrdiff_t>(layer) * size;
      std::copy_n(session.run(backward).tensor(0).values<float>().data(), size, bucket);
      if (way != in_buckets) continue;
      MPI_Iallreduce(MPI_IN_PLACE, bucket, size, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &requests[layer]);
      MPI_Testall(layers, requests.data(), &done, MPI_STATUSES_IGNORE);  // MPI moves data only within its calls
    }
    MPI_Waitall(layers, requests.data(), MPI_STATUSES_IGNORE);
    if (way == at_the_end) MPI_Allreduce(MPI_IN_PLACE, all.data(), layers * size, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  };

  std::vector<double> times[way_count];
  for (int turn = 0; turn < rounds * way_count; ++turn) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    step(turn % way_count);
    times[turn % way_count].push_back(1e3 * (MPI_Wtime() - start));
  }
  for (std::vector<double>& each : times) std::sort(each.begin(), each.end());
  if (workers.rank() > 0) return;
  fmt::print(
      "{} layers of {} x {}, batch {}: median ms with no exchange {:.2f}, one at the end {:.2f}, buckets {:.2f}\n",
      layers, width, width, batch, times[no_exchange][rounds / 2], times[at_the_end][rounds / 2],
      times[in_buckets][rounds / 2]);
}

}  // namespace

int main() {
  const MpiWorkers workers;
  for (const std::int64_t width : {256, 1024}) {
    for (const std::int64_t batch : {32, 256}) compare(workers, width, batch);
  }
}
