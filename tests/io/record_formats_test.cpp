#include <limits>

#include "support/catch.hpp"
#include "tenter/io/detail/png.hpp"
#include "tenter/io/event_encoder.hpp"
#include "tenter/io/histogram.hpp"
#include "tenter/io/proto_writer.hpp"
#include "tenter/io/text_formats.hpp"

namespace record_formats_test {
using namespace tenter;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

std::string hex(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string spelt(void (*append)(std::string&, std::string_view), std::string_view text) {
  std::string out;
  append(out, text);
  return out;
}

TEST_CASE("event records equal the bytes that TensorBoard is known to read") {
  std::string out = detail::first_events(Seconds(1700000000), {}, {}).substr(0, 40);
  CHECK(hex(out) == "1800000000000000a37f4b220900000040fc54d9411a0d627261696e2e4576656e743a32eced8f9d");
  out.clear();
  detail::append_event(out, Seconds(1700000000), {.step = 300, .tag = "loss", .value = 0.5});
  CHECK(hex(out) == "1b000000000000001a0d9e130900000040fc54d94110ac022a0d0a0b0a046c6f7373150000003fa1f07b99");
}

TEST_CASE("a red pixel is the PNG file that Pillow is known to read") {
  CHECK(hex(detail::png_file({"\xff\0\0", 3}, 1, 3)) ==
        "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
        "0000000f494441547801010400fbff00ff0000030101008d1de5820000000049454e44ae426082");
}

TEST_CASE("an image becomes a batch of bytes, and one that cannot be shown is refused") {
  Metrics metrics([] { return 0; });
  metrics.image("a", Tensor::of<double>({2, 3}, {-1, 0, 0.5, 1, infinity, not_a_number}));
  CHECK(metrics.pending()[0].samples == Tensor::of<std::uint8_t>({1, 2, 3, 1}, {0, 0, 128, 255, 255, 0}));
  CHECK_ERROR(metrics.image("b", Tensor(DType::float32, {5, 28, 28})), ValueError, "'b' is [5, 28, 28]; give it");
  CHECK_ERROR(metrics.image("b", Tensor(DType::float32, {0, 28})), ValueError, "'b' is [0, 28]");
  CHECK_ERROR(metrics.image("b", Tensor(DType::int64, {2, 2})), ValueError, "cast it to uint8");
}

TEST_CASE("the protobuf writer spells negative numbers and long nested messages") {
  std::string out;
  detail::ProtoWriter proto(out);
  proto.integer(1, -1);
  CHECK(hex(out) == "08ffffffffffffffffff01");
  out.clear();
  proto.message(2, [&] { proto.text(1, std::string(200, 'a')); });
  CHECK(hex(out.substr(0, 7)) == "12cb010ac80161");
}

TEST_CASE("a histogram counts every finite element once") {
  const detail::Histogram histogram(Tensor::of<double>({7}, {0, 1, 1, 3.5, 4, infinity, not_a_number}), 4);
  CHECK(histogram.limits == std::vector<double>{1, 2, 3, 4});
  CHECK(histogram.counts == std::vector<double>{1, 2, 0, 2});
  CHECK(histogram.count == 5);
  CHECK(histogram.sum == 9.5);
}

TEST_CASE("a histogram copes with equal, extreme and missing elements") {
  CHECK(detail::Histogram(Tensor::of<std::int64_t>({2}, {5, 5}), 4).counts == std::vector<double>{2});
  CHECK(detail::Histogram(Tensor::of<double>({2}, {-1.7e308, 1.7e308}), 3).counts == std::vector<double>{1, 0, 1});
  CHECK(detail::Histogram(Tensor(DType::float32, {0}), 4).counts.empty());
  CHECK(detail::Histogram(Tensor(not_a_number), 4).count == 0);
}

TEST_CASE("any bytes make a valid JSON string") {
  CHECK(spelt(detail::append_json_string, "a\"b\\c\n损失🙂") == R"("a\"b\\c\u000a损失🙂")");
  // A stray byte, an overlong form, a surrogate and a cut-off character.
  CHECK(spelt(detail::append_json_string, "\xff|\xc0\x80|\xed\xa0\x80|\xe6\x8d") == "\"�|��|���|��\"");
}

TEST_CASE("a CSV field stays text in a spreadsheet") {
  CHECK(spelt(detail::append_csv_string, "a,\"b\"\n") == "\"a,\"\"b\"\"\n\"");
  CHECK(spelt(detail::append_csv_string, "3d/loss") == "\"3d/loss\"");
  const std::string risky = GENERATE("=1+1", "-log p", "+x", "@x", "\t=x", "'x", "007", "1/2", "1e3");
  CHECK(spelt(detail::append_csv_string, risky) == "\"'" + risky + "\"");
}

TEST_CASE("numbers are written to read back exactly, and non-finite ones by name") {
  std::string out;
  for (const double value : {0.84, 1.0 / 3, 1e300, -not_a_number, infinity, -infinity}) {
    detail::append_number(out, value, "'");
    out += ' ';
  }
  CHECK(out == "0.84 0.3333333333333333 1e+300 'NaN' 'Infinity' '-Infinity' ");
}

}  // namespace record_formats_test
