// Tells the files that stock pieces write to a log directory from the user's own.
#pragma once

#include <string>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// True for a stock sink's file, and for a best file that has its default name.
bool is_stock_file(const std::string& folder, const std::string& name);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/io/checkpoint.hpp"
#include "tenter/io/detail/name_pattern.hpp"
#include "tenter/io/run_json.hpp"

namespace tenter::detail {

TENTER_COLD_BODY bool is_stock_file(const std::string& folder, const std::string& name) {
  if (name == "metrics.jsonl" || name == "metrics.csv" || match_name("events.out.tfevents.*.tenter", name)) return true;
  if (name == run_json_name) return !read_run_json(folder).is_foreign;
  if (!match_name("min-*.safetensors", name) && !match_name("max-*.safetensors", name)) return false;
  try {
    SafetensorsMetadata metadata = open_tensors(path_in(folder, name)).metadata();
    return !metadata["metric"].empty() && !metadata["score"].empty() && !metadata["step"].empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tenter::detail

#endif
