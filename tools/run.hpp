// What a log directory says about its run: from run.json, or for a run without one from its records and checkpoints.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tool {

struct Reading {
  double value = 0;
  std::int64_t step = 0;
};

struct Launch {
  std::string state{};
  std::string host{};
  double started = 0;
  double updated = 0;
  std::int64_t first_step = 0;
  std::int64_t step = 0;
  std::vector<std::string> changes{};
};

struct Run {
  /// False for a run that may yet go on.
  bool has_ended() const {
    return state == "finished" || state == "stopped" || state == "failed" || state == "diverged";
  }

  std::string folder{};
  /// One of run.json's; or "killed", "forked" (and not yet started), or "unknown" for want of a run.json.
  std::string state{};
  std::string why{};
  std::int64_t step = 0;
  std::optional<std::int64_t> last_step{};
  std::optional<double> last_seen{};
  std::optional<double> seconds_left{};
  std::map<std::string, Reading, std::less<>> newest{};
  std::map<std::string, Reading, std::less<>> best{};
  std::map<std::string, std::string> hparams{};
  /// Those of `hparams` that are text, and not a number or a bool.
  std::vector<std::string> text_hparams{};
  std::map<std::string, std::string> settings{};
  std::vector<Launch> launches{};
  /// For each tag, up to eight means from the start of the run to its end.
  std::map<std::string, std::vector<double>, std::less<>> outlines{};
};

/// Throws unless `folder` is a log directory.
void require_run(const std::string& folder);
/// It reads only a bounded part of the records.
Run read_run(const std::string& folder);
/// One JSON object, on one line.
std::string as_json(const Run& run);

/// `path` itself, or if that is a run, its newest checkpoint.
std::string file_or_newest_checkpoint(const std::string& path);

}  // namespace tool
