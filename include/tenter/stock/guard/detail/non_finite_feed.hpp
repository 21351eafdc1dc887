// Looks for the cause of a non-finite value among the run's feeds.
#pragma once

#include <string>

#include "tenter/core/context.hpp"

namespace tenter::detail {

/// In `after_run`: as in " (nor is the feed 'x')", or nothing.
template <class B>
std::string non_finite_feed(const SessionRunContext<B>& context) {
  for (const Feed<B>& feed : context.feeds()) {
    if (!all_finite(B::to_host(feed.value))) return fmt::format(" (nor is the feed '{}')", feed.name());
  }
  return "";
}

}  // namespace tenter::detail
