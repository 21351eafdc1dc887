// How `tenter verify` and the program that it has started reach each other: three variables, and one file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tenter/core/detail/bodies.hpp"

namespace tenter {
namespace detail {

struct RehearsalPlan {
  static constexpr const char* folder_variable = "TENTER_REHEARSAL";
  static constexpr const char* steps_variable = "TENTER_REHEARSAL_STEPS";
  static constexpr const char* pause_variable = "TENTER_REHEARSAL_PAUSE";
  /// Within the folder.
  static constexpr const char* trace_name = "trace";
  static constexpr const char* files_name = "files";

  std::string folder{};
  /// The process ends after so many steps, counted over all launches.
  std::int64_t steps = 0;
  /// The session is preempted after this hooked run, counted in the same way. Zero for never.
  std::int64_t pause_after_run = 0;
};

/// Null outside a rehearsal.
const RehearsalPlan* rehearsal_plan();
/// Throws `IoError` if the text cannot be written.
void append_to_trace(std::string_view text);
/// Ends the process, and runs no destructor and no exit handler.
[[noreturn]] void end_rehearsal();

}  // namespace detail

/// True in a program that `tenter verify` has started. Whatever tenter writes then goes to a scratch folder, and pieces
/// that declare `Role::sink` are left out. Code that writes files or reports to a tracker by other means can ask here.
inline bool is_rehearsal() { return detail::rehearsal_plan() != nullptr; }

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#ifdef _WIN32
#include <share.h>
#endif

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "tenter/core/errors.hpp"
#include "tenter/os/process.hpp"
#include "tenter/os/windows/api.hpp"

namespace tenter::detail {

TENTER_ENTRY_BODY const RehearsalPlan* rehearsal_plan() {
  static const RehearsalPlan* const plan = []() -> const RehearsalPlan* {
    const auto number = [](const char* name) { return std::strtoll(environment_variable(name).c_str(), nullptr, 10); };
    const std::string folder = environment_variable(RehearsalPlan::folder_variable);
    if (folder.empty()) return nullptr;
    return new RehearsalPlan{folder, number(RehearsalPlan::steps_variable), number(RehearsalPlan::pause_variable)};
  }();
  return plan;
}

TENTER_COLD_BODY void append_to_trace(std::string_view text) {
  const std::string path = rehearsal_plan()->folder + "/" + RehearsalPlan::trace_name;
#ifdef _WIN32
  std::FILE* file = ::_wfsopen(win32::long_path(path).c_str(), L"ab", _SH_DENYNO);
#else
  std::FILE* file = std::fopen(path.c_str(), "a");
#endif
  const bool is_written = file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size();
  const bool is_closed = file != nullptr && std::fclose(file) == 0;
  if (is_written && is_closed) return;
  throw IoError("cannot write '{}', in the folder that {} names: {}", path, RehearsalPlan::folder_variable,
                std::generic_category().message(errno));
}

TENTER_COLD_BODY void end_rehearsal() {
  std::fflush(stdout);
  std::_Exit(0);
}

}  // namespace tenter::detail

#endif
