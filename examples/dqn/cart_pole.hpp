// A pole on a cart that is pushed left or right, after Barto, Sutton and Anderson (1983).
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <random>

/// A plain struct, so a checkpoint can hold it as it is.
struct CartPole {
  static constexpr int longest_episode = 200;

  static CartPole nearly_upright(std::mt19937& random) {
    CartPole pole;
    for (float& value : pole.state) value = std::uniform_real_distribution<float>(-0.05F, 0.05F)(random);
    return pole;
  }

  /// 20 ms of a push to the left (0) or the right (1).
  void push(std::int64_t action) {
    constexpr float gravity = 9.8F, total_mass = 1.1F, pole_mass = 0.1F, half_length = 0.5F, tick = 0.02F;
    auto& [position, speed, angle, spin] = state;
    const float force = action == 1 ? 10 : -10;
    const float thrust = (force + pole_mass * half_length * spin * spin * std::sin(angle)) / total_mass;
    const float spin_gain = (gravity * std::sin(angle) - std::cos(angle) * thrust) /
                            (half_length * (4.0F / 3 - pole_mass * std::cos(angle) * std::cos(angle) / total_mass));
    position += tick * speed;
    speed += tick * (thrust - pole_mass * half_length * spin_gain * std::cos(angle) / total_mass);
    angle += tick * spin;
    spin += tick * spin_gain;
    ++steps;
  }

  bool fallen() const { return std::abs(state[0]) > 2.4F || std::abs(state[2]) > 0.2094F; }
  bool over() const { return fallen() || steps == longest_episode; }

  /// The cart's position and speed, and the pole's angle and its rate of change.
  std::array<float, 4> state{};
  int steps = 0;
};
