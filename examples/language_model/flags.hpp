// The example's command line.
#pragma once

#include <filesystem>
#include <optional>

struct Flags {
  std::filesystem::path text;
  std::filesystem::path logdir;
  int steps = 2000;
  int threads = 1;
};

/// Nothing if it has printed the help. Throws on a bad flag.
std::optional<Flags> parse_flags(int argc, char** argv);
