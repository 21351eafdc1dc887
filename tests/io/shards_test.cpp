// Models in several safetensors files, and the names that Python drops for tied weights.
#include <fstream>

#include "support/rig.hpp"
#include "support/temp_dir.hpp"
#include "tenter/io/weights.hpp"

namespace shards_test {
using namespace tenter;
using Names = std::vector<std::string>;

struct Sharded : support::TempDir {
  Sharded() {
    write_safetensors(*this / "one.safetensors", {{"a", 1.0}, {"unlisted", 9.0}}, {{"format", "pt"}});
    write_safetensors(*this / "parts/two.safetensors", {{"b", 2.0}});
    for (const auto& [name, weight] : {std::pair("a", &a), {"b", &b}}) track(loop, name, *weight, StateScope::weights);
  }
  std::filesystem::path index(const std::string& text) const {
    std::ofstream(*this / "model.safetensors.index.json") << text;
    return *this / "model.safetensors.index.json";
  }

  double a = 0;
  double b = 0;
  Loop<> loop;
};

const std::string both = R"("weight_map": {"a": "one.safetensors", "b": "parts/two.safetensors"})";

TEST_CASE("a sharded model loads by its index or its folder, and a single file there comes first") {
  Sharded files;
  const auto index =
      files.index(R"({"metadata": {"total_size": 16, "x": [{"weight_map": 1}]}, "y": [[]], )" + both + "}");
  CHECK(load_weights(files.loop, GENERATE(true, false) ? index : files.path()).loaded == Names{"a", "b"});
  CHECK(files.a == 1);
  CHECK(files.b == 2);
  CHECK(read_safetensors(index) == StateDict{{"a", 1.0}, {"b", 2.0}});
  CHECK(SafetensorsReader(index).metadata() == SafetensorsMetadata{{"format", "pt"}});
  CHECK_ERROR(read_safetensors(index, {.max_tensor_bytes = 15}), ValueError, "would take 16 bytes");
  write_safetensors(files / "model.safetensors", {{"c", 3.0}});
  CHECK(SafetensorsReader(files.path()).names() == Names{"c"});
}

TEST_CASE("a name that Python dropped for a tied weight is filled from the one that it kept") {
  Sharded files;
  write_safetensors(files / "tied.safetensors", {{"a", 1.0}}, {{"b", "a"}, {"note", "a"}});
  const auto index = files.index(R"({"metadata": {"b": "a"}, "weight_map": {"a": "one.safetensors"}})");
  const WeightsReport report = load_weights(files.loop, GENERATE(true, false) ? index : files / "tied.safetensors");
  CHECK(report.loaded == Names{"a", "b"});
  CHECK(report.unused.empty());
  CHECK(files.b == 1);
}

TEST_CASE("a faulty index is refused with its fault, and the model stays as it was") {
  Sharded files;
  const auto load = [&](const std::string& text) { load_weights(files.loop, files.index(text)); };
  const auto with_b_in = [&](const std::string& file) {
    load(R"({"weight_map": {"a": "one.safetensors", "b": )" + file + "}}");
  };
  CHECK_ERROR(load("{" + both), DataLossError, "not a sound index of safetensors files: it is not valid JSON");
  CHECK_ERROR(load(R"({"model_type": "gpt2"})"), DataLossError, "no 'weight_map'");
  CHECK_ERROR(load(R"({"weight_map": ["one.safetensors"]})"), DataLossError, "must give a file's name");
  CHECK_ERROR(with_b_in("2"), DataLossError, "must give a file's name");
  CHECK_ERROR(with_b_in(R"("three.safetensors")"), NotFoundError, "three.safetensors', which is missing");
  CHECK_ERROR(with_b_in(R"("one.safetensors")"), DataLossError, "puts 'b' in 'one.safetensors', which has no such");
  for (const char* file : {R"("../two.safetensors")", R"("/two.safetensors")", R"("model.safetensors.index.json")"}) {
    CHECK_ERROR(with_b_in(file), DataLossError, "is not a safetensors file within its folder");
  }
  CHECK(files.a == 0);
}

}  // namespace shards_test
