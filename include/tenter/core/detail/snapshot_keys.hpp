// The names in a snapshot: the model's state goes under its own, and all else under "tenter/". They are frozen.
#pragma once

#include <string_view>

namespace tenter::detail {

inline constexpr std::string_view loop_prefix = "tenter/";
inline constexpr std::string_view step_key = "tenter/step";
/// The name of the instruction set that the model computed with, as text.
inline constexpr std::string_view kernels_key = "tenter/kernels";
inline constexpr std::string_view hooks_prefix = "tenter/hooks/";
/// Between a hook's key, which may hold '/', and its fields.
inline constexpr std::string_view field_separator = "::";
/// State that outlasts the piece that wrote it.
inline constexpr std::string_view run_prefix = "tenter/run/";
/// A stop that a relaunch respects.
inline constexpr std::string_view verdict_prefix = "tenter/verdict/";
/// Ends the name of a field that is a setting. Its value is text.
inline constexpr std::string_view setting_suffix = "@setting";
/// Ends the name of a field's mark as each worker's own. Its value is a `ShareOut`.
inline constexpr std::string_view per_worker_suffix = "@per_worker";
/// The generators as they were when the epoch opened.
inline constexpr std::string_view epoch_random_prefix = "tenter/position/epoch_random/";
/// For each worker but the chief, what differs from the chief's state.
inline constexpr std::string_view workers_prefix = "tenter/workers/";
/// Ends the name of an entry there that the chief has and this worker has not.
inline constexpr std::string_view absent_suffix = "@absent";
inline constexpr std::string_view worker_count_key = "tenter/workers/count";

/// The key of the hook that an entry of a snapshot belongs to, or nothing.
constexpr std::string_view owner_of(std::string_view entry) {
  if (!entry.starts_with(hooks_prefix)) return {};
  return entry.substr(hooks_prefix.size(), entry.rfind(field_separator) - hooks_prefix.size());
}

}  // namespace tenter::detail
