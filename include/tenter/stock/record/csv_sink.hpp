// Writes the run's scalars to `logdir`/metrics.csv.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "tenter/core/detail/format.hpp"
#include "tenter/io/text_formats.hpp"
#include "tenter/stock/sink.hpp"

namespace tenter {

struct CsvSinkOptions {
  std::filesystem::path logdir{};
};

/// One row a scalar, in the columns step, tag and value.
template <class B = Graph>
class CsvSink : public detail::Sink<B> {
 public:
  using Options = CsvSinkOptions;
  explicit CsvSink(Options options) : detail::Sink<B>("CsvSink", std::move(options.logdir), "metrics.csv") {}

  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "csv");
    declarations.nothing_else(*this);
  }

 private:
  /// Without the byte order mark, Excel reads the file in a local code page.
  void start_file(SessionRunContext<B>&, std::int64_t, std::string& out) const override {
    out += "\xEF\xBB\xBFstep,tag,value\n";
  }

  void encode(SessionRunContext<B>&, const MetricRecord& record, std::string& out) const override {
    if (record.kind != MetricKind::scalar) return;
    out += fmt::format("{},", record.step);
    detail::append_csv_string(out, record.tag);
    out += ',';
    detail::append_number(out, record.value, "");
    out += '\n';
  }
};

}  // namespace tenter
