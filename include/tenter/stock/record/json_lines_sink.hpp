// Writes the run's scalars to `logdir`/metrics.jsonl.
#pragma once

#include <filesystem>
#include <string>

#include "tenter/io/text_formats.hpp"
#include "tenter/stock/sink.hpp"

namespace tenter {

struct JsonLinesSinkOptions {
  std::filesystem::path logdir{};
};

/// One line a scalar: {"step": 469, "tag": "validation/accuracy", "value": 0.84}. JSON has no number for NaN or
/// infinity, so those are the strings "NaN", "Infinity" and "-Infinity".
template <class B = Graph>
class JsonLinesSink : public Sink<B> {
 public:
  using Options = JsonLinesSinkOptions;
  explicit JsonLinesSink(const Options& options) : Sink<B>({options.logdir, "metrics.jsonl"}, "JsonLinesSink") {}

  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "jsonl");
    declarations.nothing_else(*this);
  }

 private:
  void encode(SessionRunContext<B>&, const MetricRecord& record, std::string& out) override {
    if (record.kind != MetricKind::scalar) return;
    detail::append_integer(out += R"({"step": )", record.step);
    detail::append_json_string(out += R"(, "tag": )", record.tag);
    detail::append_number(out += R"(, "value": )", record.value, "\"");
    out += "}\n";
  }
};

}  // namespace tenter
