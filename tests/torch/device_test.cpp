// libtorch models that are not on the CPU: on a simulated GPU, and on a real one where there is one.
#include "support/allocations.hpp"
#include "torch/helpers.hpp"
#include "torch/simulated_gpu.hpp"

namespace torch_test::devices {

TEST_CASE("the largest magnitude shows any value that is not finite") {
  const auto dtype = GENERATE(torch::kFloat64, torch::kFloat32, torch::kFloat16, torch::kBFloat16);
  const auto largest = [](const torch::Tensor& a, const torch::Tensor& b) {
    return Traits::max_abs(a, b).item<double>();
  };
  const torch::Tensor values = torch::ones({1000}, dtype);
  CHECK(largest(values, torch::tensor({-3, 2})) == 3);
  CHECK(largest(values.slice(0, 0, 0), values) == 1);
  values[500] = -INFINITY;
  CHECK(largest(values, values) == INFINITY);
  values[10] = NAN;
  CHECK(std::isnan(largest(values, torch::tensor(INFINITY))));
  CHECK(std::isnan(largest(torch::tensor(INFINITY), values)));
}

TEST_CASE("a large tensor passes between its device and a checkpoint in pieces") {
  const torch::Device device = GENERATE(true, false) ? simulated_gpu::open() : torch::Device(torch::kCPU);
  const auto dtype = GENERATE(torch::kFloat32, torch::kBFloat16);
  const torch::Tensor values = torch::rand({3, 1'500'000}).to(dtype);
  torch::Tensor from = values.to(device);
  torch::Tensor to = torch::zeros_like(values).to(device).requires_grad_();
  TorchLoop saving;
  TorchLoop restoring;
  track(saving, "it", from);
  track(restoring, "it", to);
  const support::TempDir dir;
  const std::string path = (dir / "file").string();
  const std::size_t largest = support::largest_allocation_in([&] {
    tenter::detail::write_checkpoint(path, tenter::detail::state_of(saving));
    restoring.load(tenter::detail::open_checkpoint(path), StateScope::all);
  });
  CHECK(largest < 2 * tenter::detail::piece_size);
  CHECK(to.cpu().equal(values));
}

TEST_CASE("LBFGS gets its state back on its parameters' device") {
  const auto fit = [](torch::Device device, const StateDict* from) {
    nn::Linear layer(3, 2);
    layer->to(device);
    optim::LBFGS optimizer(layer->parameters(), optim::LBFGSOptions(0.01).max_iter(2));
    TorchLoop loop;
    track(loop, "model", *layer);
    track(loop, "optimizer", optimizer);
    if (from) loop.load(*from, StateScope::all);
    optimizer.step([&] {
      optimizer.zero_grad();
      auto loss = (layer(torch::eye(3).to(device)) - 1).pow(4).sum();
      loss.backward();
      return loss;
    });
    return saved(loop);
  };
  const StateDict on_cpu = fit(torch::kCPU, nullptr);
  const StateDict moved = fit(simulated_gpu::open(), &on_cpu);
  CHECK(moved.at("weight") == fit(torch::kCPU, &on_cpu).at("weight"));
  CHECK(fit(torch::kCPU, &moved).at("weight") == fit(simulated_gpu::open(), &moved).at("weight"));
}

TEST_CASE("an optimizer of the user's gets its state back on its parameters' device") {
  struct Own : optim::SGD {
    using SGD::SGD;
    void save(torch::serialize::OutputArchive& archive) const override { archive.write("trace", trace, true); }
    void load(torch::serialize::InputArchive& archive) override {
      archive.read("trace", trace = torch::Tensor(), true);
    }
    torch::Tensor trace = torch::ones({2});
  };
  Own on_cpu(std::vector{torch::ones({2})}, 0.1);
  Own on_gpu(std::vector{torch::ones({2}).to(simulated_gpu::open())}, 0.1);
  on_cpu.trace *= 3;
  TorchLoop from;
  TorchLoop to;
  track(from, "optimizer", on_cpu);
  track(to, "optimizer", on_gpu);
  to.load(saved(from), StateScope::all);
  CHECK(on_gpu.trace.device() == simulated_gpu::device);
  CHECK(on_gpu.trace.cpu().equal(on_cpu.trace));
}

}  // namespace torch_test::devices
