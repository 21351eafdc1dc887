// Writes the run's scalars to `logdir`/metrics.jsonl.
#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "tenter/io/text_formats.hpp"
#include "tenter/stock/sink.hpp"

namespace tenter {

struct JsonLinesSinkOptions {
  std::filesystem::path logdir{};
};

/// One line a scalar: {"step": 469, "tag": "validation/accuracy", "value": 0.84}. JSON has no number for NaN or
/// infinity, so those are the strings "NaN", "Infinity" and "-Infinity".
template <class B = Graph>
class JsonLinesSink : public detail::Sink<B> {
 public:
  using Options = JsonLinesSinkOptions;
  explicit JsonLinesSink(Options options)
      : detail::Sink<B>("JsonLinesSink", std::move(options.logdir), "metrics.jsonl") {}

  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "jsonl");
    declarations.nothing_else(*this);
  }

 private:
  void encode(SessionRunContext<B>&, const MetricRecord& record, std::string& out) const override {
    if (record.kind != MetricKind::scalar) return;
    out.append(R"({"step": )").append(std::to_string(record.step)).append(R"(, "tag": )");
    detail::append_json_string(out, record.tag);
    out += R"(, "value": )";
    detail::append_number(out, record.value, "\"");
    out += "}\n";
  }
};

}  // namespace tenter
