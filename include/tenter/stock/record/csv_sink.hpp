// Writes the run's scalars to `logdir`/metrics.csv.
#pragma once

#include <filesystem>
#include <string>

#include "tenter/io/text_formats.hpp"
#include "tenter/stock/sink.hpp"

namespace tenter {

struct CsvSinkOptions {
  std::filesystem::path logdir{};
};

/// One row a scalar, in the columns step, tag and value.
///
/// - The file starts with a byte order mark, so that Excel reads it as UTF-8. Python needs `encoding="utf-8-sig"`.
/// - A tag that a spreadsheet would take for a formula, a number or a date (`=x`, `-log p`, `007`, `1/2`) gets an
///   apostrophe in front. So does one that starts with an apostrophe: removing one gives the tag back.
/// - Numbers have the fewest digits that read back as the same double, in any locale, or are `NaN`, `Infinity` or
///   `-Infinity`.
template <class B = Graph>
class CsvSink : public Sink<B> {
 public:
  using Options = CsvSinkOptions;
  explicit CsvSink(const Options& options) : Sink<B>({options.logdir, "metrics.csv"}, "CsvSink") {}

  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "csv");
    declarations.nothing_else(*this);
  }

 private:
  /// Without the byte order mark, Excel reads the file in a local code page.
  std::string header(SessionRunContext<B>&) override { return "\xEF\xBB\xBFstep,tag,value\n"; }

  void encode(SessionRunContext<B>&, const MetricRecord& record, std::string& out) override {
    if (record.kind != MetricKind::scalar) return;
    detail::append_integer(out, record.step);
    detail::append_csv_string(out += ',', record.tag);
    detail::append_number(out += ',', record.value, "");
    out += '\n';
  }
};

}  // namespace tenter
