// Tells the curves that measure the machine, and so differ in every launch, from those that measure the model.
#pragma once

#include <string_view>

namespace tenter::detail {

inline bool measures_machine(std::string_view tag) {
  return tag.ends_with("/sec") || tag.starts_with("system/") || tag.starts_with("time/") || tag.starts_with("timing/");
}

}  // namespace tenter::detail
