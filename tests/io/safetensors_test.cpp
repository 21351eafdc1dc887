#include "tenter/io/safetensors.hpp"

#include <cmath>
#include <limits>
#include <random>

#include "support/catch.hpp"
#include "support/temp_dir.hpp"
#include "tenter/io/checkpoint.hpp"
#include "tenter/io/crc32c.hpp"

namespace safetensors_test {
using namespace tenter;
using namespace std::string_literals;

std::string file_of(const std::string& header, const std::string& data = "") {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape, const std::string& at) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape, at);
}

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

struct Scratch {
  StateDict read(const std::string& contents, const SafetensorsReaderOptions& options = {}) const {
    support::write_file(path, contents);
    return read_safetensors(path, options);
  }
  template <class T>
  Tensor read_vector(const std::string& dtype, std::initializer_list<T> values) const {
    const std::string data = bytes_of(values);
    const std::string only = entry("t", dtype, std::to_string(values.size()), "0," + std::to_string(data.size()));
    return read(file_of("{" + only + "}", data)).at("t");
  }

  support::TempDir dir;
  std::filesystem::path path = dir / "t.safetensors";
};

StateDict random_tensors(std::mt19937& random) {
  StateDict tensors;
  for (auto count = random() % 5; count > 0; --count) {
    Shape shape;
    for (auto rank = random() % 4; rank > 0; --rank) shape.push_back(static_cast<std::int64_t>(random() % 4));
    Tensor tensor(static_cast<DType>(random() % 5), shape);
    for (auto& byte : tensor.mutable_bytes()) byte = std::byte(random() % (tensor.dtype() == DType::boolean ? 2 : 256));
    const char* names[] = {"w", "a/b", "\"q\"\\", "\n", "\xC3\xA9", ""};
    tensors[names[random() % 6] + std::to_string(count)] = tensor;
  }
  return tensors;
}

TEST_CASE("the writer gives the bytes that the reference writer gives") {
  const Scratch scratch;
  write_safetensors(scratch.path, {{"w", Tensor::of<float>({2}, {1, 2})}});
  CHECK(support::read_file(scratch.path) ==
        file_of("{" + entry("w", "F32", "2", "0,8") + "}  ", bytes_of<float>({1, 2})));
}

TEST_CASE("the writer refuses what the format cannot hold, and leaves the old file") {
  const Scratch scratch;
  support::write_file(scratch.path, "old");
  CHECK_ERROR(write_safetensors(scratch.path, {{"w", Tensor()}}), ValueError, "'w': the tensor has no value");
  CHECK_ERROR(write_safetensors(scratch.path, {{"__metadata__", 1}}), ValueError, "cannot be named");
  CHECK_ERROR(write_safetensors(scratch.path, {{"\xFF", 1}}), ValueError, "not valid UTF-8");
  CHECK(support::read_file(scratch.path) == "old");
}

TEST_CASE("narrow floats and integers are widened exactly") {
  const Scratch scratch;
  const float infinity = std::numeric_limits<float>::infinity();
  CHECK(scratch.read_vector<std::uint16_t>("F16", {0x3C00, 0xC100, 0x7BFF, 0x0001, 0x8000, 0xFC00}) ==
        Tensor::of<float>({6}, {1, -2.5, 65504, 0x1p-24F, -0.0F, -infinity}));
  CHECK(std::isnan(scratch.read_vector<std::uint16_t>("F16", {0x7E00}).scalar()));
  CHECK(scratch.read_vector<std::uint16_t>("BF16", {0x3F80, 0xC020}) == Tensor::of<float>({2}, {1, -2.5}));
  CHECK(scratch.read_vector<std::int8_t>("I8", {-128, 127}) == Tensor::of<std::int64_t>({2}, {-128, 127}));
  CHECK(scratch.read_vector<std::int16_t>("I16", {-300, 2}) == Tensor::of<std::int64_t>({2}, {-300, 2}));
  CHECK(scratch.read_vector<std::uint16_t>("U16", {65535}) == Tensor::of<std::int64_t>({1}, {65535}));
  CHECK(scratch.read_vector<std::int32_t>("I32", {-70000, 1}) == Tensor::of<std::int64_t>({2}, {-70000, 1}));
  CHECK(scratch.read_vector<std::uint32_t>("U32", {UINT32_MAX}) == Tensor::of<std::int64_t>({1}, {UINT32_MAX}));
  CHECK(scratch.read_vector<std::uint8_t>("BOOL", {0, 7}) == Tensor::of<bool>({2}, {false, true}));
  CHECK_ERROR(scratch.read_vector<std::uint64_t>("U64", {UINT64_MAX}), ValueError, "too large for int64");
}

