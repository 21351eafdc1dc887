#include "trace.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <tenter/os/path.hpp>

namespace tool {
namespace {

std::optional<Kind> kind_named(const std::string& word) {
  constexpr const char* names[] = {"batch", "value", "rate", "weight", "state", "metric"};
  for (std::size_t i = 0; i < std::size(names); ++i) {
    if (word == names[i]) return static_cast<Kind>(i);
  }
  return std::nullopt;
}

/// A stream would refuse "nan" and "inf".
double read_real(std::istream& line) {
  std::string word;
  line >> word;
  return std::strtod(word.c_str(), nullptr);
}

std::string rest_of(std::istream& line) {
  std::string rest;
  line.get();
  std::getline(line, rest);
  return rest;
}

Fingerprint read_fingerprint(std::istream& line) {
  Fingerprint print;
  line >> print.digest >> print.is_real;
  print.norm = read_real(line);
  int count = 0;
  for (line >> count; count > 0 && line; --count) print.samples.push_back(read_real(line));
  return print;
}

}  // namespace

double distance(const Fingerprint& a, const Fingerprint& b) {
  if (a.digest == b.digest) return 0;
  if (!a.is_real || !b.is_real || a.samples.size() != b.samples.size()) return 1;
  double gap = 0;
  double size = 0;
  for (std::size_t i = 0; i < a.samples.size(); ++i) {
    if (std::isfinite(a.samples[i]) != std::isfinite(b.samples[i])) return 1;
    if (!std::isfinite(a.samples[i])) continue;
    gap = std::hypot(gap, a.samples[i] - b.samples[i]);
    size = std::hypot(size, std::max(std::abs(a.samples[i]), std::abs(b.samples[i])));
  }
  const double in_norms = a.norm != b.norm ? std::abs(a.norm - b.norm) / std::max(a.norm, b.norm) : 0;
  const double largest = std::max({in_norms, size > 0 ? gap / size : 0, 1e-16});
  return largest < 1 ? largest : 1;
}

void Trace::add_launch(const std::string& path) {
  has_started = was_restored = false;
  ending = Ending::none;
  std::ifstream file(tenter::detail::path_from(path), std::ios::binary);
  for (std::string text; std::getline(file, text);) {
    std::istringstream line(text);
    std::string word;
    line >> word;
    if (word == "refused") {
      ending = Ending::refused;
      refusal = rest_of(line);
      continue;
    }
    std::int64_t number = 0;
    line >> number;
    if (word == "paused") ending = Ending::paused;
    if (word == "end") ending = Ending::ended;
    if (word == "start" && !has_started) {  // a later one is a roll-back
      has_started = true;
      line >> was_restored;
      if (number > 0) resumes.push_back(number);
    }
    if (number < 1) continue;
    if (word == "pass") runs[number].ends_pass = true;
    if (word == "run") {
      TracedRun& run = runs[number];
      line >> run.step >> run.made_update >> run.epoch >> run.steps_per_epoch;
    }
    if (const std::optional<Kind> kind = kind_named(word)) {
      Fingerprint print = read_fingerprint(line);
      runs[number].entries[{*kind, rest_of(line)}] = std::move(print);
    }
  }
}

}  // namespace tool
