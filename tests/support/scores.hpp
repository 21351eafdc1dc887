// Helpers for tests of savers and deciders: a scripted metric, a hook that acts on one step, and a folder's contents.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "support/rig.hpp"
#include "support/temp_dir.hpp"
#include "tenter/io/checkpoint.hpp"

namespace support {

/// Publishes `values[n - 1]` when epoch n closes, while there are any.
template <class B>
tenter::CallbackFactory<B> scores(const std::string& tag, const std::vector<double>& values) {
  const auto publish = [=](tenter::SessionRunContext<B>& context) {
    const auto index = static_cast<std::size_t>(context.epoch_num() - 1);
    if (index < values.size()) context.metrics().scalar(tag, values[index]);
  };
  return tenter::CallbackFactory<B>({.trigger = publish});
}

template <class B>
Recorder<B> after_step(std::int64_t step, const std::function<void(tenter::SessionRunContext<B>&)>& action) {
  return Recorder<B>([=](const std::string& event, tenter::SessionRunContext<B>& context) {
    if (event == "after_step" && context.step() == step) action(context);
  });
}

/// Ends the run as a kill would: with no `end`, and no last save.
template <class B>
Recorder<B> crash_after(std::int64_t step) {
  return after_step<B>(step, [](tenter::SessionRunContext<B>&) { throw std::runtime_error("crash"); });
}

inline std::vector<std::int64_t> saved_steps(const TempDir& logdir) {
  std::vector<std::int64_t> steps;
  for (const auto& file : tenter::list_checkpoints(logdir.path())) steps.push_back(file.step);
  return steps;
}

/// Each file's path with its contents and the time of its last change.
inline std::map<std::string, std::string> files_in(const TempDir& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (!entry.is_regular_file()) continue;
    const auto changed = static_cast<std::int64_t>(entry.last_write_time().time_since_epoch().count());
    files[entry.path().lexically_relative(folder.path()).generic_string()] =
        read_file(entry.path()) + std::to_string(changed);
  }
  return files;
}

}  // namespace support
