#pragma once

#include <fmt/format.h>

#include <memory>
#include <vector>

#include "drover/core/random.h"
#include "drover/rl/envs/environments.h"

namespace drover::rl {

struct Result {
  float reward;
  Ending ending;
};

/// Makes a batch of a game that is written for one player at a time:
///
///   static Spaces spaces(const EnvironmentOptions&);
///   explicit Game(Random&);  // Begins an episode.
///   Result step(const float* action, Random&);
///   void observe(std::span<std::byte> frame, const Spaces&) const;
///
/// and, if people can watch it:
///
///   Picture picture() const;
///   static constexpr double kStepsPerSecond;
template <class Game>
class Games final : public Environments {
 public:
  static std::unique_ptr<Environments> make(const EnvironmentOptions& options) {
    return std::make_unique<Games>(options);
  }

  explicit Games(const EnvironmentOptions& options)
      : spaces_(Game::spaces(options)), random_(options.seed) {
    if (options.frame_size && !spaces_.frame.is_image) {
      throw InputError(
          fmt::format("--frame-size is for screens, and {} has none; leave it out", options.name));
    }
    while (games_.size() < options.count) games_.emplace_back(random_);
  }

  const Spaces& spaces() const override { return spaces_; }

  void reset(std::span<std::byte> frames) override {
    for (std::size_t i = 0; i < games_.size(); ++i) observe(i, frames);
  }

  void step(std::span<const float> actions, const Outcomes& outcomes) override {
    for (std::size_t i = 0; i < games_.size(); ++i) {
      const Result result = games_[i].step(&actions[i * spaces_.action_size()], random_);
      outcomes.rewards[i] = result.reward;
      outcomes.endings[i] = result.ending;
      if (result.ending == Ending::truncated) observe(i, outcomes.final_frames);
      if (resets(result.ending)) games_[i] = Game(random_);
      observe(i, outcomes.frames);
    }
  }

  Picture picture() override {
    if constexpr (kWatchable) return games_.front().picture();
    throw InputError("this environment draws no picture, so it cannot be recorded");
  }

  double natural_rate() const override {
    if constexpr (kWatchable) return Game::kStepsPerSecond;
    return 1;
  }

 private:
  static constexpr bool kWatchable = requires(const Game& game) { game.picture(); };

  void observe(std::size_t index, std::span<std::byte> frames) const {
    games_[index].observe(frames.subspan(index * spaces_.frame_bytes(), spaces_.frame_bytes()),
                          spaces_);
  }

  Spaces spaces_;
  Random random_;
  std::vector<Game> games_;
};

/// Makes it a choice of --env.
template <class Game>
void register_environment(const std::string& name) {
  environment_kinds().add(name, Games<Game>::make);
}

}  // namespace drover::rl
