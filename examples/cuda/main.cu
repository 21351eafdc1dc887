// Memory from cudaMalloc, with no libtorch: a kernel fits 4,096 lines at once, each to noisy points of its own.
//   cuda [LOGDIR]
#include <curand_kernel.h>

#include <cmath>
#include <tenter/cuda.hpp>
#include <tenter/tenter.hpp>
#include <vector>

namespace {

constexpr int blocks = 16;
constexpr int threads = 256;
constexpr int count = blocks * threads;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw tenter::Error("CUDA: {}", cudaGetErrorString(status));
}

template <class T>
T* allocate() {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  check(cudaMemset(memory, 0, count * sizeof(T)));
  return memory;
}

__host__ __device__ float true_slope(int line) { return static_cast<float>(line) / count; }

__global__ void seed(curandState* states) {
  const int line = blockIdx.x * blockDim.x + threadIdx.x;
  curand_init(1, line, 0, &states[line]);
}

__global__ void descend(float* slopes, float* velocities, curandState* states, float rate) {
  const int line = blockIdx.x * blockDim.x + threadIdx.x;
  const float x = curand_normal(&states[line]);
  const float y = true_slope(line) * x + 0.1F * curand_normal(&states[line]);
  velocities[line] = 0.9F * velocities[line] + (slopes[line] * x - y) * x;
  slopes[line] -= rate * velocities[line];
}

double error_of(const float* slopes) {
  std::vector<float> on_host(count);
  check(cudaMemcpy(on_host.data(), slopes, count * sizeof(float), cudaMemcpyDeviceToHost));
  double sum = 0;
  for (int line = 0; line < count; ++line) sum += std::abs(on_host[line] - true_slope(line));
  return sum / count;
}

}  // namespace

int main(int argc, char** argv) {
  if (int devices = 0; cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    fmt::print("there is no GPU\n");
    return 77;
  }
  const std::filesystem::path logdir = argc > 1 ? argv[1] : "runs/cuda";
  float* slopes = allocate<float>();
  float* velocities = allocate<float>();
  curandState* states = allocate<curandState>();
  seed<<<blocks, threads>>>(states);

  tenter::Loop<> loop;
  track(loop, "slopes", tenter::cuda_span(slopes, count), tenter::StateScope::weights);
  track(loop, "velocities", tenter::cuda_span(velocities, count), tenter::StateScope::all);
  track(loop, "curand", tenter::cuda_span(states, count), tenter::StateScope::random);
  tenter::Trainer<tenter::Loop<>> trainer(loop, tenter::TrainerOptions{.max_steps = 20000});
  add_defaults(trainer, {.logdir = logdir, .checkpoint_every = {.steps = 500}});

  for (const auto step : trainer.steps()) {
    descend<<<blocks, threads>>>(slopes, velocities, states, 1e-4F);
    check(cudaGetLastError());
    if (step % 100 == 0) trainer.metrics().scalar("error", error_of(slopes));
  }
  if (const tenter::Outcome outcome = trainer.close(); !outcome.ok()) return outcome.exit_code();
  save_weights(loop, logdir / "final.safetensors");

  const double error = error_of(slopes);
  fmt::print("the slopes are off by {:.4f} on average\n", error);
  return error < 0.01 ? 0 : 1;
}
