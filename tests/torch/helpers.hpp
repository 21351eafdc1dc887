// What the tests of libtorch share. They are compiled as one file, since its headers take most of a minute.
#pragma once

#include <torch/torch.h>

#include <filesystem>
#include <fstream>
#include <ostream>
#include <string>
#include <vector>

#include "support/rig.hpp"
#include "support/snapshot_keeper.hpp"
#include "support/temp_dir.hpp"
#include "tenter/tenter.hpp"
#include "tenter/torch.hpp"

namespace tenter {
/// libtorch's headers claim that every map can be printed, and Catch2 takes them at their word.
inline std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }
}  // namespace tenter

namespace torch_test {
using namespace tenter;
namespace nn = torch::nn;
namespace optim = torch::optim;
using TorchLoop = Loop<torch::Tensor>;
using Traits = ValueTraits<torch::Tensor>;
using Keeper = support::SnapshotKeeper<TorchLoop>;
using Snapshots = std::vector<StateDict>;

inline StateDict saved(const TorchLoop& loop, StateScope scope = StateScope::all) {
  StateDict state;
  loop.save(state, scope);
  for (auto& [name, tensor] : state) tensor = tensor.owned();
  return state;
}

/// As a safetensors file's header has it.
inline std::string dtype_in(const std::filesystem::path& file, const std::string& name) {
  std::ifstream in(file, std::ios::binary);
  std::uint64_t length = 0;
  in.read(reinterpret_cast<char*>(&length), sizeof(length));
  std::string header(length, ' ');
  in.read(header.data(), std::ssize(header));
  const std::string opening = '"' + name + R"(":{"dtype":")";
  if (header.find(opening) == std::string::npos) return "missing";
  const std::size_t start = header.find(opening) + opening.size();
  return header.substr(start, header.find('"', start) - start);
}

struct Net : nn::Module {
  torch::Tensor forward(const torch::Tensor& x) { return out(dropout(torch::relu(norm(hidden(x))))); }

  nn::Linear hidden = register_module("hidden", nn::Linear(nn::LinearOptions(2, 4).bias(false)));
  nn::BatchNorm1d norm = register_module("norm", nn::BatchNorm1d(4));
  nn::Dropout dropout = register_module("dropout", nn::Dropout(0.25));
  nn::Linear out = register_module("out", nn::Linear(4, 1));
};

}  // namespace torch_test
