// Values and modules of libtorch.
#include <cstdint>
#include <string>

#include "torch/helpers.hpp"

namespace torch_test {

std::string names_in(const StateDict& state) {
  std::string names;
  for (const auto& [name, tensor] : state) names += (names.empty() ? "" : " ") + name;
  return names;
}

TEST_CASE("a torch tensor goes to the host and back with every value exact") {
  const auto source = torch::tensor({{1.5, -2.0, 3.0}, {0.0, 5.0, 100.0}}, torch::kFloat64);
  const std::pair<torch::Dtype, DType> dtypes[] = {
      {torch::kFloat64, DType::float64},  {torch::kFloat32, DType::float32}, {torch::kFloat16, DType::float32},
      {torch::kBFloat16, DType::float32}, {torch::kInt64, DType::int64},     {torch::kInt32, DType::int64},
      {torch::kInt8, DType::int64},       {torch::kUInt8, DType::uint8},     {torch::kBool, DType::boolean}};
  for (const auto& [dtype, on_host] : dtypes) {
    const auto typed = (dtype == torch::kUInt8 ? source.abs() : source).to(dtype);
    for (const auto& value : {typed, typed.t(), typed[1][2], typed.slice(1, 0, 0), typed[0].expand({2, 3})}) {
      const Tensor host = Traits::to_host(value);
      CHECK(host.dtype() == on_host);
      CHECK(Traits::from_host(host).to(dtype).equal(value));
    }
  }
  CHECK(to_string(Traits::to_host(source.t())) == "[[1.5, 0], [-2, 5], [3, 100]]");
  CHECK_FALSE(Traits::to_host({}).has_value());
  CHECK_FALSE(Traits::from_host({}).defined());
  CHECK_ERROR(Traits::to_host(source.to(torch::kComplexFloat)), ValueError, "only dense tensors of real numbers");
  CHECK_ERROR(Traits::to_host(source.to_sparse()), ValueError, "only dense tensors of real numbers");
}

TEST_CASE("a fetched torch value keeps no autograd graph, and does not follow later changes") {
  TorchLoop loop;
  auto weight = torch::ones({2}, torch::requires_grad());
  loop.output("weight", [&] { return weight; });
  loop.publish("loss", weight.sum());
  loop.publish("number", 0.25);
  const auto results = Session(loop).run({"weight", "loss", "number"});
  weight.detach().zero_();
  CHECK(to_string(results.tensor("weight")) == "[1, 1]");
  CHECK_FALSE(results["loss"].requires_grad());
  CHECK(results.scalar("number") == 0.25);
}

TEST_CASE("no torch value goes to the host unless a hook reads it", "[promise1]") {
  support::Surroundings around;
  TorchLoop loop;
  Trainer trainer(loop, around.epochs(1, {}));
  trainer.add(support::Recorder<TorchLoop>()).args = {"loss"};
  // A tensor on the meta device has no elements, so any copy to the host throws.
  const auto elsewhere = torch::empty({3}, torch::kMeta);
  CHECK_THROWS(Traits::to_host(elsewhere));
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for (const int factor : trainer.steps(std::vector{1, 2})) trainer.publish("loss", elsewhere * factor);
  }
  CHECK(trainer.close().step == 2);
}

TEST_CASE("a module's weights have PyTorch's names and dtypes, and are saved without a copy") {
  Net net;
  TorchLoop loop;
  track(loop, "model", net);
  net.forward(torch::randn({3, 2})).sum().backward();
  StateDict weights;
  loop.save(weights, StateScope::weights);
  CHECK(names_in(weights) ==
        "hidden.weight norm.bias norm.num_batches_tracked norm.running_mean norm.running_var norm.weight out.bias "
        "out.weight");
  CHECK(weights.at("norm.num_batches_tracked") == Tensor(1));
  CHECK(weights.at("hidden.weight").values<float>().data() == net.hidden->weight.data_ptr<float>());
}

TEST_CASE("a weights file restores half-precision and channels-last modules exactly, in place") {
  const support::TempDir folder;
  const torch::Dtype dtype = GENERATE(torch::kFloat16, torch::kBFloat16, torch::kFloat64);
  nn::Conv2d convs[] = {nn::Conv2d(3, 2, 2), nn::Conv2d(3, 2, 2)};
  TorchLoop loops[2];
  for (const int i : {0, 1}) {
    convs[i]->to(dtype);
    convs[i]->weight.set_data(convs[i]->weight.contiguous(torch::MemoryFormat::ChannelsLast));
    track(loops[i], "model", *convs[i]);
  }
  const void* memory = convs[1]->weight.data_ptr();
  save_weights(loops[0], folder / "weights.safetensors");
  CHECK(load_weights(loops[1], folder / "weights.safetensors").loaded.size() == 2);
  CHECK(convs[1]->weight.equal(convs[0]->weight));
  CHECK(convs[1]->weight.scalar_type() == dtype);
  CHECK(convs[1]->weight.data_ptr() == memory);
  CHECK_FALSE(convs[1]->weight.is_contiguous());
}

TEST_CASE("two modules with the same names need a prefix, and are told so at once", "[promise8]") {
  Net generator;
  Net critic;
  TorchLoop loop;
  track(loop, "generator", generator);
  CHECK_ERROR(track(loop, "critic", critic), ValueError, "both have an entry 'hidden.weight'; give one a prefix");
  track(loop, "critic", critic, {.prefix = "critic."});
  CHECK(saved(loop, StateScope::weights).contains("critic.hidden.weight"));
}

TEST_CASE("a module of another dtype is refused, and left as it was; one of another size takes the saved size") {
  nn::Linear small(2, 3);
  nn::Linear large(2, 4);
  large->to(torch::kFloat64);
  TorchLoop from;
  TorchLoop to;
  track(from, "model", *small);
  track(to, "model", *large);
  const StateDict before = saved(to);
  CHECK_ERROR(to.load(saved(from), StateScope::all), ValueError,
              "'model': 'weight' is float64 [4, 2], but was saved as float32 [3, 2]");
  CHECK(saved(to) == before);
  large->to(torch::kFloat32);
  to.load(saved(from), StateScope::all);
  CHECK(large->weight.equal(small->weight));
}

TEST_CASE("gradients are part of a checkpoint unless they are left out") {
  nn::Linear layer(2, 1);
  TorchLoop with;
  TorchLoop without;
  track(with, "model", *layer);
  track(without, "model", *layer, {.gradients = false});
  const StateDict before = saved(with);
  layer(torch::ones({1, 2})).sum().backward();
  CHECK(to_string(saved(with).at("model/gradients/weight")) == "[[1, 1]]");
  CHECK(names_in(saved(without)) == "bias torch/generator weight");
  with.load(before, StateScope::all);
  CHECK_FALSE(layer->weight.grad().defined());
}

TEST_CASE("a tensor and a generator of the user's are tracked") {
  auto average = torch::ones({2});
  const auto generator = at::detail::createCPUGenerator(3);
  TorchLoop loop;
  track(loop, "average", average);
  track(loop, "noise", generator);
  const StateDict state = saved(loop);
  average = torch::randn({2}, generator);
  const auto drawn = average.clone();
  loop.load(state, StateScope::all);
  CHECK(average.equal(torch::ones({2})));
  CHECK(torch::randn({2}, generator).equal(drawn));
}

}  // namespace torch_test
