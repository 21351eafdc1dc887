// The commands of `tenter`. Each returns the exit code, and throws where it cannot do its work.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tool {

/// The exit code of a command that could not do its work, also for a mistake in its arguments.
inline constexpr int could_not_try = 3;

struct VerifyOptions {
  std::vector<std::string> command{};
  std::int64_t steps = 200;
};
int verify(const VerifyOptions& options);

struct StatusOptions {
  std::vector<std::string> runs{};
  std::vector<std::string> metrics{};
  bool watch = false;
  bool json = false;
};
int status(const StatusOptions& options);

struct PlotOptions {
  std::vector<std::string> runs{};
  std::vector<std::string> metrics{};
  std::string output{};
  bool logarithmic = false;
};
int plot(const PlotOptions& options);

int diff(const std::string& first, const std::string& second);
int fork_run(const std::string& checkpoint, const std::string& folder);
int show(const std::string& path, bool all);

/// One line on standard error.
void complain(const std::string& message);

}  // namespace tool
