#include "records.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <span>

namespace tool {
namespace {

/// Undoes `append_json_string`, which writes \", \\ and \u00XX.
void unescape_tag(std::string_view text, std::string& tag) {
  tag.clear();
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && text.substr(i + 1).starts_with("u00") && i + 6 <= text.size()) {
      unsigned code = 0;
      std::from_chars(text.data() + i + 4, text.data() + i + 6, code, 16);
      tag += static_cast<char>(code);
      i += 5;
    } else {
      if (text[i] == '\\' && i + 1 < text.size()) ++i;
      tag += text[i];
    }
  }
}

}  // namespace

double Record::number() const {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  double number = std::numeric_limits<double>::quiet_NaN();
  if (value.starts_with('"'))
    return value == R"("Infinity")" ? infinity : value == R"("-Infinity")" ? -infinity : number;
#ifdef __cpp_lib_to_chars
  std::from_chars(value.data(), value.data() + value.size(), number);
  return number;
#else
  return std::strtod(value.data(), nullptr);  // the line's closing brace ends it
#endif
}

RecordReader::RecordReader(const std::string& logdir) {
  const std::string path = tenter::detail::path_in(logdir, "metrics.jsonl");
  if (!tenter::detail::file_exists(path)) return;
  file_ = tenter::detail::File(path, tenter::detail::OpenMode::read);
  end_ = size_ = file_.size();
}

void RecordReader::restrict_to(std::uint64_t begin, std::uint64_t end) {
  end_ = std::min(end, size_);
  offset_ = std::min(begin, end_);
  block_.clear();
  line_start_ = 0;
}

bool RecordReader::next(Record& record) {
  for (;;) {
    const std::size_t line_end = block_.find('\n', line_start_);
    if (line_end == std::string::npos) {
      if (read_more()) continue;
      return false;
    }
    const std::string_view line(block_.data() + line_start_, line_end - line_start_);
    line_start_ = line_end + 1;
    if (parse(line, record)) return true;
  }
}

bool RecordReader::read_more() {
  constexpr std::size_t block_size = std::size_t{1} << 18U;
  if (offset_ >= end_) return false;
  block_.erase(0, line_start_);
  line_start_ = 0;
  if (block_.size() > block_size) block_.clear();  // no record is that long
  const std::size_t kept = block_.size();
  block_.resize(kept + std::min<std::uint64_t>(block_size, end_ - offset_));
  const std::size_t count = file_.read(offset_, std::as_writable_bytes(std::span(block_)).subspan(kept));
  block_.resize(kept + count);
  offset_ += count;
  return count > 0;
}

/// {"step": 469, "tag": "validation/accuracy", "value": 0.84}
bool RecordReader::parse(std::string_view line, Record& record) {
  constexpr std::string_view before_step = R"({"step": )";
  constexpr std::string_view before_tag = R"(, "tag": ")";
  constexpr std::string_view before_value = R"(", "value": )";
  if (!line.starts_with(before_step) || !line.ends_with('}')) return false;
  const char* const brace = &line.back();
  const auto [after_step, error] = std::from_chars(line.data() + before_step.size(), brace, record.step);
  std::string_view rest(after_step, static_cast<std::size_t>(brace - after_step));
  if (error != std::errc() || !rest.starts_with(before_tag)) return false;
  rest.remove_prefix(before_tag.size());

  std::size_t quote = rest.find('"');
  const bool has_escapes = rest.find('\\') != std::string_view::npos;
  if (has_escapes) quote = rest.rfind(before_value);
  if (quote == std::string_view::npos || !rest.substr(quote).starts_with(before_value)) return false;
  record.tag = rest.substr(0, quote);
  record.value = rest.substr(quote + before_value.size());
  if (has_escapes) {
    unescape_tag(record.tag, unescaped_tag_);
    record.tag = unescaped_tag_;
  }
  return !record.value.empty();
}

}  // namespace tool