TEST_CASE("a tensor that tenter cannot hold does not keep the others from being read") {
  const Scratch scratch;
  support::write_file(scratch.path, file_of("{" + entry("tiny", "F4", "2", "0,1") + "," + entry("w", "U8", "", "1,2") +
                                                "," + entry("deep", "U8", "1,1,1,1,1,1,1", "2,3") + "}",
                                            "abc"));
  const SafetensorsReader file(scratch.path);
  CHECK(file.read("w").scalar() == 'b');
  CHECK_ERROR(file.read("tiny"), ValueError, "the dtype F4 is not supported");
  CHECK_ERROR(file.read("deep"), ValueError, "at most 6 axes");
  CHECK_ERROR(file.read("v"), NotFoundError, "no tensor 'v'");
}

TEST_CASE("the reader takes every layout that the format allows") {
  const Scratch scratch;
  CHECK(scratch.read(file_of("{}")).empty());
  CHECK(scratch.read(file_of(R"({"__metadata__":null})")).empty());
  const StateDict tensors =
      scratch.read(file_of(R"({"b":{"data_offsets":[1,2],"note":{"shape":[-1.5,null]},"shape":[],"dtype":"U8"},)" +
                               entry("none", "F32", "3,0", "1,1") + "," + entry("a", "U8", "1", "0,1") + "}",
                           "xy"));
  CHECK(tensors.at("a").scalar() == 'x');
  CHECK(tensors.at("b").scalar() == 'y');
  CHECK(tensors.at("none").shape() == Shape{3, 0});
}

TEST_CASE("the reader names what is wrong with a malformed file") {
  const Scratch scratch;
  const std::string a = entry("a", "U8", "2", "0,2");
  const std::pair<std::string, std::string> cases[] = {
      {"abc", "it has only 3 bytes"},
      {"version https://git-lfs", "truncated or of another format"},
      {file_of(""), "does not start with '{'"},
      {file_of(" {}"), "does not start with '{'"},
      {file_of("{}\0\0"s), "NUL"},
      {file_of("{} x"), "not valid JSON"},
      {file_of("{" + entry("a", "U8", "18446744073709551616", "0,2") + "}", "xy"), "not a 64-bit integer"},
      {file_of("{\"\xFF\":{}}"), "not valid JSON"},
      {file_of("{" + a + "}", "x"), "is truncated"},
      {file_of("{" + a + "}", "xyz"), "bytes to spare"},
      {file_of("{" + a + "," + a + "}", "xy"), "'a' appears twice"},
      {file_of("{" + a + "," + entry("b", "U8", "1", "3,4") + "}", "wxyz"), "leave a gap at byte 2"},
      {file_of("{" + a + "," + entry("b", "U8", "2", "1,3") + "}", "xyz"), "overlap at byte 1"},
      {file_of("{" + entry("a", "F32", "1", "0,2") + "}", "xy"), "take 32 bits"},
      {file_of("{" + entry("a", "U8", "0", "2,0") + "}"), "lies at bytes 2 to 0"},
      {file_of("{" + entry("a", "F4", "1", "0,0") + "}"), "take 4 bits"},
      {file_of("{" + entry("a", "U8", "-2", "0,2") + "}", "xy"), "a negative number in 'shape'"},
      {file_of("{" + entry("a", "U8", "2.0", "0,2") + "}", "xy"), "not a 64-bit integer"},
      {file_of("{" + entry("a", "U8", "[2]", "0,2") + "}", "xy"), "a list in 'shape'"},
      {file_of("{" + entry("a", "U8", "4294967296,4294967296", "0,0") + "}"), "too large to count"},
      {file_of("{" + entry("a", "U8", "2", "0,1,2") + "}", "xy"), "two data_offsets"},
      {file_of("{" + entry("a", "F128", "", "0,0") + "}"), "unknown dtype 'F128'"},
      {file_of(R"({"a":{"shape":[],"shape":[]}})"), "has 'shape' twice"},
      {file_of(R"({"a":{}})"), "needs a dtype"},
      {file_of(R"({"a":[]})"), "is a list, not an object"},
      {file_of(R"({"__metadata__":{"step":3}})"), "a number in 'step'"},
      {file_of(R"({"a":{"note":)" + std::string(100000, '[')), "nested too deeply"},
  };
  for (const auto& fault : cases) CHECK_ERROR(scratch.read(fault.first), DataLossError, fault.second);
  CHECK_ERROR(scratch.read("abc"), DataLossError, "t.safetensors");
  CHECK_ERROR(read_safetensors(scratch.dir / "absent"), IoError, "No such file");
}

