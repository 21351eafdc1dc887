// The example's command line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

struct Flags {
  std::string text = "/usr/share/common-licenses/GPL-3";
  std::filesystem::path logdir = "runs/libtorch_transformer";
  std::int64_t steps = 400;
  std::int64_t every = 50;
  std::string device = "cpu";
};

/// Nothing if it has printed the help. Throws on a bad flag.
std::optional<Flags> parse_flags(int argc, char** argv);
