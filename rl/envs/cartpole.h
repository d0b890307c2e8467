#pragma once

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "drover/rl/envs/games.h"

namespace drover::rl {

/// Gymnasium's CartPole-v1 (after Barto, Sutton and Anderson, 1983): push a cart left (0) or right
/// (1) to keep its pole up. Every step pays 1. It ends when the pole leans by 12 degrees or the
/// cart leaves the track, and is truncated at 500 steps; a mean of 475 counts as solved.
class CartPole {
 public:
  struct State {
    double x, x_dot, theta, theta_dot;
  };

  static constexpr double kStepsPerSecond = 50;
  static Spaces spaces(const EnvironmentOptions&) { return {.frame = {4}, .choices = 2}; }

  explicit CartPole(Random& random)
      : state_{near_zero(random), near_zero(random), near_zero(random), near_zero(random)} {}
  CartPole(State state, int steps) : state_(state), steps_(steps) {}

  const State& state() const { return state_; }

  Result step(const float* action, Random&) {
    const auto [x, x_dot, theta, theta_dot] = state_;
    const double cos = std::cos(theta);
    const double sin = std::sin(theta);
    const double force = *action == 1 ? kForce : -kForce;
    const double push = (force + kPoleMass * kHalfPole * theta_dot * theta_dot * sin) / kMass;
    const double theta_acc =
        (kGravity * sin - cos * push) / (kHalfPole * (4.0 / 3 - kPoleMass * cos * cos / kMass));
    const double x_acc = push - kPoleMass * kHalfPole * theta_acc * cos / kMass;

    constexpr double kTau = 1 / kStepsPerSecond;
    state_ = {x + kTau * x_dot, x_dot + kTau * x_acc, theta + kTau * theta_dot,
              theta_dot + kTau * theta_acc};
    return {1, ending_of(std::abs(state_.x) > kHalfTrack || std::abs(state_.theta) > kMostLean,
                         ++steps_ >= kMostSteps)};
  }

  void observe(std::span<std::byte> frame, const Spaces&) const {
    const std::array values{static_cast<float>(state_.x), static_cast<float>(state_.x_dot),
                            static_cast<float>(state_.theta), static_cast<float>(state_.theta_dot)};
    std::memcpy(frame.data(), values.data(), sizeof values);
  }

  Picture picture() const {
    constexpr double kScale = 1 / (2 * kHalfTrack);
    constexpr double kTrack = 0.32;
    Picture picture{192, 480, 1, std::vector<std::uint8_t>(192 * 480)};
    Canvas canvas(picture.pixels, picture.width);
    const double x = 0.5 + kScale * state_.x;
    canvas.fill(0.5, kTrack, 1, 0.004, 90);
    canvas.fill(x, kTrack, 0.09, 0.05, 160);
    for (int dot = 0; dot <= 100; ++dot) {
      const double along = 2 * kHalfPole * kScale * dot / 100;
      canvas.fill(x + along * std::sin(state_.theta), kTrack - along * std::cos(state_.theta),
                  0.014, 0.014, 255);
    }
    return picture;
  }

 private:
  static constexpr double kGravity = 9.8;
  static constexpr double kPoleMass = 0.1;
  static constexpr double kMass = 1 + kPoleMass;
  static constexpr double kHalfPole = 0.5;
  static constexpr double kForce = 10;
  static constexpr double kHalfTrack = 2.4;
  static constexpr double kMostLean = 12 * 2 * std::numbers::pi / 360;
  static constexpr int kMostSteps = 500;

  static double near_zero(Random& random) { return random.uniform(-0.05, 0.05); }

  State state_;
  int steps_ = 0;
};

}  // namespace drover::rl
