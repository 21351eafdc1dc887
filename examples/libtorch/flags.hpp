// The example's command line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

struct Flags {
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  std::filesystem::path logdir = "runs/libtorch";
  int epochs = 5;
  int examples = INT32_MAX;
  int save_every = 0;
  int threads = 1;
};

/// Nothing if it has printed the help. Throws on a bad flag.
std::optional<Flags> parse_flags(int argc, char** argv);
