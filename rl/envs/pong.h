#pragma once

#include <algorithm>
#include <cmath>

#include "drover/rl/envs/games.h"

namespace drover::rl {

/// A bat-and-ball game of Drover's own, played from pixels. It is not Atari's.
///
/// The player's bat is on the right, and stays (0), goes up (1) or goes down (2). A point pays 1 or
/// -1, and the first to 21 wins. The ball gains speed with each hit, and leaves a bat more steeply
/// the further from its middle it was hit. The opponent follows the ball, but not as fast as a
/// steep ball moves. Every serve comes to the player. Lengths are shares of the court's side.
class Pong {
 public:
  static constexpr double kStepsPerSecond = 15;
  static Spaces spaces(const EnvironmentOptions& options) {
    return Spaces::screen(options.frame_size.value_or(42), 3);
  }

  explicit Pong(Random& random) { serve(random); }

  Result step(const float* action, Random& random) {
    move(runner_, *action == 1 ? -kPlayerSpeed : *action == 2 ? kPlayerSpeed : 0);
    move(opponent_, std::clamp(y_ - opponent_, -kOpponentSpeed, kOpponentSpeed));
    fly();

    const float reward = x_ < 0 ? 1.0F : x_ > 1 ? -1.0F : 0.0F;
    if (reward != 0) {
      ++(reward > 0 ? won_ : lost_);
      serve(random);
    }
    return {reward, ending_of(std::max(won_, lost_) == kPoints, ++steps_ >= kMostSteps)};
  }

  void observe(std::span<std::byte> frame, const Spaces& spaces) const {
    draw({{reinterpret_cast<std::uint8_t*>(frame.data()), frame.size()}, spaces.frame.width});
  }

  /// Unlike an observation, it shows the score.
  Picture picture() const {
    constexpr std::size_t kSide = 252;
    Picture picture{kSide, kSide, 1, std::vector<std::uint8_t>(kSide * kSide)};
    Canvas canvas(picture.pixels, kSide);
    for (int point = 1; point <= lost_; ++point)
      canvas.fill(0.49 - 0.02 * point, 0.02, 0.01, 0.02, 110);
    for (int point = 1; point <= won_; ++point)
      canvas.fill(0.51 + 0.02 * point, 0.02, 0.01, 0.02, 110);
    draw(canvas);
    return picture;
  }

 private:
  static constexpr int kPoints = 21;
  static constexpr int kMostSteps = 20'000;
  static constexpr double kBall = 0.04;
  static constexpr double kBatLength = 0.16;
  static constexpr double kBatWidth = 0.03;
  static constexpr double kReach = (kBatLength + kBall) / 2;
  static constexpr double kFace = 0.1;  ///< How near to its end the ball's middle meets a bat.
  static constexpr double kPlayerSpeed = 0.05;
  static constexpr double kOpponentSpeed = 0.025;
  static constexpr double kServeSpeed = 0.03;
  static constexpr double kMostSpeed = 0.05;
  static constexpr double kSpeedUp = 1.04;
  static constexpr double kSteepest = 0.05;

  static void move(double& bat, double by) {
    bat = std::clamp(bat + by, kBatLength / 2, 1 - kBatLength / 2);
  }

  void serve(Random& random) {
    x_ = 0.4;
    y_ = random.uniform(0.1, 0.9);
    dx_ = kServeSpeed;
    dy_ = random.uniform(-kServeSpeed, kServeSpeed);
  }

  void fly() {
    const double face = dx_ > 0 ? 1 - kFace : kFace;
    const bool crosses = (face - x_) * dx_ > 0 && (face - x_ - dx_) * dx_ <= 0;
    x_ += dx_;
    y_ += dy_;
    if (const double inside = std::clamp(y_, kBall / 2, 1 - kBall / 2); inside != y_) {
      y_ = 2 * inside - y_;
      dy_ = -dy_;
    }

    const double offset = (y_ - (dx_ > 0 ? runner_ : opponent_)) / kReach;
    if (!crosses || std::abs(offset) > 1) return;
    x_ = 2 * face - x_;
    dx_ = std::clamp(-kSpeedUp * dx_, -kMostSpeed, kMostSpeed);
    dy_ = kSteepest * offset;
  }

  void draw(Canvas canvas) const {
    constexpr double kBat = kFace - (kBall + kBatWidth) / 2;
    canvas.fill(kBat, opponent_, kBatWidth, kBatLength, 200);
    canvas.fill(1 - kBat, runner_, kBatWidth, kBatLength, 200);
    canvas.fill(x_, y_, kBall, kBall, 255);
  }

  double x_ = 0, y_ = 0, dx_ = 0, dy_ = 0;
  double runner_ = 0.5;
  double opponent_ = 0.5;
  int won_ = 0;
  int lost_ = 0;
  int steps_ = 0;
};

}  // namespace drover::rl
