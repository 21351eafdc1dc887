// Shifts and flips an image at random.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tenter/data/example.hpp>

#include "dataset.hpp"

/// Moved by up to two pixels each way, and mirrored half of the time. What comes into view is black.
inline tenter::Example augmented(const Examples& set, tenter::ExampleRequest request) {
  constexpr std::int64_t side = 28;
  const std::int64_t down = request.random.below(5) - 2;
  const std::int64_t right = request.random.below(5) - 2;
  const bool mirrored = request.random.below(2) == 1;

  const auto source = set.images.values<std::uint8_t>().subspan(request.index * side * side);
  tenter::Tensor image(tenter::DType::uint8, {side, side});
  const auto pixels = image.mutable_values<std::uint8_t>();
  for (std::int64_t row = std::max<std::int64_t>(0, down); row < std::min(side, side + down); ++row) {
    for (std::int64_t column = std::max<std::int64_t>(0, right); column < std::min(side, side + right); ++column) {
      pixels[row * side + (mirrored ? side - 1 - column : column)] = source[(row - down) * side + column - right];
    }
  }
  return {{"images", image}, {"labels", set.labels.values<std::uint8_t>()[request.index]}};
}