TEST_CASE("an oversized file is refused before memory is taken for it") {
  const Scratch scratch;
  CHECK_ERROR(scratch.read(file_of("{}      "), {.max_header_bytes = 7}), DataLossError, "over the limit of 7");
  const std::string two = file_of("{" + entry("a", "I8", "2", "0,2") + "," + entry("b", "I8", "1", "2,3") + "}", "xyz");
  CHECK_ERROR(scratch.read(two, {.max_tensor_bytes = 23}), ValueError, "would take 24 bytes, over the limit of 23");
  CHECK(scratch.read(two, {.max_tensor_bytes = 24}).size() == 2);
}

TEST_CASE("random tensors come back bit for bit, and a mangled file is read whole or refused") {
  const Scratch scratch;
  std::mt19937 random(4);
  int refused = 0;
  for (int round = 0; round < 25; ++round) {
    const StateDict tensors = random_tensors(random);
    const SafetensorsMetadata metadata{{"round \"", std::to_string(round)}};
    write_safetensors(scratch.path, tensors, metadata);
    REQUIRE(read_safetensors(scratch.path) == tensors);
    REQUIRE(SafetensorsReader(scratch.path).metadata() == metadata);

    const std::string whole = support::read_file(scratch.path);
    REQUIRE_THROWS_AS(scratch.read(whole.substr(0, random() % whole.size())), DataLossError);
    for (int change = 0; change < 20; ++change) {
      std::string mangled = whole;
      const std::string_view syntax = "0123456789[]{},:\"-e";
      mangled[random() % whole.size()] = change % 2 == 0 ? syntax[random() % syntax.size()] : char(random());
      try {
        const StateDict read = scratch.read(mangled);
        REQUIRE(read.size() == tensors.size());
      } catch (const DataLossError&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("a checkpoint with any one byte changed is refused as damaged") {
  const Scratch scratch;
  const StateDict snapshot{{"w", Tensor::of<float>({2}, {1, 2})}, {"tenter/step", 3}};
  detail::write_checkpoint(detail::path_text(scratch.path), snapshot);
  CHECK(read_checkpoint(scratch.path) == snapshot);
  const std::string whole = support::read_file(scratch.path);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] = static_cast<char>(flipped[i] ^ (1 << (i % 8)));
    support::write_file(scratch.path, flipped);
    REQUIRE_THROWS_AS(read_checkpoint(scratch.path), DataLossError);
  }
}

TEST_CASE("a sound file of another version, or of weights alone, is not called damaged") {
  const Scratch scratch;
  detail::write_checkpoint(detail::path_text(scratch.path), {{"w", 1.0}});
  std::string newer = support::read_file(scratch.path);
  newer.replace(newer.find(R"(:"2")"), 4, R"(:"3")").resize(newer.size() - 4);
  support::write_file(scratch.path, newer + bytes_of({detail::crc32c(newer)}));
  CHECK_ERROR(read_checkpoint(scratch.path), ValueError, "has format version '3'");
  write_safetensors(scratch.path, {{"w", 1.0}});
  CHECK_ERROR(read_checkpoint(scratch.path), ValueError, "use load_weights");
}

}  // namespace safetensors_test
