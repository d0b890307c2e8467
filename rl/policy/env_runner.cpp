#include "drover/rl/policy/env_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/text.h"
#include "drover/rl/policy/distributions.h"

namespace drover::rl {

EnvRunner::EnvRunner(Device& device, Environments& environments, Options options)
    : lane_(device.lane()),
      environments_(environments),
      spaces_(environments.spaces()),
      count_(options.count),
      greedy_(options.greedy),
      epsilons_(std::move(options.epsilons)),
      random_(options.seed),
      network_(device, spaces_, std::move(options.architecture), count_),
      state_size_(network_.model().state_size()),
      states_(device, count_ * state_size_),
      final_states_(count_ * state_size_),
      device_frames_(device, spaces_.stack * count_ * spaces_.frame_bytes()),
      frames_(device_frames_.host()),
      landed_outputs_(device, count_ * spaces_.outputs()),
      outputs_(landed_outputs_.host()),
      actions_(count_ * spaces_.action_size()),
      bounded_(actions_.size()),
      log_probabilities_(count_),
      rewards_(count_),
      endings_(count_),
      final_frames_(count_ * spaces_.frame_bytes()),
      running_(count_) {
  const std::size_t stack = spaces_.stack;
  for (std::size_t i = 0; i < stack * count_ * stack; ++i) {
    chosen_.push_back((i / (count_ * stack) + i) % stack * count_ + i / stack % count_);
  }
  device_chosen_ = {device, chosen_};

  environments_.reset(slot(stack - 1).of(frames_));
  for (std::size_t environment = 0; environment < count_; ++environment) begin_episode(environment);
  require_finite(frames_);
}

Range EnvRunner::slot(std::size_t index) const {
  const std::size_t bytes = count_ * spaces_.frame_bytes();
  const std::size_t begin = (oldest_ + index) % spaces_.stack * bytes;
  return {begin, begin + bytes};
}

std::span<const std::byte> EnvRunner::frame(std::size_t environment, std::size_t index) const {
  return slot(index).of(frames_).subspan(environment * spaces_.frame_bytes(),
                                         spaces_.frame_bytes());
}

std::span<const std::byte> EnvRunner::final_frame(std::size_t environment) const {
  return std::span(final_frames_)
      .subspan(environment * spaces_.frame_bytes(), spaces_.frame_bytes());
}

/// An episode's first frame also stands for those before it.
void EnvRunner::begin_episode(std::size_t environment) {
  running_[environment] = {.environment = static_cast<std::int64_t>(environment),
                           .epsilon = epsilons_.empty() ? 0 : epsilons_[environment]};
  std::ranges::fill(state(environment), 0.0F);
  any_began_ = true;
  for (std::size_t index = 0; index + 1 < spaces_.stack; ++index) {
    std::ranges::copy(frame(environment, spaces_.stack - 1),
                      &frames_[slot(index).begin + environment * spaces_.frame_bytes()]);
  }
}

void EnvRunner::decide(ConstFloats weights) {
  const std::size_t places = count_ * spaces_.stack;
  device_frames_.upload(
      *lane_, std::exchange(any_began_, false) ? device_frames_.all() : slot(spaces_.stack - 1));
  states_.upload(*lane_, states_.all());
  lane_->lead();
  float* states = states_.on_device().address();
  const ConstFloats outputs =
      network_.look(weights, {device_frames_.on_device(),
                              device_chosen_.on_device().subspan(oldest_ * places, places),
                              {.start = states, .end = states, .pitch = state_size_}});
  lane_->follow();
  lane_->download(outputs, outputs_);
  states_.download(*lane_, states_.all());
  lane_->finish();
  if (!all_finite(outputs_)) {
    throw Error("the policy is not finite; lower --lr, or scale the observations");
  }
  draw_actions();
}

void EnvRunner::draw_actions() {
  const std::span<const std::size_t> categories = spaces_.categories();
  const ActionLayout layout{categories.data(), categories.size(), spaces_.logits(),
                            spaces_.numbers()};
  for (std::size_t environment = 0; environment < count_; ++environment) {
    const std::span<const float> outputs = outputs_.subspan(environment * layout.outputs());
    float* action = &actions_[environment * layout.action_size()];
    log_probabilities_[environment] =
        Joint(outputs.data(), layout).choose(greedy_ ? nullptr : &random_, action);
    if (!epsilons_.empty() && random_.uniform() < epsilons_[environment])
      *action = random_choice(outputs.first(layout.logits));
  }
}

/// Of those that are allowed.
float EnvRunner::random_choice(std::span<const float> logits) {
  while (true) {
    const std::size_t choice = random_.below(logits.size());
    if (logits[choice] > kForbidden) return static_cast<float>(choice);
  }
}

/// The policy works in units that make finite bounds -1 and 1, and knows nothing of their clipping.
std::span<const float> EnvRunner::bounded_actions() {
  if (spaces_.numbers() == 0) return actions_;
  const std::size_t parts = spaces_.parts.size();
  bounded_ = actions_;
  for (std::size_t i = 0; i < count_ * spaces_.numbers(); ++i) {
    const std::size_t number = i % spaces_.numbers();
    float& x = bounded_[i + (i / spaces_.numbers() + 1) * parts];
    const float low = spaces_.low[number];
    const float high = spaces_.high[number];
    x = std::clamp(std::isfinite(high - low) ? low + (high - low) * (x + 1) / 2 : x, low, high);
  }
  return bounded_;
}

void EnvRunner::step() {
  const std::span<std::byte> frames = slot(0).of(frames_);
  environments_.step(bounded_actions(), {frames, rewards_, endings_, final_frames_});
  oldest_ = (oldest_ + 1) % spaces_.stack;
  require_finite(frames);
  if (!all_finite(rewards_)) throw Error("the environment paid a reward that is not finite");

  for (std::size_t environment = 0; environment < count_; ++environment) {
    Episode& episode = running_[environment];
    episode.total += rewards_[environment];
    ++episode.length;
    if (!resets(endings_[environment])) continue;
    if (endings_[environment] == Ending::truncated) {
      require_finite(final_frame(environment));
      std::ranges::copy(state(environment), final_states_.data() + environment * state_size_);
    }
    episodes_.push_back(episode);
    begin_episode(environment);
  }
}

void EnvRunner::require_finite(std::span<const std::byte> frames) const {
  const std::size_t first = spaces_.bytes ? spaces_.extra_offset() : 0;
  const std::size_t count = (spaces_.mask_offset() - first) / sizeof(float);
  for (std::size_t at = first; count > 0 && at < frames.size(); at += spaces_.frame_bytes()) {
    if (!all_finite({reinterpret_cast<const float*>(&frames[at]), count}))
      throw Error("the environment gave an observation that is not finite");
  }
}

std::vector<Episode> play_episodes(EnvRunner& runner, std::size_t count,
                                   const std::function<void()>& step) {
  constexpr std::int64_t kLongestEpisode = 200'000;
  const std::size_t environments = runner.rewards().size();
  std::vector<std::size_t> owed;
  while (owed.size() < environments)
    owed.push_back(even_part(count, environments, owed.size()).size());

  std::vector<Episode> played;
  std::size_t seen = runner.episodes().size();
  for (std::int64_t steps_since_end = 0; played.size() < count; ++steps_since_end) {
    if (steps_since_end == kLongestEpisode) {
      throw InputError(fmt::format(
          R"(an episode has not ended in {} steps; limit it with --env-args '{{"max_episode_steps": 1000}}')",
          format_count(kLongestEpisode)));
    }
    step();
    for (; seen < runner.episodes().size(); ++seen) {
      const Episode& episode = runner.episodes()[seen];
      if (owed[episode.environment] == 0) continue;
      --owed[episode.environment];
      steps_since_end = 0;
      played.push_back(episode);
    }
  }
  return played;
}

}  // namespace drover::rl
