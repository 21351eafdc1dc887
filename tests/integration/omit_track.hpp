// Included ahead of an unedited example. Each `track` line then prints its name, and is left out if the variable
// OMIT_TRACK holds that name. So no line needs a build of its own.
#pragma once

#include <cstdlib>
#include <string>
#include <tenter/tenter.hpp>

namespace tenter {

template <class Track>
void track_unless_omitted(const std::string& name, Track track_it) {
  fmt::print("tracks {}\n", name);
  const char* omitted = std::getenv("OMIT_TRACK");
  if (omitted == nullptr || name != omitted) track_it();
}

}  // namespace tenter

using tenter::track_unless_omitted;  // NOLINT(misc-unused-using-decls)

#define track(host, name, ...) track_unless_omitted(name, [&] { track(host, name, __VA_ARGS__); })
