// The demo's command line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

struct Flags {
  bool cnn = false;
  std::optional<std::int64_t> epochs;
  std::int64_t seed = 0;
  int threads = 1;
  bool augment = false;
  std::optional<int> loader_threads;
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  std::filesystem::path logdir;
  std::optional<std::int64_t> checkpoint_every;
  int keep = 3;
};

/// Nothing if it has printed the help. Throws on a bad flag.
std::optional<Flags> parse_flags(int argc, char** argv);
