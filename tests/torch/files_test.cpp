// Weights files and checkpoints of libtorch models: their types, and tied weights.
#include "torch/bf16_run.hpp"
#include "torch/helpers.hpp"

namespace torch_test::files {
using Names = std::vector<std::string>;

TEST_CASE("a file keeps each tensor's type, and one that was stored wide still loads") {
  const auto [dtype, stored] = GENERATE(table<torch::Dtype, std::string>({{torch::kBFloat16, "BF16"},
                                                                          {torch::kFloat16, "F16"},
                                                                          {torch::kInt8, "I8"},
                                                                          {torch::kInt16, "I16"},
                                                                          {torch::kInt32, "I32"},
                                                                          {at::kUInt16, "U16"},
                                                                          {torch::kFloat32, "F32"},
                                                                          {torch::kBool, "BOOL"}}));
  const support::TempDir folder;
  const auto source = (torch::arange(150).reshape({10, 15}) * 0.75).to(dtype);
  for (torch::Tensor value : {source, source.t(), source[1][2], source.slice(1, 0, 0)}) {
    torch::Tensor copy = torch::zeros(value.sizes()).to(dtype);
    TorchLoop from;
    TorchLoop to;
    track(from, "w", value);
    track(to, "w", copy);
    save_weights(from, folder / "narrow.safetensors");
    CHECK(dtype_in(folder / "narrow.safetensors", "w") == stored);
    CHECK(read_safetensors(folder / "narrow.safetensors").at("w") == Traits::to_host(value));
    write_safetensors(folder / "wide.safetensors", {{"w", Traits::to_host(value)}});
    for (const char* file : {"narrow.safetensors", "wide.safetensors"}) {
      copy.copy_(torch::zeros({}));
      load_weights(to, folder / file);
      CHECK(Traits::to_host(copy) == Traits::to_host(value));
    }
  }
}

TEST_CASE("half-precision weights are written from their own memory, and checked there") {
  const auto dtype = GENERATE(torch::kBFloat16, torch::kFloat16);
  torch::Tensor weight = torch::full({3000}, 60000, dtype);
  TorchLoop loop;
  track(loop, "w", weight);
  const Tensor entry = tenter::detail::weights_of(loop).at("w");
  CHECK(tenter::detail::stored_form(entry).bytes().data() == weight.data_ptr());
  CHECK(tenter::detail::stored_form(entry.owned()).bytes().size() == 6000);
  CHECK(all_finite(entry));
  for (const int at : {0, 1500, 2999}) {
    weight[at] = at == 0 ? NAN : -INFINITY;
    CHECK_FALSE(all_finite(entry));
    weight[at] = 0;
  }
}

TEST_CASE("a stored bf16 run resumes exactly, whether it was stored wide or narrow", "[promise7]") {
  const std::string kind = GENERATE("wide", "narrow");
  const support::TempDir folder;
  const support::Surroundings around;
  const auto stored = folder / "run/checkpoints/step-2.safetensors";
  std::filesystem::create_directories(stored.parent_path());
  std::filesystem::copy(TENTER_SOURCE_DIR "/tests/torch/data/" + kind + ".safetensors", stored);
  CHECK(dtype_in(stored, "model/gradients/weight") == (kind == "wide" ? "F32" : "BF16"));
  CHECK(train_bf16(folder / "run", around.options()).equal(train_bf16(folder / "unbroken", around.options())));
  CHECK_THAT(around.log->text(), support::has("resuming from") && !support::has("warning"));
  CHECK(dtype_in(folder / "run/checkpoints/step-6.safetensors", "passes") == "I32");
}

struct Tied : nn::Module {
  explicit Tied(bool tie = true) {
    const torch::Tensor table = register_parameter("embedding", torch::randn({3, 2}));
    register_parameter("head", tie ? table : torch::randn({3, 2}));
    track(loop, "model", *this);
  }
  Tensor get(const std::string& name) const { return Traits::to_host(named_parameters()[name]); }
  TorchLoop loop;
};
const Tensor table = Tensor::of<float>({3, 2}, {1, 2, 3, 4, 5, 6});

TEST_CASE("tied weights load from a file that stores them once, under either name") {
  const support::TempDir folder;
  const std::string kept = GENERATE("embedding", "head");
  write_safetensors(folder / "w.safetensors", {{kept, table}});
  Tied model;
  const WeightsReport report =
      load_weights(model.loop, folder / "w.safetensors", {.allow_missing = GENERATE(false, true)});
  CHECK(report.loaded == Names{"embedding", "head"});
  CHECK(report.missing.empty());
  CHECK(model.get("embedding") == table);
  CHECK(model.get("head") == table);
  Tied untied(false);
  CHECK_ERROR(load_weights(untied.loop, folder / "w.safetensors"), NotFoundError, "lacks 1");
}

TEST_CASE("a weight that is a part or a transpose of a loaded one is loaded with it") {
  const support::TempDir folder;
  write_safetensors(folder / "w.safetensors", {{"whole", table}});
  torch::Tensor whole = torch::zeros({3, 2});
  torch::Tensor row = whole[2];
  torch::Tensor transpose = whole.t();
  TorchLoop loop;
  track(loop, "whole", whole);
  track(loop, "row", row);
  track(loop, "x_transpose", transpose);
  CHECK(load_weights(loop, folder / "w.safetensors").loaded.size() == 3);
  CHECK(Traits::to_host(whole) == table);
  write_safetensors(folder / "w.safetensors", {{"row", Tensor::of<float>({2}, {0, 0})}});
  CHECK_ERROR(load_weights(loop, folder / "w.safetensors"), NotFoundError, "lacks 2");
}

TEST_CASE("tied weights that differ in the file are refused, unless one is skipped") {
  const support::TempDir folder;
  write_safetensors(folder / "w.safetensors", {{"embedding", table}, {"head", Tensor(DType::float32, {3, 2})}});
  Tied model;
  CHECK_ERROR(load_weights(model.loop, folder / "w.safetensors"), ValueError, "'embedding' and 'head' are one tensor");
  load_weights(model.loop, folder / "w.safetensors", {.skip = {"head"}});
  CHECK(model.get("head") == table);
}

}  // namespace torch_test::files
