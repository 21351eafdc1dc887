// The release's libtorch run and program. Compiled with torch/torch_test.cpp, so that libtorch is parsed once.
#include "released/compare.hpp"
#include "released/torch_run.hpp"
#include "support/catch.hpp"

namespace api_torch {
void tracking(torch::nn::Module&, torch::optim::Optimizer&, torch::Tensor&, const at::Generator&, tenter::Workers&);
}

namespace torch_calls {
using namespace released;

TEST_CASE("a libtorch loop that the release began goes on as it did there", "[promise7]") {
  const support::TempDir folder;
  const Launch launch{.logdir = folder / "run"};
  copy_stopped("libtorch", launch.logdir);
  CHECK(train_libtorch(launch).step == 25);
  const Differences differences = differences_from_release("libtorch", launch);
  CAPTURE(differences);
  CHECK(differences.empty());
}

/// Two workers, of which the other's numbers are all zero.
struct Halving : tenter::Workers {
  int rank() const override { return 0; }
  int size() const override { return 2; }
  void average(std::span<float> values) override {
    for (float& value : values) value /= 2;
  }
  void average(std::span<double> values) override {
    for (double& value : values) value /= 2;
  }
  void broadcast(std::string&, int) override {}
  void vote(std::span<std::int64_t>, std::optional<tenter::Seconds>) override {}
};

TEST_CASE("the release's program for libtorch runs") {
  torch::nn::Linear model(1, 1);
  model->forward(torch::ones({1, 1})).sum().backward();
  torch::optim::SGD optimizer(model->parameters(), 0.1);
  torch::Tensor tensor = torch::ones({1});
  Halving workers;
  api_torch::tracking(*model, optimizer, tensor, at::detail::getDefaultCPUGenerator(), workers);
  CHECK(model->bias.grad().item<float>() == 0.5F);
}

}  // namespace torch_calls
